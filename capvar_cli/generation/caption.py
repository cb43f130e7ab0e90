"""`caption`: new records, one for each image, model, language and sample."""

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capvar_cli import defaults
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.stage import Result
from capvar_cli.errors import BadRecordError, CapvarError, ModelUnavailableError, UsageError
from capvar_cli.generation import faults
from capvar_cli.generation.endpoint import Endpoint, EndpointSettings, needs_room
from capvar_cli.generation.stage import GenerationStage
from capvar_cli.models import hub
from capvar_cli.models.images import image_digest, image_file, jpeg_url, load_image
from capvar_cli.records import fields, log
from capvar_cli.records.files import file_id, files_below, is_image
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import ERROR_STAGE_FIELD, Located, Record, where
from capvar_cli.records.signatures import Signature, signature
from capvar_cli.records.sources import Place
from capvar_cli.text.languages import language_option, primary

if TYPE_CHECKING:
    from capvar_cli.generation.local_captioner import LocalCaptioner

SHIPPED_PROMPTS = Path(__file__).parents[1] / "data" / "prompts.json"
SAMPLING_TEMPERATURE = 0.7
LOCAL_TOKENS, ENDPOINT_TOKENS = 200, 1000
LOCAL_BATCH = 12
LONGEST_CONTEXT = 4000
# A draft is a copy where its context has this share of its letters, in runs of so many.
COPIED_SHARE, SHORTEST_COPY = 0.8, 8
# They describe the text that the input had, and not the new one.
_OF_THE_OLD_TEXT = frozenset(
    "text caption id derived_from via flags made_by conditioned_on description alt_status "
    f"findings caption_likeness needs_alt draft error {ERROR_STAGE_FIELD}".split()
)


@dataclass(frozen=True)
class Prompt:
    system: str
    request: str
    user: str  # the roles' names, for models without a chat template
    assistant: str


@dataclass(frozen=True)
class Wording:
    system: str
    user: str
    assistant: str
    caption: str
    description: str
    context: str

    def prompt(self, purpose: str, context: str | None) -> Prompt:
        request = self.description if purpose == "description" else self.caption
        lead = f"{self.context} {context}\n\n" if context else ""
        return Prompt(self.system, lead + request, self.user, self.assistant)


PARTS = list(Wording.__annotations__)


def _read_overrides(path: Path) -> dict[str, dict[str, str]]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path}: {error}. Mend the JSON, and save it as UTF-8.") from None
    if not isinstance(content, dict) or not all(
        isinstance(parts, dict) and all(k in PARTS and isinstance(v, str) for k, v in parts.items())
        for parts in content.values()
    ):
        raise UsageError(
            f'{path} does not have the form {{"de": {{"caption": "..."}}}}. '
            f"The parts of a language are: {', '.join(PARTS)}."
        )
    return {language_option(tag, str(path)): parts for tag, parts in content.items()}


def load_wordings(languages: Iterable[str], overrides: Path | None = None) -> dict[str, Wording]:
    shipped = json.loads(SHIPPED_PROMPTS.read_bytes())
    given, wordings = _read_overrides(overrides) if overrides else {}, {}
    for language in languages:
        # A region can borrow its language's prompts. Another script, such as zh-Hant, cannot.
        has_script = any(len(part) == 4 for part in language.split("-")[1:])
        tags = [language] if has_script else [primary(language), language]
        parts: dict[str, str] = {}
        for table, tag in product((shipped, given), tags):
            parts |= table.get(tag, {})
        if missing := [part for part in PARTS if part not in parts]:
            raise UsageError(
                f"there is no prompt in `{language}`. Give --prompts a JSON file with its "
                f"{', '.join(missing)}. Those of {', '.join(shipped)} come with capvar."
            )
        wordings[language] = Wording(**parts)
    return wordings


