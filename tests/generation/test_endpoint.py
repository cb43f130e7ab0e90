import gzip
import json
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest
from helpers import CAPVAR, capvar, jsonl
from PIL import Image
from server import answer, asked, failure, scripted

import capvar_cli
from capvar_cli import CapvarError, UsageError
from capvar_cli.generation.endpoint import Address

KEY = "sk-test-0123456789"
TEXTS = [{"id": n, "lang": "de", "text": f"Ein Hund mit {n} Bällen"} for n in range(1, 41)]

pytestmark = pytest.mark.usefixtures("empty_cache")


def english(request):
    return f"A dog with {asked(request).split()[3]} balls"


def assert_all_translated(records):
    assert [record["text_en"] for record in records] == [
        f"A dog with {n} balls" for n in range(1, 41)
    ]


def translate(server, records, **options):
    return capvar_cli.translate(records, **{"endpoint": server.url, "model": "scripted", **options})


def in_turn(*replies):
    waiting = list(replies)
    return lambda request: waiting.pop(0) if waiting else english(request)


def test_requests_are_bounded_and_order_is_kept():
    def script(request):
        time.sleep(0.1 if asked(request).split()[3] in "258" else 0.02)
        return english(request)

    with scripted(script) as server:
        result = capvar("translate", *server.options, "--workers", 4, stdin=TEXTS)
    assert_all_translated(result.records)
    assert server.most_at_once == 4
    assert "280 prompt tokens, 120 completion tokens" in result.stderr
    first = server.requests[0]
    assert (first["path"], first["key"]) == ("/v1/chat/completions", None)
    for phrase in ("German into English", "Keep every detail", "translation alone"):
        assert phrase in first["messages"][0]["content"]


def test_exhausted_credit_stops_at_once_and_keeps_finished_rows():
    quota = failure(429, "You exceeded your quota", code="insufficient_quota")
    with scripted(in_turn("A dog with 1 balls", quota)) as server:
        result = capvar("translate", *server.options, "--workers", 1, stdin=TEXTS, status=1)
        assert len(server.requests) == 2 and "You exceeded your quota" in result.stderr
        assert [next(iter(record)) for record in result.records] == ["id", "capvar_abort"]
        assert_all_translated(translate(server, TEXTS))
        assert len(server.requests) == 2 + 39


def test_retry_after_is_honoured():
    times, script = [], in_turn(failure(429, headers={"Retry-After": 2}), failure(503))
    with scripted(lambda request: times.append(time.monotonic()) or script(request)) as server:
        (record,) = translate(server, TEXTS[:1])
    assert times[1] - times[0] >= 2 and record["text_en"] == "A dog with 1 balls"


def test_a_bad_key_costs_one_request_and_is_never_shown(monkeypatch, empty_cache):
    monkeypatch.setenv("CAPVAR_API_KEY", KEY + "\n")
    with scripted(in_turn(failure(401, f"Incorrect key {KEY}"), f"A dog and {KEY}")) as server:
        refused = capvar("translate", *server.options, stdin=TEXTS, status=1)
        assert [request["key"] for request in server.requests] == [f"Bearer {KEY}"]
        echoed = capvar("translate", *server.options, stdin=TEXTS[:1])
    assert "refuses the key" in refused.stderr and KEY not in f"{refused}{echoed}"
    assert not any(KEY.encode() in path.read_bytes() for path in empty_cache.glob("*.*"))


def test_a_redirect_is_not_followed():
    with scripted(english) as other:
        moved = failure(307, headers={"Location": f"{other.url}/chat/completions"})
        with scripted(lambda _: moved) as server, pytest.raises(CapvarError, match="307"):
            translate(server, TEXTS)
    assert not other.requests


def test_a_server_that_is_not_there():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(CapvarError, match="Check --endpoint"):
            capvar_cli.translate(TEXTS, endpoint=url, model="m")


