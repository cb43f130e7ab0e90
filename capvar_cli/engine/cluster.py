"""The Ray engine. Ray Data schedules the chunks, and redoes those of a worker that dies."""

import logging
import os
import pickle
import secrets
import site
import socket
import sys
import tempfile
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import pyarrow

from capvar_cli.engine.machine import cpu_count
from capvar_cli.engine.workers import Outcome, Worker
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records.log import without_stderr

CONNECT_SECONDS = 5
FIRST_WITH_TOKENS = (2, 52)


def _packed(value: Any) -> Any:
    """Pickled, since Arrow would force one schema on records, and round their long numbers."""
    return pyarrow.table({"chunk": pyarrow.array([pickle.dumps(value)], pyarrow.large_binary())})


def _unpacked(table: Any) -> Any:
    return pickle.loads(table["chunk"][0].as_py())


class _Actor:
    def __init__(self, plan: bytes, folder: str, environment: Mapping[str, str]) -> None:
        with suppress(OSError):  # relative paths work where nodes share the folder
            os.chdir(folder)
        self._worker = Worker(plan, environment)

    def __call__(self, table: Any) -> Any:
        return _packed(self._worker(_unpacked(table)))


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = os.environ.copy()
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update({name: before[name] for name in values.keys() & before.keys()})


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or not host or "//" in host:
        raise UsageError("--ray-address takes the head's HOST:PORT, as `ray start` prints it.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise CapvarError(f"no Ray cluster answers at {address} ({error}). Check it.") from None


def check_has_tokens(version: str) -> None:
    """An older Ray would ignore the token, and let any local user run code."""
    if tuple(map(int, version.split(".")[:2])) < FIRST_WITH_TOKENS:
        raise UsageError(
            f"Ray {version} has no token authentication, so capvar does not start it. Upgrade "
            "with: pip install -U 'capvar[ray]'"
        )


def _start(address: str | None, home: str) -> None:
    import ray.data

    options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    if address:
        ray.init(address, **options)
    else:
        check_has_tokens(ray.__version__)
        # Without this file in its home, a head probes the clouds' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").touch()
        with _environment(HOME=home, USERPROFILE=home, PYTHONUSERBASE=site.getuserbase()):
            ray.init("local", num_cpus=cpu_count(), include_dashboard=False, **options)
    logging.getLogger("ray.data").handlers[:] = [logging.NullHandler()]


@contextmanager
def _session(address: str | None) -> Iterator[Any]:
    if address not in (None, "auto"):
        _check_reachable(str(address))
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_BACKEND_LOG_LEVEL": "fatal"}
    if not address:
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # its switch for loopback alone
        settings |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    warnings.filterwarnings("ignore", module=r"ray\b")
    with _environment(**settings), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        with without_stderr():
            import ray
        try:
            with without_stderr(), redirect_stdout(sys.stderr):
                _start(address, home)
            yield ray
        except (ray.exceptions.RayError, ConnectionError) as error:
            cause = str(error).strip().rpartition("\n")[2].rstrip(".")
            raise CapvarError(
                f"Ray failed: {cause}. Check that RAY_AUTH_MODE and RAY_AUTH_TOKEN are as on the "
                "cluster, and that each node has this capvar."
            ) from error
        finally:
            ray.shutdown()


def actor_resources(cluster: Mapping[str, float], jobs: int | None, device: str) -> tuple[int, int]:
    """How many actors, and how many GPUs each asks for."""
    cpus, gpus = (int(cluster.get(kind, 0)) for kind in ("CPU", "GPU"))
    if device == "cuda" and not gpus:
        raise UsageError("--device cuda: the cluster has no GPU. Use --device cpu.")
    if not cpus:
        raise CapvarError("the cluster has no CPU for work. Start a worker node.")
    uses_gpu = bool(gpus) and device in ("cuda", "auto")
    room = min(gpus, cpus) if uses_gpu else cpus
    return min(jobs or room, room), int(uses_gpu)


def on_ray(
    plan: bytes, chunks: Iterable[Any], jobs: int | None, address: str | None, device: str
) -> Generator[Outcome, None, None]:
    environment = {"OMP_NUM_THREADS": "1"} | (
        {} if address else dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))
    )
    with _session(address) as ray:
        actors, gpus = actor_resources(ray.cluster_resources(), jobs, device)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_options.preserve_order = True
        blocks, fault = [], None
        try:
            for chunk in chunks:  # the object store spills to disk
                blocks.append(ray.put(_packed(chunk)))
        except CapvarError as error:  # what was read before a fault is not lost
            fault = error
        if blocks:
            results = ray.data.from_arrow_refs(blocks).map_batches(
                _Actor,
                fn_constructor_args=(plan, str(Path.cwd()), environment),
                batch_size=1,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(size=min(actors, len(blocks))),
                num_cpus=1,
                num_gpus=gpus,
            )
            yield from map(_unpacked, results.iter_batches(batch_size=1, batch_format="pyarrow"))
        if fault:
            raise fault