class SubjectReader:
    """A record for each image file, and the records of every other file."""

    def __init__(self, paths: Iterable[Place]) -> None:
        self._paths = list(paths)
        self._reader: RecordReader | None = None
        self._taken: dict[str, Path] = {}

    def has_more_soon(self) -> bool:
        return self._reader is None or self._reader.has_more_soon()

    def ahead(self) -> Iterator[Record]:
        """The records, for a look before they are read, unless some come through a pipe."""
        if all(isinstance(p, Path) and (p.is_file() or p.is_dir()) for p in self._paths):
            with suppress(CapvarError):  # the run meets the same fault, and reports it
                yield from SubjectReader(self._paths)

    def _image(self, file: Path, name: str) -> Record:
        # Two folders can each have a 001.jpg, which are not one image.
        if self._taken.setdefault(name, file) != file:
            name = file_id(file)
        return Located({"image": name, "path": file.as_posix()}, str(file))

    def __iter__(self) -> Iterator[Record]:
        for path in self._paths:
            if isinstance(path, Path) and path.is_dir():
                if not (files := list(filter(is_image, files_below(path)))):
                    raise CapvarError(f"{path} holds no images. Check the folder.")
                yield from (self._image(file, file_id(file.relative_to(path))) for file in files)
            elif isinstance(path, Path) and is_image(path):
                yield self._image(path, file_id(Path(path.name)))
            else:
                self._reader = RecordReader([path])
                yield from self._reader
                self._reader = None


def _copies(draft: str, context: str) -> bool:
    """Whether a draft repeats its context. It goes by letters, since some scripts lack spaces."""
    ours, theirs = ("".join(filter(str.isalnum, text.casefold())) for text in (draft, context))
    runs = SequenceMatcher(None, ours[:LONGEST_CONTEXT], theirs, autojunk=False)
    copied = sum(run.size for run in runs.get_matching_blocks() if run.size >= SHORTEST_COPY)
    return ours == theirs or copied > COPIED_SHARE * len(ours)


def _is_own(record: Record) -> bool:
    """Whether an earlier run of `caption` wrote it, with a text or an error."""
    if fields.lookup(record, "text") is None:
        return "sample" in record and record.get(ERROR_STAGE_FIELD) in ("caption", None)
    return isinstance(record.get("made_by"), dict) and "caption" in record["made_by"]


class Job(NamedTuple):
    path: Path
    digest: str
    source: str
    language: str
    context: str | None
    sample: int