def test_one_failing_record_does_not_stop_the_rest_and_is_not_cached():
    with scripted(
        in_turn(failure(400, "Too long"), (200, {}, {"choices": []}), failure(500))
    ) as server:
        records = translate(server, TEXTS, workers=1, retries=0)
        assert ["error" in record for record in records[:4]] == [True, True, True, False]
        assert_all_translated(translate(server, TEXTS))


def test_a_refused_token_parameter_is_renamed():
    refusal = failure(400, code="unsupported_parameter", param="max_tokens")
    with scripted(lambda r: refusal if "max_tokens" in r else english(r)) as server:
        assert_all_translated(translate(server, TEXTS))
    assert sum("max_completion_tokens" in request for request in server.requests) == 40
    assert len(server.requests) == 41


def test_dry_run_and_the_cache(tmp_path):
    records = [*TEXTS, TEXTS[0], {"text": "A dog"}]
    with scripted(english) as server:

        def planned(**options):
            return translate(server, records, dry_run=True, **options)[0]

        dry = capvar(
            "translate", *server.options, "--dry-run", "-o", tmp_path / "out", stdin=records
        )
        assert dry.records[0]["requests"] == 40 and not server.requests
        assert not (tmp_path / "out").exists()
        translate(server, TEXTS[:10])
        assert (planned()["requests"], planned()["cached"]) == (30, 10)
        assert planned(no_cache=True)["requests"] == planned(model="other")["requests"] == 40
        assert capvar_cli.resources("result-cache")[0]["entries"] == 10
        capvar_cli.resources(clear_cache=True)
        assert planned()["requests"] == 40


