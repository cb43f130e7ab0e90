"""An OpenAI-compatible server: its key, what its answers mean, and many requests at one time.

A time-out, a broken answer, and the statuses 408, 409, 429 and 5xx are tried again. `Retry-After`
and Gemini's `retryDelay` pause all workers.
"""

import asyncio
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import httpx2
import orjson

from capvar_cli import __version__, limits
from capvar_cli.engine.stage import Result
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.generation.faults import Reply, has_loop
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.text.plain import after_reasoning

Job = TypeVar("Job")

CONNECT_SECONDS, LONGEST_WAIT = 15, 120
# This many records in a row that fail after all retries mean that the server is down.
FAILURES_IN_A_ROW = 8
# Reasoning counts against the token limit, and OpenAI advises leaving 25,000 for it.
REASONING_TOKENS = 32_000
WITHHELD = "Withheld by the provider's content filter."

# Where each provider's compatible interface is, and what it calls its key.
_PROVIDERS = {
    "api.openai.com": ("/v1", "OPENAI_API_KEY"),
    "generativelanguage.googleapis.com": ("/v1beta/openai", "GEMINI_API_KEY"),
    "api.anthropic.com": ("/v1", "ANTHROPIC_API_KEY"),
    "api.mistral.ai": ("/v1", "MISTRAL_API_KEY"),
    "openrouter.ai": ("/api/v1", "OPENROUTER_API_KEY"),
}
_SET_BY_CAPVAR = {
    "model": "--model",
    "seed": "--seed",
    "n": "caption -n",
    "max_tokens": "--max-tokens",
    "max_completion_tokens": "--max-tokens",
    "temperature": "caption --temperature",
    "messages": "caption --prompts",
    "stream": "",
}
# Each provider words its failures differently.
_MODERATED = r"moderat|flagged|content.?(policy|filter)|guardrail|safety|refusal"
_BAD_KEY = r"(invalid|valid|incorrect) api.?key|api.?key.(not.valid|invalid|expired)"
_NO_MODEL = r"invalid.model|not a valid model|model.not.found|unknown.model"
_NOT_TAKEN = (
    r"unsupported|n[o']t (be )?(support|permit|allow|enabled)|unknown|unrecogni[sz]ed|unexpected"
    r"|deprecated|extra.(forbidden|inputs)|cannot both|may only be"
)
_SYSTEM_PROMPT = r"(system|developer).(role|message|prompt|instruction)"
_WRONG_ROLE = r"roles must alternate|got system|messages\W0\W+role"


def needs_room(reply: Mapping[str, Any]) -> bool:
    """Whether a higher token limit would finish an answer. A loop would only grow."""
    is_short = reply.get("cut_off") and not reply.get("had_room")
    return bool(is_short) and not has_loop(after_reasoning(reply["text"]))


def _without_system_role(messages: list[Record]) -> list[Record]:
    system, content = (message["content"] for message in messages)
    if isinstance(content, str):
        return [{"role": "user", "content": f"{system}\n\n{content}"}]
    image, request = content
    request = {**request, "text": f"{system}\n{request['text']}"}
    return [{"role": "user", "content": [image, request]}]


@dataclass(frozen=True)
class EndpointSettings:
    url: str
    workers: int
    retries: int
    timeout: float
    parameters: Mapping[str, Any]  # sent beside capvar's own


def parse_parameters(written: Iterable[str]) -> Record:
    """The values of `--param NAME=JSON`. A bare word is a string, since shells take quotes away."""
    parameters = {}
    for name, equals, value in (pair.partition("=") for pair in written):
        if not equals or not re.fullmatch(r"[\w.-]+", name):
            raise UsageError("--param takes NAME=JSON, as in reasoning_effort=low or top_p=0.9.")
        if name in _SET_BY_CAPVAR:
            remedy = f"Use `{_SET_BY_CAPVAR[name]}`." if _SET_BY_CAPVAR[name] else "Leave it out."
            raise UsageError(f"--param {name}: capvar sets that itself. {remedy}")
        try:
            parameters[name] = orjson.loads(value)
        except orjson.JSONDecodeError as error:
            if not re.fullmatch(r"[A-Za-z][\w.-]*", value) or value in ("True", "False", "None"):
                raise UsageError(
                    f"--param {name}: its value is not JSON ({error.msg}). Write it as in "
                    """'thinking={"type": "disabled"}' or logprobs=true."""
                ) from None
            parameters[name] = value
    return parameters


