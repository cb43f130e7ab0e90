"""`caption`: new records, one for each image, model, language and sample."""

import base64
import io
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from capvar_cli import defaults
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.stage import Result
from capvar_cli.errors import BadRecordError, ModelUnavailableError, UsageError
from capvar_cli.generation import checks
from capvar_cli.generation.endpoint import Endpoint, EndpointSettings
from capvar_cli.generation.prompts import Prompt, load_wordings
from capvar_cli.generation.stage import GenerationStage, RunOptions, generate
from capvar_cli.models.images import image_digest, image_file, load_image
from capvar_cli.models.names import check_model_name, model_identity, short_name
from capvar_cli.records import fields, log
from capvar_cli.records.inclusion import has_error
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.signatures import Signature, signature
from capvar_cli.text.languages import language_option, primary

if TYPE_CHECKING:
    from capvar_cli.generation.local_captioner import LocalCaptioner

LOCAL_BATCH = 8
LONGEST_CONTEXT = 4000
# They describe the text that the input had, and not the new one.
_OF_THE_OLD_TEXT = {"text", "caption", "id", "derived_from", "via", "flags", "made_by"}
_OF_THE_OLD_TEXT |= {
    "description",
    "alt_status",
    "findings",
    "caption_likeness",
    "needs_alt",
    "draft",
}


@dataclass(frozen=True)
class CaptionSettings:
    languages: Sequence[str] = ("en",)
    samples: int = 1
    models: Sequence[str] = ()
    purpose: Literal["caption", "description"] = "caption"
    prompts: Path | None = None
    images: Path | None = None
    endpoint: EndpointSettings | None = None
    temperature: float | None = None  # by default 0 for one sample
    max_tokens: int | None = None
    seed: int = 0


class Job(NamedTuple):
    path: Path
    digest: str
    model: str
    language: str
    prompt: Prompt
    sample: int