def test_after_kill_only_the_work_in_flight_is_repeated():
    reached, released = threading.Event(), threading.Event()

    def script(request):
        if int(asked(request).split()[3]) > 20:
            reached.set()
            released.wait(30)
        return english(request)

    with scripted(script) as server:
        command = ["translate", *server.options, "--workers", "4"]
        with subprocess.Popen(
            [CAPVAR, *command], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as run:
            run.stdin.write(jsonl(TEXTS))
            run.stdin.close()
            assert reached.wait(60)
            run.kill()
        released.set()
        assert_all_translated(translate(server, TEXTS, workers=4))
    assert 41 <= len(server.requests) <= 44


def test_parallel_runs_share_the_cache(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(jsonl(TEXTS))
    with scripted(english) as server:
        command = [CAPVAR, "translate", *server.options, tmp_path / "in.jsonl"]
        runs = [
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            for _ in range(3)
        ]
        for output, complaints in (run.communicate() for run in runs):
            assert_all_translated(map(json.loads, output.splitlines()))
            assert b"warning" not in complaints


def test_a_damaged_cache_is_passed_over(empty_cache, capsys):
    (empty_cache / "results-v1.sqlite").write_bytes(b"not a database" * 100)
    with scripted(english) as server:
        assert_all_translated(translate(server, TEXTS))
    assert capsys.readouterr().err.count("--clear-cache") == 1


@pytest.mark.parametrize("tail", [b'{"id":3,"caption":"a ye', '{"id":3,"text":"Bä'.encode()[:-1]])
def test_resuming_removes_a_torn_line_and_redoes_that_row(tmp_path, tail, capsys):
    out = tmp_path / "out.jsonl"
    with scripted(english) as server:
        translate(server, TEXTS[:2], no_cache=True, output=out)
        out.write_bytes(out.read_bytes() + tail)
        translate(server, TEXTS, no_cache=True, output=out, resume=True)
    assert "line 3 is unfinished" in capsys.readouterr().err
    assert_all_translated(map(json.loads, out.read_bytes().splitlines()))
    assert set(Counter(map(asked, server.requests)).values()) == {1}


@pytest.mark.parametrize(
    ("reply", "text", "flags"),
    [
        (
            "A fox in the snow.\n\nNote: the word could also mean a chestnut horse.",
            "A fox in the snow.",
            [],
        ),
        ('Here is the translation:\n"A fox in the snow."', "A fox in the snow.", []),
        ("A fox in the snow.<|im_end|>", ..., ["chatter"]),
        ("<think>Probably a pier.</think>A wooden pier.", "A wooden pier.", []),
        ("<thinking>A pier?</thinking>\nA wooden pier.", "A wooden pier.", []),
        ("[THINK]A pier?[/THINK]A wooden pier.", "A wooden pier.", []),
        (answer("[THINK]First I should", "length"), None, None),
        ("I can't view images.", ..., ["refusal"]),
        ("No image was attached.", ..., ["refusal"]),
        ("I don't see any image.", ..., ["refusal"]),
        (failure(403, "m requires moderation. Your input was flagged"), ..., ["refusal"]),
        (answer("<think>First I should", "length"), None, None),
        (answer("A fox in the", "length"), "A fox in the", ["cut-off"]),
        ("Unfortunately I am unable to translate this.", ..., ["refusal"]),
        (answer(None, refusal="No."), "No.", ["refusal"]),
        ("Ein Fuchs sitzt im Schnee.", ..., ["wrong-language"]),
        ("A fox in the snow " * 9, ..., ["loop", "length-ratio"]),
    ],
    ids=range(17),
)
def test_what_models_really_answer(reply, text, flags, capsys):
    with scripted(lambda _: reply) as server:
        (record,) = translate(server, [{"lang": "de", "text": "Ein Fuchs im Schnee."}])
    stderr = capsys.readouterr().err
    assert record["text"] == "Ein Fuchs im Schnee." and record.get("flags", []) == (flags or [])
    assert text is ... or record.get("text_en") == text
    assert all(f"1 {flag} in de" in stderr for flag in flags or ())
    assert text is not None or "--max-tokens" in record["error"]


def gemini(message):
    return 400, {}, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]


MISTRAL = {
    "loc": ["body", "seed"],
    "msg": "Extra inputs are not permitted",
    "input": {"temperature": 0},
}


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("seed", gemini('Invalid JSON payload received. Unknown name "seed": Cannot find field.')),
        ("seed", (422, {}, {"object": "error", "message": {"detail": [MISTRAL]}})),
        ("temperature", failure(400, "`temperature` is deprecated for this model.")),
        ("temperature", failure(400, code="unsupported_value", param="temperature")),
        ("top_k", failure(400, "Unrecognized request argument supplied: top_k")),
    ],
    ids=["gemini", "mistral", "claude", "openai", "the user's"],
)
def test_a_refused_parameter_is_dropped_once_and_leaves_the_signature(
    name, refusal, tmp_path, capsys
):
    with scripted(lambda request: refusal if name in request else english(request)) as server:
        records = translate(server, TEXTS, param="top_k=5")
        (out := tmp_path / "out").write_bytes(jsonl(records[:1]))
        translate(server, TEXTS, param="top_k=5", output=out, resume=True)
    assert_all_translated(records)
    assert list(map(json.loads, out.read_bytes().splitlines())) == records
    assert len(server.requests) == 41
    assert capsys.readouterr().err.count(f"does not take `{name}`") == 1
    sent, _, dropped = records[-1]["made_by"]["translate"].partition("|dropped:")
    assert dropped.startswith(f"{name}|")
    assert all((other in sent) == (other != name) for other in ("seed", "temperature", "top_k"))


def quota(period, seconds):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{int(seconds)}s"},
    ]
    error = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return 429, {}, [{"error": {**error, "status": "RESOURCE_EXHAUSTED"}}]


def test_geminis_free_tier_is_waited_for_however_many_ask_at_once():
    served, lock = [], threading.Lock()

    def two_in_each_window(request):
        with lock:
            if len(served) > 1 and (left := served[-2] + 0.9 - time.monotonic()) > 0:
                return quota("Minute", left)
            served.append(time.monotonic())
        return english(request)

    with scripted(two_in_each_window) as server:
        records = translate(server, TEXTS[:8], retries=1)
    assert [record.get("text_en") for record in records] == [
        f"A dog with {n} balls" for n in range(1, 9)
    ]


