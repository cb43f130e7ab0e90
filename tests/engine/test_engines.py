import gzip
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from helpers import CAPVAR, EXAMPLES, capvar, free_port, jsonl, next_line, shell, start
from PIL import Image
from server import asked, scripted

from capvar_cli import UsageError, check
from capvar_cli.engine.cluster import actor_resources, check_has_tokens

RAY = str(Path(CAPVAR).with_name("ray"))
LOOPBACK = "127.0.0.2"  # Ray would replace 127.0.0.1 with the machine's outside address
BAD = [{"text": 5}, {"image": 2**70, "text": "A hen", "more": [1, {"a": None}]}]


def lines(*results):
    return sorted(line for result in results for line in result.stdout.splitlines())


def test_shards_divide_the_input_and_join_to_the_same_finding(
    example_graphs, example_unions, example_rows, tmp_path
):
    (tmp_path / "in").write_bytes(jsonl([*example_graphs, *[{"text": "A hen"}] * 2]))
    (tmp_path / "unions").write_bytes(jsonl(example_unions))
    for command, file in (("parse-sg", "in"), ("coverage", "unions")):
        parts = [capvar(command, tmp_path / file, "--shard", f"{n}/2") for n in range(2)]
        assert all(part.records for part in parts)
        assert lines(*parts) == lines(capvar(command, tmp_path / file))
    each = f"capvar parse-sg {EXAMPLES} | capvar union --shard $n/2 | capvar coverage"
    joined = shell(f"for n in 0 1; do {each}; done | capvar compare")
    assert joined.records == capvar("compare", stdin=example_rows).records
    assert "from 0" in capvar("union", "--shard", "2/2", status=2).stderr


def test_an_image_keeps_its_shard_in_every_release_and_spelling():
    ids = [7, 7.0, "7", "harbour"]
    shards = [
        [n for n in range(10) if check([{"image": image, "text": "A hen"}], shard=f"{n}/10")]
        for image in ids
    ]
    assert shards == [[0], [0], [0], [8]]


def test_jobs_give_the_same_records_counts_and_errors(example_unions, example_rows):
    records = [{"text": f"A hen {n % 9}"} for n in range(2500)] + BAD
    alone, together = (
        capvar("parse-sg", "--no-cache", "--jobs", jobs, stdin=records, status=3) for jobs in (1, 2)
    )
    assert (alone.stdout, alone.stderr) == (together.stdout, together.stderr)
    broken = capvar("parse-sg", "--jobs", 2, stdin=jsonl(records[:5]) + b"{oops", status=1)
    assert len(broken.records) == 6 and "line 6" in broken.records[-1]["capvar_abort"]
    job = f"capvar parse-sg {EXAMPLES} | capvar union --jobs 2 | capvar coverage --jobs 2"
    assert shell(job).records == example_rows


def test_a_killed_worker_is_one_message_and_a_killed_parent_leaves_none():
    for victim in ("worker", "parent"):
        with start("parse-sg", "--jobs", "2") as process:
            process.stdin.write(jsonl([{"text": "A hen"}]))
            process.stdin.flush()
            next_line(process.stdout)
            children = psutil.Process(process.pid).children()
            workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
            (workers[0] if victim == "worker" else process).kill()
            rest, complaint = process.communicate(jsonl([{"text": "A cow"}]), timeout=30)
        if victim == "worker":
            assert b"capvar_abort" in rest and complaint.count(b"\n") == 1
        assert all(worker.status() == "zombie" for worker in psutil.wait_procs(workers, 3)[1])


def test_sorted_input_streams_and_is_verified(example_graphs, example_unions):
    assert capvar("union", "--sorted", stdin=example_graphs).records == example_unions
    with start("union", "--sorted", "--merge", "exact") as process:
        process.stdin.write(jsonl(example_graphs[:7]))
        process.stdin.flush()
        assert b'"harbour"' in next_line(process.stdout)
        rest, complaint = process.communicate(jsonl(example_graphs[:1]))
    assert b"line 8: this image came before" in complaint and b"capvar_abort" in rest


def test_adding_a_language_redoes_only_its_captions(example_graphs, example_rows, empty_cache):
    job = "capvar parse-sg | capvar union | capvar coverage"
    captions = [{k: v for k, v in record.items() if k != "graph"} for record in example_graphs]
    assert (
        "cache"
        not in shell(job, [caption for caption in captions if caption["lang"] != "ja"]).stderr
    )
    again = shell(job, captions)
    known = len({c.get("text_en", c["text"]) for c in captions if c["lang"] != "ja"})
    cached = [
        int(count) for count in re.findall(r"(\d+) (?:embeddings )?from the cache", again.stderr)
    ]
    assert len(cached) >= 2 and cached[0] >= known == cached[-1]
    assert again.records == example_rows


def test_gpus_are_asked_for_only_where_they_are_used():
    cluster = {"CPU": 16.0, "GPU": 2.0}
    assert [actor_resources(cluster, None, device) for device in ("cpu", "auto")] == [
        (16, 0),
        (2, 1),
    ]
    assert actor_resources({"CPU": 4.0}, 9, "auto") == (4, 0)
    with pytest.raises(UsageError, match="no GPU"):
        actor_resources({"CPU": 4.0}, None, "cuda")


