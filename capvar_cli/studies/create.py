"""`study create`: from records to a study's folder."""

import random
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs

from capvar_cli import defaults
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models.images import image_file, load_image
from capvar_cli.records import fields, log
from capvar_cli.records.files import atomic_folder
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.kinds import require_kind
from capvar_cli.records.record import Record, where
from capvar_cli.studies.assignment import assign
from capvar_cli.studies.blinding import as_shown, check_shared_texts, even_out
from capvar_cli.studies.designs import CHECK, CONDITIONS
from capvar_cli.studies.folder import IMAGES, Study
from capvar_cli.studies.store import Store
from capvar_cli.studies.texts import OPTIONAL, load_texts
from capvar_cli.text.languages import language_option, primary
from capvar_cli.text.words import words_of

SHOWN_PIXELS = 1000
STRANGERS_TRIED = 20


@dataclass(frozen=True)
class StudySettings:
    design: str
    languages: Sequence[str] = ()
    images: Path | None = None
    texts: Path | None = None
    trials: int = defaults.TRIALS
    completion_code: str | None = None
    return_url: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.return_url and not re.match(r"https?://", self.return_url):
            raise UsageError("--return-url takes an http or https address.")
        if self.design == "purpose" and (len(self.languages) > 1 or self.trials < len(CONDITIONS)):
            raise UsageError(f"purpose takes one --lang, and {len(CONDITIONS)} --trials or more.")


def _source(record: Record) -> str:
    return fields.identifier(record, "source") if record.get("source") else "human"


def _to_caption(record: Record, language: str) -> Record | None:
    return {"stratum": "images", "shown": {"image": fields.image_of(record)}}


def _to_rate(record: Record, language: str) -> Record | None:
    if primary(language := fields.language_of(record)) == "en":
        return None
    shown = {"image": fields.image_of(record)} if fields.lookup(record, "image") is not None else {}
    shown |= {"text": fields.text_of(record), "text_en": fields.english_text(record)}
    return {
        "stratum": _source(record),
        "lang": language,
        "shown": shown | {"source": _source(record)},
    }


def _to_judge(record: Record, language: str) -> Record | None:
    if record.get("kind") not in ("description", "caption"):
        raise BadRecordError("`kind` is neither description nor caption. Set it.")
    is_generated = _source(record) != "human" or {"caption", "describe"} & {
        *fields.made_by_of(record)
    }
    condition = f"{'generated' if is_generated else 'original'}-{record['kind']}"
    text = as_shown(fields.english_text(record) if language == "en" else fields.text_of(record))
    if not text:
        raise BadRecordError("the text is empty. Remove the record.")
    shown = {"image": fields.image_of(record), "text": text, "source": _source(record)}
    return {"stratum": condition, "shown": shown | {"condition": condition}}


_ITEMS: dict[str, Callable[[Record, str], Record | None]] = {
    "captioning": _to_caption,
    "translation": _to_rate,
    "purpose": _to_judge,
}


def _checks(items: Sequence[Record], rng: random.Random) -> Iterator[Record]:
    """Each image with a description of another, whose words are unlike those of its own texts."""
    own_words: dict[tuple[str, str], set[str]] = {}
    for item in items:
        words = own_words.setdefault((item["file"], item["shown"]["image"]), set())
        words.update(word for word in words_of(item["shown"]["text"]) if len(word) > 3)
    descriptions = [item for item in items if item["stratum"] == CONDITIONS[0]]
    for (file, image), words in own_words.items():
        tried = rng.sample(descriptions, min(STRANGERS_TRIED, len(descriptions)))
        if texts := [item["shown"]["text"] for item in tried if item["file"] != file]:
            text = min(
                texts,
                key=lambda candidate: (
                    len(words.intersection(words_of(candidate))),
                    -len(candidate),
                ),
            )
            shown = {"image": image, "text": text, "source": "human", "condition": CHECK}
            yield {"stratum": CHECK, "file": file, "shown": shown}


def _read_items(
    records: Iterable[Record], settings: StudySettings, language: str, folder: Path
) -> Iterator[Record]:
    """Images are saved anew under numbers, so that neither name nor metadata tells anything."""
    files: dict[str, str] = {}
    seen: set[str] = set()
    for record in log.progress(records):
        if has_failed(record):
            continue
        require_kind(record, "text")
        try:
            item = _ITEMS[settings.design](record, language)
            if item and settings.design != "translation":
                if (image := item["shown"]["image"]) not in files:
                    picture = load_image(image_file(record, settings.images))
                    picture.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
                    (folder / IMAGES).mkdir(exist_ok=True)
                    files[image] = f"{len(files)}.jpg"
                    picture.save(folder / IMAGES / files[image], quality=90)
                item["file"] = files[image]
        except BadRecordError as error:
            log.bad_line(f"{where(record)}: {error}")
            continue
        if item and repr(item) not in seen:
            seen.add(repr(item))
            yield item


def _completion_code(settings: StudySettings) -> str:
    """Prolific's return address holds its code, and people may type the one on the page instead."""
    query = (settings.return_url or "").partition("?")[2].partition("#")[0]
    in_address = parse_qs(query).get("cc", [None])[0]
    code = settings.completion_code or in_address or secrets.token_hex(4).upper()
    if in_address not in (None, code):
        log.warn(f"--return-url has the code {in_address}, and the last page shows {code}.")
    return code


def create_study(records: Iterable[Record], out: Path, settings: StudySettings) -> Record:
    """Returns what the researcher has to know of it."""
    if out.exists() and any(out.iterdir()):
        raise UsageError(f"--out {out} is not empty, and may hold answers. Choose another folder.")
    asked = [language_option(tag, "--lang") for tag in settings.languages]
    design, languages = settings.design, asked or ["en"]
    texts = {language: load_texts(design, language, settings.texts) for language in languages}
    for language, wording in texts.items():
        if design == "captioning" and (lacking := [n for n in OPTIONAL if n not in wording]):
            log.warn(f"`{language}` has no text for {', '.join(lacking)}: those are English.")
    code = _completion_code(settings)
    with atomic_folder(out.resolve()) as folder:
        items = list(_read_items(records, settings, languages[0], folder))
        if design == "translation":
            items = [item for item in items if not asked or item["lang"] in asked]
            languages = asked or sorted({item["lang"] for item in items})
            texts = {
                language: load_texts(design, language, settings.texts) for language in languages
            }
        if not items:
            needed = "translations; run `capvar translate`" if design == "translation" else "images"
            raise CapvarError(f"there is nothing to show. The study needs records with {needed}.")
        if design == "purpose":
            even_out(items)
            check_shared_texts(items)
            items += list(_checks(items, random.Random(settings.seed)))
        study = Study(
            design, settings.trials, settings.seed, code, settings.return_url, texts, items
        )
        for language in languages:
            trials = len(assign(study, language, {}, 0))
        study.save(folder)
        Store(folder).create()
    log.count("items", len(items))
    about = {"study": str(out), "design": design, "languages": languages, "items": len(items)}
    return {**about, "trials": trials, "completion_code": code}