def reasoner(thought, context=10**6):
    """It thinks for 3,000 tokens, and `thought` is what shows of that where it is cut off."""

    def script(request):
        limit = request.get("max_tokens", context)
        if limit > context:
            return failure(400, f"This model's maximum context length is {context} tokens.")
        return english(request) if limit > 3000 else answer(thought, "length")

    return script


@pytest.mark.parametrize("thought", [None, "<think>The user wants", "A dog wi"])
def test_a_reasoning_model_gets_room_and_is_cut_off_only_once(thought):
    with scripted(reasoner(thought)) as server:
        assert_all_translated(translate(server, TEXTS, workers=1))
        assert_all_translated(translate(server, TEXTS))
    assert len(server.requests) == 41


def test_a_server_with_a_short_context_sets_the_limit_itself():
    with scripted(reasoner("", context=8192)) as server:
        assert_all_translated(translate(server, TEXTS, workers=1))
    assert len(server.requests) == 42


def test_no_room_is_given_to_a_loop_or_past_the_users_limit():
    with scripted(reasoner("A dog and a ball, " * 9)) as server:
        assert "loop" in translate(server, TEXTS[:1])[0]["flags"]
    with scripted(reasoner("")) as other:
        assert "--max-tokens" in translate(other, TEXTS[:1], max_tokens=50)[0]["error"]
    assert len(server.requests) == len(other.requests) == 1


def test_a_cached_answer_that_lacked_room_is_asked_for_again_once(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with scripted(lambda _: answer("A dog wi", "length")) as server:
        options = {"endpoint": server.url, "model": "scripted"}
        for limit in (1000, None, None):  # the first has the default's key
            capvar_cli.caption(tmp_path / "a.png", max_tokens=limit, **options)
    assert [request["max_tokens"] for request in server.requests] == [1000, 1000, 33_000]


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "System role not supported"),
        gemini("Developer instruction is not enabled for models/gemma-3-27b-it"),
        failure(400, "Unsupported value: 'messages[0].role' does not support 'system'."),
        failure(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
    ids=["vllm", "gemini", "openai", "llama.cpp"],
)
def test_without_a_system_role_the_prompt_goes_into_the_request(refusal, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with scripted(lambda r: refusal if len(r["messages"]) > 1 else "A dog with balls") as server:
        records = translate(server, TEXTS[:3])
        records += capvar_cli.caption(tmp_path / "a.png", endpoint=server.url, model="m")
    assert len(server.requests) == 4 + 2
    assert all("|dropped:system" in str(record["made_by"]) for record in records)
    for refused, folded in (server.requests[:2], server.requests[4:]):
        assert (
            asked(folded).split() == f"{refused['messages'][0]['content']} {asked(refused)}".split()
        )
    assert server.requests[-1]["messages"][0]["content"][0]["type"] == "image_url"


def test_a_limit_that_is_too_high_is_not_dropped():
    too_high = failure(400, "max_tokens is too large: 5000", param="max_tokens")
    with scripted(in_turn(too_high)) as server:
        assert "too large" in translate(server, TEXTS[:2])[0]["error"]
    assert ["max_tokens" in request for request in server.requests] == [True, True]


def test_added_parameters_are_sent_and_have_their_own_cache_entries():
    added = ["--param", "reasoning_effort=low", "--param", 'extra={"stop": ["|", " ; "]}']
    with scripted(english) as server:
        translate(server, TEXTS[:1])
        (record,) = capvar("translate", *server.options, *added, stdin=TEXTS[:1]).records
        for wrong in ("seed=1", "top_p", "stop=['a']", "logprobs=True"):
            with pytest.raises(UsageError, match="--param"):
                translate(server, TEXTS, param=wrong)
    _, second = server.requests
    assert (second["reasoning_effort"], second["extra"]) == ("low", {"stop": ["|", " ; "]})
    settings = dict(pair.split(":", 1) for pair in record["made_by"]["translate"].split("|"))
    assert json.loads(settings["params"]) == {"reasoning_effort": "low", "extra": second["extra"]}


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (gemini("API key not valid. Please pass a valid API key."), "refuses the key"),
        (failure(403, "Permission denied"), "refuses the key"),
        (failure(400, "Your credit balance is too low"), "no credit left"),
        (quota("Day", 20), "no quota left today"),
        (failure(400, "m is not a valid model ID"), "Check --endpoint and --model"),
    ],
)
def test_a_fault_that_every_record_would_meet_stops_the_run(refusal, cause):
    with scripted(lambda _: refusal) as server, pytest.raises(CapvarError, match=cause):
        translate(server, TEXTS)
    assert len(server.requests) == 1