class Address:
    def __init__(self, written: str) -> None:
        url = httpx2.URL()
        with suppress(httpx2.InvalidURL):
            url = httpx2.URL(written)
        if url.scheme not in ("http", "https") or not url.host:
            raise UsageError("--endpoint takes an http(s) address, as http://localhost:11434/v1.")
        # OpenAI has a host for each region.
        host = "api.openai.com" if url.host.endswith(".api.openai.com") else url.host
        usual_path, variable = _PROVIDERS.get(host, ("/v1", None))
        path = url.path.rstrip("/").removesuffix("/chat/completions") or usual_path
        self.base, self.query = url.copy_with(path=path, query=None), dict(url.params)
        # Without a password or a query, which can hold a key.
        self.name = f"{url.netloc.decode()}{path}"
        self.key_variables = ["CAPVAR_API_KEY"]
        if variable and url.scheme == "https":  # over http, anyone on the way could read it
            self.key_variables.append(variable)
        keys = (os.environ.get(name, "").strip() for name in self.key_variables)
        self.key = next(filter(None, keys), "")
        if not (self.key.isascii() and self.key.isprintable()):
            raise UsageError("the API key has a line break or an accent in it. Copy it again.")

    def redacted(self, text: str) -> str:
        for secret in (self.key, self.base.password, *self.query.values()):
            if len(secret) > 7:
                text = text.replace(secret, "[key]")
        return text

    def keeps_failing(self, error: BaseException | None) -> CapvarError:
        cause = self.redacted(str(error) or repr(error))
        return CapvarError(f"{self.name} keeps failing: {cause}. Check --endpoint and the server.")


def retry_after(headers: httpx2.Headers) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _message(error: Any) -> str:
    """An error's words from any nesting, without the copy of the request that validators add."""
    if isinstance(error, list):
        return "; ".join(map(_message, error))
    if not isinstance(error, dict):
        return str(error)
    if "msg" in error and isinstance(error.get("loc"), list):
        return f"{'.'.join(map(str, error['loc']))}: {error['msg']}"
    return _message(error.get("message") or error.get("detail") or str(error))