class CaptionStage(GenerationStage[Job]):
    name = "caption"

    def __init__(self, settings: CaptionSettings = CaptionSettings(), device: str = "auto") -> None:
        self._settings, self._device = settings, device
        languages = [language_option(tag, "--lang") for tag in settings.languages or ["en"]]
        self._wordings = load_wordings(languages, settings.prompts)
        usual = defaults.SAMPLING_TEMPERATURE if settings.samples > 1 else 0.0
        self._temperature = usual if settings.temperature is None else settings.temperature
        if settings.samples > 1 and not self._temperature:
            raise UsageError(
                "at --temperature 0 all samples would be the same. Raise it, or use -n 1."
            )
        if settings.endpoint and not settings.models:
            raise UsageError("--endpoint needs --model, with a name that the server knows.")
        self._endpoint = settings.endpoint and Endpoint(settings.endpoint)
        self._models = self._models_by_source(all(primary(tag) == "en" for tag in languages))
        # A reasoning model behind an endpoint spends tokens before it answers.
        self._max_tokens = settings.max_tokens or defaults.CAPTION_TOKENS * (
            5 if self._endpoint else 1
        )
        per_image = len(self._models) * len(self._wordings) * settings.samples
        wanted = 64 * settings.endpoint.workers if settings.endpoint else LOCAL_BATCH
        self.batch_size = per_image * max(1, wanted // per_image)
        self.device = "cpu" if self._endpoint else device
        self._captioners: dict[str, LocalCaptioner] = {}
        self._seen: set[str] = set()
        # An image's jobs come together, so each is read and decoded once.
        self._digest, self._image = lru_cache(1)(image_digest), lru_cache(LOCAL_BATCH)(load_image)
        self._data_url = lru_cache(1)(self._encode)

    def _models_by_source(self, is_english: bool) -> dict[str, str]:
        usual = defaults.ENGLISH_CAPTIONER if is_english else defaults.MULTILINGUAL_CAPTIONER
        models = list(dict.fromkeys(self._settings.models or [usual]))
        for model in () if self._endpoint else models:
            check_model_name(model)
        names = models if self._endpoint else [short_name(model) for model in models]
        if len(set(names)) < len(names):
            raise UsageError(
                "two --model folders have one name, which is their `source`. Rename one."
            )
        return dict(zip(names, models, strict=True))

    def _context(self, record: Record) -> str | None:
        """For alt text: the record's caption, or else the text around the image."""
        if self._settings.purpose != "description":
            return None
        caption = record.get("caption" if record.get("kind") == "description" else "text")
        options = (caption, record.get("caption"), record.get("context"))
        return next(
            (
                " ".join(option.split())
                for option in options
                if isinstance(option, str) and option.strip()
            ),
            None,
        )

    def expand(self, record: Record) -> Iterator[Record]:
        """The records to fill with a text. Several captions of one image make them only once."""
        if has_error(record):
            yield record
            return
        is_draft = self._settings.purpose == "description"
        if is_draft and record.get("needs_alt") is False:
            log.count("that need no alt text")
            return
        shared = {
            k: v for k, v in fields.without_analyses(record).items() if k not in _OF_THE_OLD_TEXT
        }
        shared.pop("conditioned_on", None)
        if is_draft:  # for a person to review
            shared["draft"] = True
        if context := self._context(record):
            shared["conditioned_on"] = context
        if fields.lookup(record, "image") is None and record.get("path"):
            shared["image"] = record["path"]
        with suppress(BadRecordError):  # `task` meets the same fault, and reports it
            if (subject := content_key(fields.image_of(shared), context)) in self._seen:
                return
            self._seen.add(subject)
        subject, settings = repr([fields.lookup(shared, "image"), context]), self._settings
        for source, language, sample in product(
            self._models, self._wordings, range(settings.samples)
        ):
            new = {"lang": language, "kind": settings.purpose, "source": source, "sample": sample}
            new["id"] = content_key(subject, new, settings.seed)[:16]
            yield Located({**shared, **new}, where(record))

    @staticmethod
    def identity(record: Record) -> Hashable:
        return repr(record.get("id"))

    def task(self, record: Record) -> Job:
        fields.image_of(record)
        path, context = image_file(record, self._settings.images), record.get("conditioned_on")
        if context and len(context) > LONGEST_CONTEXT:
            raise BadRecordError(
                f"the context is over the limit of {LONGEST_CONTEXT:,} characters. Shorten it."
            )
        prompt = self._wordings[record["lang"]].prompt(self._settings.purpose, context)
        model = self._models[record["source"]]
        return Job(path, self._digest(path), model, record["lang"], prompt, record["sample"])

    def _seed(self, job: Job) -> int:
        """Consecutive from a hash, so that an image's samples never share one."""
        start = int(content_key(self._settings.seed, job.digest, job.language)[:7], 16)
        return start + job.sample

    def cache_key(self, task: Job) -> str:
        model = [self._endpoint.name, task.model] if self._endpoint else model_identity(task.model)
        how = self._temperature, self._max_tokens, self._settings.seed
        added = self._endpoint.key_parts() if self._endpoint else []
        return content_key(
            self.name, task.digest, model, task.prompt, task.language, task.sample, how, *added
        )

    def _settings_for(self, source: str, dropped: Sequence[str] = ()) -> Record:
        how = {
            "temperature": self._temperature,
            "tokens": self._max_tokens,
            "seed": self._settings.seed,
        }
        return {
            "model": source,
            "engine": "endpoint" if self._endpoint else None,
            "purpose": self._settings.purpose,
            "prompts": content_key(self._wordings)[:8] if self._settings.prompts else "shipped-1",
            **(self._endpoint.as_sent(dropped, **how) if self._endpoint else how),
        }

    def settings_like(self, earlier: Signature) -> Record:
        source = (
            earlier["model"] if earlier.get("model") in self._models else ", ".join(self._models)
        )
        return self._settings_for(source, earlier.listed("dropped"))

    def signature(self, task: Job) -> str:
        return self.signature_of(task, {"reply": {}})

    def signature_of(self, task: Job, result: Record) -> str:
        source = task.model if self._endpoint else short_name(task.model)
        settings = self._settings_for(source, result["reply"].get("dropped", ()))
        return signature(**settings, image=result.get("image_cap"))

    def run(self, tasks: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
        if self._endpoint:
            # Images are encoded here, one at a time, and only the waiting is left to the workers.
            prepared = ((job, self._data_url(job.path)) for job in tasks)
            yield from (
                (job, result) for (job, _), result in self._endpoint.map(self._ask, prepared)
            )
        else:
            for model in dict.fromkeys(job.model for job in tasks):
                jobs = [job for job in tasks if job.model == model]
                for start in range(0, len(jobs), LOCAL_BATCH):
                    yield from self._run_locally(model, jobs[start : start + LOCAL_BATCH])

    def _encode(self, path: Path) -> str | BadRecordError:
        content = io.BytesIO()
        try:
            load_image(path).save(content, "JPEG", quality=92)
        except BadRecordError as error:
            return error
        return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"

    def _ask(self, prepared: tuple[Job, str | BadRecordError]) -> Record:
        job, url = prepared
        if isinstance(url, BadRecordError):
            raise url
        assert self._endpoint
        image = {"type": "image_url", "image_url": {"url": url}}
        messages: list[Record] = [
            {"role": "system", "content": job.prompt.system},
            {"role": "user", "content": [image, {"type": "text", "text": job.prompt.request}]},
        ]
        options = {"temperature": self._temperature, "max_tokens": self._max_tokens}
        return {
            "reply": self._endpoint.complete(job.model, messages, seed=self._seed(job), **options)
        }

    def _captioner(self, model: str) -> "LocalCaptioner":
        from capvar_cli.generation.local_captioner import LocalCaptioner

        if model not in self._captioners:
            try:
                captioner = LocalCaptioner(model, list(self._wordings), self._device)
            except ModelUnavailableError as error:
                if self._settings.models:
                    raise
                raise ModelUnavailableError(
                    f"{error} It is the default captioner: name another with --model, or use a "
                    "server with --endpoint URL --model NAME."
                ) from error
            if not captioner.takes_prompts and self._settings.purpose == "description":
                raise UsageError(
                    f"{model} takes no prompt, so it cannot be asked for a description."
                )
            self._captioners[model] = captioner
        return self._captioners[model]

    def _run_locally(self, model: str, jobs: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
        from capvar_cli.generation.local_captioner import Request

        requests = {}
        for job in jobs:
            try:
                requests[job] = Request(
                    self._image(job.path), job.prompt, self._seed(job), job.language
                )
            except BadRecordError as error:
                yield job, error
        if requests:
            captioner = self._captioner(model)
            replies = captioner.caption(
                list(requests.values()), self._temperature, self._max_tokens
            )
            for job, reply in zip(requests, replies, strict=True):
                yield job, {"reply": reply, "image_cap": captioner.image_cap}

    def fields(self, task: Job, result: Record) -> Record:
        checked = checks.check(result["reply"], task.language)
        for flag in checked.flags:
            log.count(f"{flag} in {task.language}")
        detected = {"detected_lang": checked.detected_language} if checked.detected_language else {}
        return {"text": checked.text, **detected, "flags": checked.flags}


def caption_images(
    records: Iterable[Record],
    settings: CaptionSettings = CaptionSettings(),
    options: RunOptions = RunOptions(),
    *,
    device: str = "auto",
) -> Iterator[Record]:
    return generate(partial(CaptionStage, settings, device), records, options)