@pytest.mark.parametrize("reason", ["error", "abort"])
def test_an_answer_that_broke_off_is_retried_and_never_cached(reason):
    with scripted(in_turn(*[answer("A dog wi", reason)] * 2)) as server:
        assert "broke off" in translate(server, TEXTS[:1], retries=1)[0]["error"]
        assert translate(server, TEXTS[:1], retries=1)[0]["text_en"] == "A dog with 1 balls"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["headers", "body"]
)
def test_the_timeout_bounds_a_request_that_trickles(start):
    def trickle():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(start)
            for _ in range(300):
                time.sleep(0.1)
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (record,) = capvar_cli.translate(TEXTS[:1], endpoint=url, model="m", timeout=1, retries=0)
    assert "no whole answer within 1 s" in record["error"]


@pytest.mark.parametrize("status", [200, 500])
def test_an_answer_over_the_limit_is_refused_however_it_is_packed(status):
    packed = status, {"Content-Encoding": "gzip"}, gzip.compress(b" " * (9 << 20))
    with scripted(lambda _: packed) as server:
        (record,) = translate(server, TEXTS[:1])
    assert "over the limit" in record["error"] and len(server.requests) == 1


def test_a_key_in_the_address_is_sent_and_stays_out_of_the_packages_log(monkeypatch):
    monkeypatch.setenv("OPENAI_LOG", "debug")
    monkeypatch.setenv("CAPVAR_API_KEY", KEY)
    with scripted(english) as server:
        options = ["--endpoint", f"{server.url}?key=query-0123456789", "--model", "m"]
        result = capvar("translate", *options, stdin=TEXTS[:1])
    assert server.requests[0]["path"] == "/v1/chat/completions?key=query-0123456789"
    assert "0123456789" not in f"{result}"


@pytest.mark.parametrize(
    ("written", "name", "key"),
    [
        ("https://generativelanguage.googleapis.com", "{}/v1beta/openai", "gemini's"),
        ("https://openrouter.ai", "{}/api/v1", ""),
        ("https://api.openai.com", "{}/v1", "openai's"),
        ("https://eu.api.openai.com", "{}/v1", "openai's"),
        ("http://api.openai.com", "{}/v1", ""),
        ("https://api.openai.com.example", "{}/v1", ""),
    ],
)
def test_each_provider_gets_its_own_path_and_key(monkeypatch, written, name, key):
    """An Address only reads its text. A command would connect to these hosts."""
    monkeypatch.setenv("GEMINI_API_KEY", "gemini's")
    monkeypatch.setenv("OPENAI_API_KEY", "openai's")
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    address = Address(written)
    assert (address.name, address.key) == (name.format(written.partition("//")[2]), key)


@pytest.mark.parametrize("own_key", [None, KEY])
def test_no_other_services_credential_reaches_a_server(monkeypatch, own_key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", f"made-up-{name}")
    for name in ("GEMINI_API_KEY", "ANTHROPIC_API_KEY", "MISTRAL_API_KEY", "HF_TOKEN"):
        monkeypatch.setenv(name, f"made-up-{name}")
    lines = ["X-Gateway-Token: made-up-1", "authorization: Bearer made-up-2", "Accept: made-up/3"]
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(lines))
    if own_key:
        monkeypatch.setenv("CAPVAR_API_KEY", own_key)
    with scripted(in_turn(failure(503))) as server:
        assert translate(server, TEXTS[:1])[0]["text_en"] == "A dog with 1 balls"
    assert "made-up" not in f"{server.headers}{server.requests}"
    assert [request["key"] for request in server.requests] == [own_key and f"Bearer {KEY}"] * 2