class Answer:
    def __init__(self, response: httpx2.Response, address: Address) -> None:
        self._status, self._address = response.status_code, address
        try:
            body = orjson.loads(response.content)
        except orjson.JSONDecodeError:
            body = {"error": response.text or response.reason_phrase}
        if isinstance(body, list) and body:  # Gemini puts its errors into an array
            body = body[0]
        self._body: Record = body if isinstance(body, dict) else {"error": str(body)}
        self.is_success = response.is_success and not self._body.get("error")
        self.usage = self._body["usage"] if isinstance(self._body.get("usage"), dict) else {}
        error = self._body.get("error") or self._body
        self._error: Record = error if isinstance(error, dict) else {"message": error}
        message = " ".join(address.redacted(_message(self._error)).split())
        self.cause = f"{self._status}, {message[:300].rstrip('.')}"
        self.wait = retry_after(response.headers)  # the seconds that the server asks for
        self._details = str(self._error.get("details"))
        if delay := re.search(r"'retryDelay': '(\d+(\.\d+)?)s'", self._details):
            self.wait = float(delay[1]) + 1  # Gemini rounds it down

    def _says(self, pattern: str, *statuses: int) -> bool:
        words = f"{self._error.get('code')} {self._error.get('type')} {self.cause}"
        return self._status in statuses and bool(re.search(pattern, words, re.IGNORECASE))

    def refuses_system_role(self) -> bool:
        statuses = 400, 422, 500  # llama.cpp answers a chat template's complaint with 500
        is_not_taken = self._says(_SYSTEM_PROMPT, *statuses) and self._says(_NOT_TAKEN, *statuses)
        return is_not_taken or self._says(_WRONG_ROLE, *statuses)

    def refuses_limit(self) -> bool:
        return self._says(r"tokens|context", 400, 413, 422)

    def refused_parameter(self, sent: Collection[str]) -> str | None:
        """One that the server does not take at all. A limit that is only too high is not that."""
        if not self._says(_NOT_TAKEN, 400, 422):
            return None
        words = [str(self._error.get("param")), *re.findall(r"[\w-]+", self.cause)]
        return next((word for word in words if word in sent), None)

    def reply(self) -> Reply:
        """Raises RequestError where another try may help, and CapvarError where no record can."""
        if self.is_success:
            return self._completion()
        if self._says(_MODERATED, 400, 403):
            return {"text": WITHHELD, "refused": True}
        name, status, cause = self._address.name, self._status, self.cause
        if status == 402 or self._says("insufficient_quota|credit balance", status):
            raise CapvarError(f"{name} has no credit left ({cause}). Add some, and run again.")
        if status == 429 and "PerDay" in self._details:  # Gemini's `retryDelay` is short even so
            raise CapvarError(f"{name} has no quota left today ({cause}). Run again tomorrow.")
        if status in (401, 403) or self._says(_BAD_KEY, 400):
            variables = " or ".join(self._address.key_variables)
            raise CapvarError(f"{name} refuses the key ({cause}). Set {variables}.")
        if status in (404, 405) or 300 <= status < 400 or self._says(_NO_MODEL, 400):
            raise CapvarError(f"{name} answers {cause}. Check --endpoint and --model.")
        if status in (408, 409, 429) or not 400 <= status < 500:
            raise httpx2.RequestError(cause)
        raise BadRecordError(f"{name} rejects the request ({cause}).")

    def _completion(self) -> Reply:
        try:
            choice = self._body["choices"][0]
            reason, message = str(choice.get("finish_reason")), choice.get("message") or {}
            content, refusal = message.get("content"), message.get("refusal")
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            text = self._address.redacted((refusal or content or "").strip())
        except (LookupError, TypeError, AttributeError):
            raise BadRecordError("the answer is not a chat completion. Check --endpoint.") from None
        if reason in ("error", "abort") or choice.get("error"):
            cause = self._address.redacted(_message(choice.get("error") or reason))[:300]
            raise httpx2.RequestError(f"the model broke off its answer ({cause})")
        if refusal or reason.startswith(("content_filter", "refusal")):
            return {"text": text or WITHHELD, "refused": True}
        is_cut_off = reason in ("length", "model_length")
        if not text and not is_cut_off:
            raise BadRecordError("the model's answer is empty. Run again, or try another model.")
        return {"text": text, "cut_off": is_cut_off}