def test_a_ray_that_would_ignore_the_token_is_refused():
    check_has_tokens("2.52.0")
    check_has_tokens("3.0.0.dev0")
    with pytest.raises(UsageError, match="no token authentication"):
        check_has_tokens("2.9.3")


def test_a_cluster_that_is_not_there_is_named():
    options = ["--engine", "ray", "--ray-address", f"127.0.0.1:{free_port()}"]
    assert "no Ray cluster" in capvar("parse-sg", EXAMPLES, *options, status=1).stderr


@contextmanager
def cluster(home):
    """A head that does no work and one worker node, on loopback. Yields their options."""
    if sys.platform != "linux":
        pytest.skip("Ray has clusters only on Linux")
    # The file and the address keep Ray from calling any other host.
    (home / "ray_bootstrap_config.yaml").touch()
    environment = {
        **os.environ,
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
        "HOME": str(home),
        "CAPVAR_NO_CACHE": "1",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
    }
    port, nodes = free_port(), []
    head = ["--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false"]
    try:
        for options in (
            [*head, "--disable-usage-stats"],
            [f"--address={LOOPBACK}:{port}", "--num-cpus=2"],
        ):
            command = [RAY, "start", "--block", f"--node-ip-address={LOOPBACK}", *options]
            command.append(f"--object-store-memory={200 << 20}")
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            nodes.append(
                psutil.Popen(command, env=environment | {"PYTHONUNBUFFERED": "1"}, **pipes)
            )
            said = b""
            while b"runtime started" not in said:
                line = nodes[-1].stdout.readline()
                assert line, said.decode()
                said += line
        yield ["--engine", "ray", "--ray-address", f"{LOOPBACK}:{port}"], environment, nodes[1]
    finally:
        for process in [
            process for node in nodes for process in (*node.children(recursive=True), node)
        ]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def kill_an_actor(node):
    for _ in range(1200):
        for process in node.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if ".submit" in " ".join(process.cmdline()):  # its title while it has a chunk
                    return process.kill()
        time.sleep(0.1)
    raise AssertionError("no actor worked")


def on_ray_with_a_kill(command, file, ray, out):
    options, environment, node = ray
    with start(command, file, *options, "-o", out, env=environment) as process:
        kill_an_actor(node)
        _, complaint = process.communicate()
    assert process.returncode in (0, 3) and b"Traceback" not in complaint, complaint
    return out.read_text()


@pytest.mark.slow
def test_a_cluster_gives_the_same_records_though_a_worker_is_killed(tmp_path):
    (tmp_path / "in").write_bytes(jsonl([{"text": f"Hen {n}"} for n in range(2100)] + BAD))
    with cluster(tmp_path) as ray:
        found = on_ray_with_a_kill("parse-sg", tmp_path / "in", ray, tmp_path / "out")
    assert found == capvar("parse-sg", tmp_path / "in", status=3).stdout


@pytest.mark.slow
def test_every_stage_runs_on_a_local_ray(tmp_path):
    for number in range(3):
        Image.new("RGB", (8, 8), (80 * number, 0, 0)).save(tmp_path / f"{number}.png")

    def script(request):
        return (
            "Ein Huhn steht im hohen Gras" if "Deutsch" in asked(request) else "A hen in the grass"
        )

    with scripted(script) as server:
        stages = [["caption", ".", "--lang", "de,en", "-n", 2, *server.options, "--no-cache"]]
        stages += [["translate", *server.options, "--no-cache"], ["parse-sg"], ["pos"], ["union"]]
        records = []
        for stage in [*stages, ["coverage"]]:
            on_ray = capvar(*stage, "--engine", "ray", stdin=records, cwd=tmp_path)
            records = capvar(*stage, stdin=records, cwd=tmp_path).records
            assert on_ray.records == records != []
            assert [line for line in on_ray.stderr.splitlines() if line[:7] != "capvar "] == []


@pytest.mark.slow
@pytest.mark.realdata
@pytest.mark.timeout(3600)
def test_local_sharded_and_ray_runs_agree_on_crossmodal_3600(data, tmp_path):
    file = tmp_path / "captions"
    files = (data / f"xm3600/{language}.jsonl.gz" for language in ("en", "de"))
    file.write_bytes(b"".join(gzip.decompress(file.read_bytes()) for file in files))
    with cluster(tmp_path) as ray:
        for command in ("parse-sg", "union", "coverage"):
            fresh = {**os.environ, "CAPVAR_NO_CACHE": "1"}
            local = capvar(command, file, env=fresh)
            shards = [capvar(command, file, "--shard", f"{n}/3", env=fresh) for n in range(3)]
            assert lines(*shards) == lines(local)
            assert on_ray_with_a_kill(command, file, ray, tmp_path / "out") == local.stdout
            (file := tmp_path / command).write_text(local.stdout)