def test_a_server_that_stays_down_or_asks_for_a_long_wait_stops_the_run():
    with scripted(lambda _: failure(503)) as server, pytest.raises(CapvarError, match="keeps fail"):
        translate(server, TEXTS, retries=0)
    assert len(server.requests) == 8
    later = failure(429, headers={"Retry-After": 600})
    with scripted(lambda _: later) as server, pytest.raises(CapvarError, match="wait 600 s"):
        translate(server, TEXTS)
    assert len(server.requests) == 1


@pytest.mark.parametrize("has_stage", [True, False])
def test_failed_records_are_tried_again_and_finished_ones_are_not(has_stage):
    with scripted(in_turn("A dog with 1 balls", failure(503))) as server:
        first = translate(server, TEXTS[:3], retries=0, workers=1, no_cache=True)
        assert ["error" in record for record in first] == [False, True, False]
        if not has_stage:
            del first[1]["error_stage"]
        second = translate(server, first, no_cache=True)
        assert len(server.requests) == 4 and second == translate(server, TEXTS[:3])


def test_only_an_error_that_a_translation_mends_is_cleared():
    sent_back = capvar_cli.parse_sg([TEXTS[0], {"text": "Ein Hund mit 2 Bällen auf der Wiese"}])
    others = [
        {**TEXTS[2], "error": "there is no image at a.jpg", "error_stage": "ground"},
        {**TEXTS[3], "error": "the annotator skipped it"},
    ]
    with scripted(english) as server:
        records = translate(server, [*sent_back, *others], from_="de")
        assert translate(server, sent_back[:1], to="fr") == sent_back[:1]
    assert all("error" in record for record in sent_back) and records[2:] == others
    assert all(record["graph"]["objects"] for record in capvar_cli.parse_sg(records[:2]))
    assert len(server.requests) == 2


@pytest.mark.parametrize("via", ["de", None])
def test_a_failed_round_trip_is_tried_again_without_a_second_copy(via):
    originals = [{"image": 1, "text": "A dog runs"}, {"image": 2, "text": "A cat sleeps"}]
    failures = [failure(503)]
    with scripted(lambda request: failures.pop() if failures else asked(request)) as server:
        first = translate(server, originals, via="de", retries=0, no_cache=True)
        assert ["error" in record for record in first] == [False, True, False, False]
        second = translate(server, first, via=via, no_cache=True)
        assert len(server.requests) == 5 and second == translate(server, originals, via="de")
        more = translate(server, second, via="de,fr")
    assert [record.get("via") for record in more] == [None, "de", "fr"] * 2


def test_resuming_tries_errors_again_and_refuses_another_model(tmp_path):
    out = tmp_path / "out.jsonl"
    with scripted(in_turn(failure(400, "Busy"))) as server:
        command = ["translate", *server.options, "--no-cache", "-o", out]
        capvar(*command, stdin=TEXTS, status=3)
        other = capvar(*command, "--resume", "--model", "other", stdin=TEXTS, status=2)
        assert "`model` is scripted there and other now" in other.stderr
        assert "1 earlier errors tried again" in capvar(*command, "--resume", stdin=TEXTS).stderr
    records = list(map(json.loads, out.read_bytes().splitlines()))
    assert_all_translated(sorted(records, key=lambda record: record["id"]))
    assert len(server.requests) == 41


def test_fusing_counts_only_its_own_work(example_unions, capsys):
    with scripted(lambda _: "A dog on a sofa.") as server:
        capvar_cli.select(example_unions[:2], n=2, fuse=True, endpoint=server.url, model="m")
    closing = capsys.readouterr().err.splitlines()[-1]
    assert "2 records, 2 requests" in closing and "union" not in closing