class _Connection(httpx2.AsyncClient):
    """Makes each try for the `openai` package, which makes another after a RequestError."""

    def __init__(self, address: Address, settings: EndpointSettings) -> None:
        super().__init__(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=settings.workers),
            timeout=httpx2.Timeout(None, connect=min(CONNECT_SECONDS, settings.timeout / 2)),
            follow_redirects=False,  # the user has not named that address
            trust_env=address.base.host not in ("127.0.0.1", "localhost", "::1"),
        )
        self._address, self._settings = address, settings
        self.answers, self._paused_until, self._failed_connections = 0, 0.0, 0

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        while True:
            earlier_answers = self.answers
            response = await self._try(request)
            answer = Answer(response, self._address)
            if answer.is_success:
                self.answers += 1
            for kind in ("prompt", "completion"):
                if isinstance(tokens := answer.usage.get(f"{kind}_tokens"), int):
                    log.count(f"{kind} tokens", tokens)
            if answer.refuses_system_role():
                response.status_code = 400
            try:
                if response.status_code not in (400, 413, 422):  # `complete` may mend these
                    answer.reply()
                return response
            except httpx2.RequestError as error:
                if (pause := answer.wait or 0) > LONGEST_WAIT:
                    message = f"{self._address.name} asks to wait {pause:.0f} s: {error}."
                    raise CapvarError(f"{message} Run again then.") from None
                # The limit is the key's, so every worker waits.
                self._paused_until = max(self._paused_until, time.monotonic() + pause)
                # A request that only lost its turn to others has not used up a try.
                if not (pause > 0 and self.answers > earlier_answers):
                    raise

    async def _try(self, request: httpx2.Request) -> httpx2.Response:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        log.count("requests")
        try:
            async with asyncio.timeout(seconds := self._settings.timeout):
                return await self._fetch(request)
        except TimeoutError:
            raise httpx2.RequestError(f"no whole answer within {seconds:g} s (--timeout)") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            self._failed_connections += 1
            if not self.answers and self._failed_connections > min(1, self._settings.retries):
                raise self._address.keeps_failing(error) from None
            raise

    async def _fetch(self, request: httpx2.Request) -> httpx2.Response:
        # The package makes headers of the OPENAI_* variables, so only OpenAI gets its headers.
        is_openai = "OPENAI_API_KEY" in self._address.key_variables
        headers = httpx2.Headers(request.headers if is_openai else None)
        headers.update({"User-Agent": f"capvar/{__version__}", "Content-Type": "application/json"})
        if self._address.key:
            headers["Authorization"] = f"Bearer {self._address.key}"
        own = self.build_request("POST", request.url, content=request.content, headers=headers)
        response, content = await super().send(own, stream=True), bytearray()
        try:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > limits.REPLY_BYTES:
                    raise BadRecordError("the answer is over the limit. Check --endpoint.")
        finally:
            await response.aclose()
        response.headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )


class Endpoint:
    """It is asynchronous inside, since only that can bound the time of a whole request."""

    def __init__(self, settings: EndpointSettings) -> None:
        self._settings, self._address = settings, Address(settings.url)
        self.name, self.batch_size = self._address.name, 64 * settings.workers
        # For a cache key. Without --param there is no part, so stored answers keep their keys.
        self.key_parts = [dict(settings.parameters)] if settings.parameters else []
        # A model, with a parameter, the `system` role, or the `room` to reason.
        self._refused: set[tuple[str, str]] = set()
        self._reasoners: set[str] = set()  # models that have needed more than the usual limit
        self._failures = 0

    def as_sent(self, dropped: Collection[str], **settings: object) -> Record:
        """For a signature: `temperature`, `tokens`, `seed` and --param, as the server took them."""
        gone = {"tokens" if name == "max_tokens" else name for name in dropped}
        added = {k: value for k, value in self._settings.parameters.items() if k not in gone}
        written = self._address.redacted(orjson.dumps(added, option=orjson.OPT_SORT_KEYS).decode())
        return {
            **{name: value for name, value in settings.items() if name not in gone},
            # These two characters separate settings and signatures.
            "params": written.replace("|", r"\u007c").replace(";", r"\u003b") if added else None,
            "dropped": ",".join(sorted(dropped)) or None,
        }

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """The thread and the client that make the requests, which a cached run never needs."""
        import openai

        self._connection = _Connection(self._address, self._settings)
        self._create = openai.AsyncOpenAI(
            base_url=self._address.base,
            api_key=self._address.key or "none",
            default_query=self._address.query,
            max_retries=self._settings.retries,
            on_retry=lambda _: log.count("retries"),
            http_client=self._connection,
        ).chat.completions.with_raw_response.create
        # OPENAI_LOG turns on a log of each address, and a query can hold a key.
        logging.getLogger("httpx2").setLevel(logging.WARNING)
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return loop

    def map(
        self, work: Callable[[Job], Coroutine[Any, Any, Record]], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result]]:
        """Results as they finish. A job starts only when an earlier result has been taken."""
        jobs, loop, fault = iter(jobs), self._loop, None
        running: dict[Future[Record], Job] = {}
        try:
            while not fault:
                # One request goes first, so that a bad key costs one and not a volley.
                room = self._settings.workers if self._connection.answers else 1
                for job in islice(jobs, room - len(running)):
                    running[asyncio.run_coroutine_threadsafe(work(job), loop)] = job
                if not running:
                    return
                # On Windows, Ctrl-C cannot end a wait that has no limit.
                for future in wait(running, 1, FIRST_COMPLETED).done:
                    job, error = running.pop(future), future.exception()
                    if error is None or isinstance(error, BadRecordError):
                        yield job, error or future.result()
                    else:
                        fault = fault or error
            # Answers that are about to arrive are still worth keeping.
            arrived = wait(running, 2).done
            yield from ((running[late], late.result()) for late in arrived if not late.exception())
            raise fault
        finally:
            for future in running:
                future.cancel()

    async def instruct(
        self, model: str, prompt: str, text: str, max_tokens: int | None, seed: int
    ) -> Reply:
        """The greedy answer to a text, under a system prompt."""
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
        limit = max_tokens or 1024 + len(text.encode())
        ask = self.complete if max_tokens else self.complete_whole
        return await ask(model, messages, {"temperature": 0, "seed": seed, "max_tokens": limit})

    async def complete_whole(self, model: str, messages: Any, asked: Record) -> Reply:
        """An answer that `max_tokens` cuts off is asked for again, with room to reason."""
        if model not in self._reasoners:
            reply = await self.complete(model, messages, asked)
            if not needs_room(reply):
                return reply
        asked = {**asked, "max_tokens": asked["max_tokens"] + REASONING_TOKENS}
        reply = await self.complete(model, messages, asked, is_roomy=True)
        if not reply.get("cut_off"):
            self._reasoners.add(model)
        reply["had_room"] = True
        return reply

    async def complete(
        self, model: str, messages: Any, asked: Record, is_roomy: bool = False
    ) -> Reply:
        """Asks again without what the server refuses, and leaves that out from then on."""
        refused = {name for other, name in self._refused if other == model}
        sent = {**asked, **self._settings.parameters}
        if is_roomy and "room" in refused:  # then the server's own limit is lower, and will do
            del sent["max_tokens"]
        elif "max_tokens" in refused:  # OpenAI's newer name for it
            sent["max_completion_tokens"] = sent.pop("max_tokens")
        dropped = [name for name in (*sent, "system") if name in refused]
        sent = {name: value for name, value in sent.items() if name not in dropped}
        turns = _without_system_role(messages) if "system" in refused else messages
        answer = Answer(await self._post(model, turns, sent), self._address)
        if "system" not in refused and answer.refuses_system_role():
            self._refused.add((model, "system"))
        elif name := answer.refused_parameter(sent):
            self._refused.add((model, name))
            if name != "max_tokens":
                log.warn(
                    f"{model} does not take `{name}` ({answer.cause}), so it is left out.",
                    kind=f"{model} refuses {name}",
                )
        elif is_roomy and "room" not in refused and answer.refuses_limit():
            self._refused.add((model, "room"))
        else:
            reply, self._failures = answer.reply(), 0
            if dropped:
                reply["dropped"] = [name.replace("max_completion", "max") for name in dropped]
            return reply
        return await self.complete(model, messages, asked, is_roomy)

    async def _post(self, model: str, messages: Any, parameters: Record) -> httpx2.Response:
        import openai

        try:
            raw = await self._create(model=model, messages=messages, extra_body=parameters)
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            cause, self._failures = error.__cause__, self._failures + 1
            if self._failures >= FAILURES_IN_A_ROW:
                raise self._address.keeps_failing(cause) from None
            message = f"{self.name} failed: {self._address.redacted(str(cause) or repr(cause))}."
            raise BadRecordError(f"{message} Run again to retry this record.") from None
        return raw.http_response