@dataclass
class CaptionStage(GenerationStage[Job]):
    languages: Sequence[str]
    samples: int
    models: Sequence[str]
    purpose: str
    prompts: Path | None
    images: Path | None
    server: EndpointSettings | None
    temperature: float | None
    max_tokens: int | None
    seed: int
    precision: str
    device: str
    name, shows_time_left = "caption", True

    def __post_init__(self) -> None:
        languages = [language_option(tag, "--lang") for tag in self.languages or ["en"]]
        self._wordings = load_wordings(languages, self.prompts)
        usual = SAMPLING_TEMPERATURE if self.samples > 1 else 0.0
        self._temperature = usual if self.temperature is None else self.temperature
        if self.samples > 1 and not self._temperature:
            raise UsageError("at --temperature 0 all samples are the same. Raise it, or use -n 1.")
        self._endpoint = self.server and Endpoint(self.server)
        self._name_models(all(primary(tag) == "en" for tag in languages))
        self._max_tokens = self.max_tokens or (ENDPOINT_TOKENS if self.server else LOCAL_TOKENS)
        per_image = len(self._models) * len(self._wordings) * self.samples
        wanted = self._endpoint.batch_size if self._endpoint else LOCAL_BATCH
        self.batch_size = per_image * max(1, wanted // per_image)
        self.device = "cpu" if self.server else self.device
        self.expected, self._seen, self._captioner = {}, set[str](), cache(self._load)
        self._loaded: set[str] = set()
        # An image's jobs come together, so each is read and decoded once.
        self._digest, self._image = lru_cache(1)(image_digest), lru_cache(LOCAL_BATCH)(load_image)
        self._data_url = lru_cache(1)(lambda path: jpeg_url(load_image(path), quality=92))

    def _name_models(self, is_english: bool) -> None:
        """Finds, for each `source`, its model and that model's name in signatures."""
        self._models = self._signed = {model: model for model in self.models}
        if self.server:
            return
        usual = defaults.ENGLISH_CAPTIONER if is_english else defaults.MULTILINGUAL_CAPTIONER
        self._models = {hub.short_name(model): model for model in self.models or [usual]}
        if len(self._models) < len(set(self.models)):
            raise UsageError("two --model folders have one name, their `source`. Rename one.")
        try:
            self._signed = {name: hub.signed_name(model) for name, model in self._models.items()}
        except ModelUnavailableError as error:
            if self.models:
                raise
            raise ModelUnavailableError(
                f"{error} It is the default captioner: name another with --model, or use a "
                "server with --endpoint URL --model NAME."
            ) from error

    def _context(self, record: Record) -> str | None:
        """For alt text: the record's caption, or else the text around the image."""
        names = ["caption", "context"]
        if record.get("kind") == "description":
            names.insert(0, "conditioned_on")
        elif fields.EXCLUDING_FLAGS.isdisjoint(fields.flags_of(record)):  # not a refusal
            names.insert(0, "text")
        texts = (text for name in names if isinstance(text := record.get(name), str))
        return next((" ".join(text.split()) for text in texts if text.strip()), None)

    def _is_new(self, record: Record, context: str | None) -> bool:
        """An image is captioned once. It gets a draft for each use that has its own context."""
        image = fields.image_of(record)
        keys = {content_key(image, context)}
        if self.purpose == "description":
            use = record.get("pair") or [record.get("article"), record.get("context")]
            keys.add(content_key(image, "use", repr(use)))
        is_new = self._seen.isdisjoint(keys)
        self._seen |= keys
        return is_new

    def expand(self, record: Record) -> Iterator[Record]:
        if fields.has_error(record) and not _is_own(record):
            yield record
            return
        is_draft = self.purpose == "description"
        if is_draft and record.get("needs_alt") is False:
            log.count("that need no alt text")
            return
        shared = fields.without_analyses(record)
        shared = {name: value for name, value in shared.items() if name not in _OF_THE_OLD_TEXT}
        if fields.lookup(record, "image") is None and record.get("path"):
            shared["image"] = record["path"]
        context, is_new = None, True
        with suppress(BadRecordError):  # `task` meets the same fault, and reports it
            if is_draft:
                shared["draft"] = True  # for a person to review
                if context := self._context(record):
                    shared["conditioned_on"] = context
            is_new = self._is_new(shared, context)
        if is_new:
            yield from self.overdue()
            subject = repr([fields.lookup(shared, "image"), context])
            for source, lang, sample in product(self._models, self._wordings, range(self.samples)):
                new = {"lang": lang, "kind": self.purpose, "source": source, "sample": sample}
                key = content_key(subject, new, self.seed)[:16]
                self.expected[key] = Located({**shared, **new, "id": key}, where(record))
        if _is_own(record) and (again := self.expected.pop(str(record.get("id")), None)):
            if fields.lookup(record, "text") is None:
                log.count("earlier errors tried again")
                yield again
            else:
                yield again if self.differences(str(record["made_by"][self.name])) else record
        elif is_new:
            yield from self.overdue()

    def retries(self, stage: str | None) -> bool:
        return False  # `expand` has made its own failed records anew

    def identity(self, record: Record) -> Hashable:
        return repr(record.get("id"))

    def task(self, record: Record) -> Job | None:
        if "text" in record:
            return None
        fields.image_of(record)
        path, context = image_file(record, self.images), record.get("conditioned_on")
        if context and len(context) > LONGEST_CONTEXT:
            raise BadRecordError(
                f"the context is over the limit of {LONGEST_CONTEXT:,} characters. Shorten it."
            )
        source, language, sample = record["source"], record["lang"], record["sample"]
        return Job(path, self._digest(path), source, language, context, sample)

    def _prompt(self, job: Job) -> Prompt:
        return self._wordings[job.language].prompt(self.purpose, job.context)

    def _seed(self, job: Job) -> int:
        """Consecutive from a hash, so that an image's samples never share one."""
        return int(content_key(self.seed, job.digest, job.language)[:7], 16) + job.sample

    def cache_key(self, task: Job) -> str:
        name = self._models[task.source]
        model = [self._endpoint.name, name] if self._endpoint else hub.model_identity(name)
        what = task.digest, model, self._prompt(task), task.language, task.sample
        how = self._temperature, self._max_tokens, self.seed
        if self._endpoint:
            return content_key(self.name, *what, how, *self._endpoint.key_parts)
        if (precision := self._captioner(name).precision) == "float32":
            return content_key(self.name, *what, how)
        return content_key(self.name, *what, how, precision)

    def _settings_for(self, model: str, dropped: Sequence[str]) -> Record:
        how = {"temperature": self._temperature, "tokens": self._max_tokens, "seed": self.seed}
        return {
            "model": model,
            "engine": "endpoint" if self._endpoint else None,
            "purpose": self.purpose,
            "prompts": content_key(self._wordings)[:8] if self.prompts else "shipped-1",
            **(self._endpoint.as_sent(dropped, **how) if self._endpoint else how),
        }

    def settings_like(self, earlier: Signature) -> Record:
        # One of this run's models, with its revision or without.
        sources = (names[0] for names in self._signed.items() if earlier.get("model") in names)
        if not (source := next(sources, None)):
            return {"model": ", ".join(self._signed.values())}
        settings = self._settings_for(self._signed[source], earlier.listed("dropped"))
        if not self._endpoint:
            precision = self._captioner(self._models[source]).precision
            # A stored signature may name none, and is then not of int8.
            if "precision" in earlier or precision == "int8":
                settings["precision"] = precision
        return settings

    def signature(self, task: Job, result: Record) -> str:
        model, dropped = self._signed[task.source], result["reply"].get("dropped", ())
        local = {"image": result.get("image_cap"), "precision": result.get("precision")}
        return signature(**self._settings_for(model, dropped), **local)

    def run(self, tasks: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
        if self._endpoint:
            yield from self._endpoint.map(self._ask, tasks)
            return
        for source in sorted({job.source for job in tasks} - self._loaded):
            _ = self._captioner(self._models[source]).model
            self._loaded.add(source)
            log.restart_progress()
        for source, model in self._models.items():
            jobs = [job for job in tasks if job.source == source]
            size = LOCAL_BATCH // self.samples * self.samples or LOCAL_BATCH  # whole prompts
            for start in range(0, len(jobs), size):
                yield from self._run_locally(model, jobs[start : start + size])

    async def _ask(self, job: Job) -> Record:
        assert self._endpoint
        prompt, url = self._prompt(job), self._data_url(job.path)
        image = {"type": "image_url", "image_url": {"url": url}}
        messages = [
            {"role": "system", "content": prompt.system},
            {"role": "user", "content": [image, {"type": "text", "text": prompt.request}]},
        ]
        options = {"temperature": self._temperature, "max_tokens": self._max_tokens}
        ask = self._endpoint.complete if self.max_tokens else self._endpoint.complete_whole
        return {"reply": await ask(job.source, messages, {"seed": self._seed(job), **options})}

    def is_stale(self, result: Record) -> bool:
        return bool(self.server) and not self.max_tokens and needs_room(result["reply"])

    def _load(self, model: str) -> "LocalCaptioner":
        from capvar_cli.generation.local_captioner import LocalCaptioner

        captioner = LocalCaptioner(model, list(self._wordings), self.device, self.precision)
        if not captioner.takes_prompts and self.purpose == "description":
            raise UsageError(f"{model} takes no prompt, so it cannot be asked for a description.")
        return captioner

    def _run_locally(self, model: str, jobs: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
        from capvar_cli.generation.local_captioner import Request

        asked = {}
        for job in jobs:
            try:
                image = self._image(job.path)
                asked[job] = Request(image, self._prompt(job), self._seed(job), job.language)
            except BadRecordError as error:
                yield job, error
        if asked:
            captioner = self._captioner(model)
            replies = captioner.caption(list(asked.values()), self._temperature, self._max_tokens)
            how = {"image_cap": captioner.image_cap, "precision": captioner.precision}
            for job, reply in zip(asked, replies, strict=True):
                yield job, {"reply": reply, **how}

    def fields(self, task: Job, result: Record) -> Record:
        text, flags, language = faults.check(result["reply"], task.language)
        if task.context and _copies(text, task.context):
            flags.append("copied-context")
        for flag in flags:
            log.count(f"{flag} in {task.language}")
        detected = {"detected_lang": language} if language else {}
        return {"text": text, **detected, "flags": flags}
