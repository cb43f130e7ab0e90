"""`study create`: from records to a study's folder."""

import random
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import TypedDict
from urllib.parse import parse_qs

from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models.images import image_file, load_image
from capvar_cli.records import fields, log
from capvar_cli.records.files import atomic_folder
from capvar_cli.records.kinds import require_kind
from capvar_cli.records.record import Record, where
from capvar_cli.studies.designs import CHECK, CONDITIONS, load_texts
from capvar_cli.studies.folder import IMAGES, Item, Store, Study, assign
from capvar_cli.text.english import is_foreign
from capvar_cli.text.languages import language_option, primary
from capvar_cli.text.treebank import untokenised
from capvar_cli.text.words import words_of

SHOWN_PIXELS = 1000
STRANGERS_TRIED = 20
# A habit gives the writer away where its share differs by this much between two conditions.
TELLING_GAP = 0.25
# Models seldom write the curly ones, and some people do.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""')
_SENTENCE_END = re.compile("""[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]["')]*$""")


class StudyInfo(TypedDict):
    study: str
    design: str
    languages: list[str]
    items: int
    trials: int
    completion_code: str


def _item(record: Record, design: str, language: str) -> Item | None:
    """`language` is that of a `purpose` study."""
    if design == "captioning":
        return {"stratum": "images", "shown": {"image": fields.image_of(record)}}
    source = fields.identifier(record, "source") if record.get("source") else "human"
    if design == "translation":
        if primary(language := fields.language_of(record)) == "en":
            return None
        shown = {} if fields.lookup(record, "image") is None else {"image": fields.image_of(record)}
        shown |= {"text": fields.text_of(record), "text_en": fields.written_english(record)}
        return {"stratum": source, "lang": language, "shown": shown | {"source": source}}
    if record.get("kind") not in ("description", "caption"):
        raise BadRecordError("`kind` is neither description nor caption. Set it.")
    is_generated = source != "human" or {"caption", "describe"} & set(fields.made_by_of(record))
    condition = f"{'generated' if is_generated else 'original'}-{record['kind']}"
    if language != "en" and primary(fields.stated_language(record) or language) != language:
        raise BadRecordError(f"the text is not in `{language}`. Leave it out, or change --lang.")
    is_unlabelled = not fields.stated_language(record) and not fields.is_translated(record)
    if language == "en" and is_unlabelled and is_foreign(fields.text_of(record)):
        log.count("left out as not English")  # as a caption that is a work's French title
        return None
    text = fields.written_english(record) if language == "en" else fields.text_of(record)
    if not (text := untokenised(text).translate(_STRAIGHT)):
        raise BadRecordError("the text is empty. Remove the record.")
    shown = {"image": fields.image_of(record), "text": text, "source": source}
    return {"stratum": condition, "shown": shown | {"condition": condition}}


def _read_items(
    records: Iterable[Record], design: str, language: str, images: Path | None, folder: Path
) -> list[Item]:
    """Images are saved anew under numbers, so that neither name nor metadata tells anything."""
    files: dict[str, str] = {}
    items: dict[str, Item] = {}  # each once
    for record in log.progress(records):
        require_kind(record, "text")
        try:
            if not (item := _item(record, design, language)):
                continue
            if design != "translation":
                if (image := item["shown"]["image"]) not in files:
                    picture = load_image(image_file(record, images))
                    picture.thumbnail((SHOWN_PIXELS, SHOWN_PIXELS))
                    (folder / IMAGES).mkdir(exist_ok=True)
                    files[image] = f"{len(files)}.jpg"
                    picture.save(folder / IMAGES / files[image], quality=90)
                item["file"] = files[image]
            items[repr(item)] = item
        except BadRecordError as error:
            log.bad_line(f"{where(record)}: {error}")
    return list(items.values())


def _shares(items: Sequence[Item], applies: Callable[[str], bool]) -> Iterator[list[float]]:
    """For each kind that has both: the share among people's texts, and among the model's."""
    for conditions in (CONDITIONS[::2], CONDITIONS[1::2]):
        sides = [[i["shown"]["text"] for i in items if i["stratum"] == c] for c in conditions]
        if all(sides):
            yield [fmean(map(applies, texts)) for texts in sides]


def _starts_small(text: str) -> bool:
    return text[0].islower() and text.split()[0].islower()  # not iPhone


def _with_stop(text: str) -> str:
    return text + ("\u3002" if "\u3040" <= text[-1] <= "\u9fff" else ".")


def _even_out(items: Sequence[Item]) -> None:
    """Changes all conditions alike, and only in what would tell a model's texts from people's."""
    for name, applies, mended in (
        ("a capital at the start", _starts_small, lambda text: text[0].upper() + text[1:]),
        ("a full stop at the end", lambda text: not _SENTENCE_END.search(text), _with_stop),
    ):
        if any(abs(people - model) > TELLING_GAP for people, model in _shares(items, applies)):
            log.say(f"all texts get {name}, which would tell the model's from people's")
            for shown in (item["shown"] for item in items if applies(item["shown"]["text"])):
                shown["text"] = mended(shown["text"])
    with_names = _shares(items, lambda text: text[1:] != text[1:].lower())
    if any(people > TELLING_GAP and not model for people, model in with_names):
        log.warn("the model writes no name with a capital, and people do. Raters may notice.")


def _check_shared_texts(items: Sequence[Item]) -> None:
    """A model may copy a person. One writer's texts in both kinds are a slip in importing."""
    texts = defaultdict[tuple[str, str], set[tuple[str, str]]](set)
    for shown in (item["shown"] for item in items):
        texts[shown["condition"], shown["source"]].add((shown["image"], shown["text"].casefold()))
    for first, second in combinations(sorted(texts), 2):
        if first[0] == second[0] or not (both := texts[first] & texts[second]):
            continue
        fewest = min(len(texts[first]), len(texts[second]))
        found = f"{len(both):,} of {fewest:,} texts are in both {first[0]} and {second[0]}"
        found += f" of their image, as for {min(both)[0]}"
        if first[1] == second[1] and len(both) > fewest / 2:
            remedy = "Give each text its one `kind`: `import --kind` changes none that is set."
            raise CapvarError(f"{found}. {remedy}")
        log.warn(f"{found}. Raters cannot tell those conditions apart there.")


def _attention_checks(items: Sequence[Item], rng: random.Random) -> Iterator[Item]:
    """Each image with a description of another, whose words are unlike those of its own texts."""
    own_words = defaultdict[tuple[str, str], set[str]](set)
    for item in items:
        words = {word for word in words_of(item["shown"]["text"]) if len(word) > 3}
        own_words[item["file"], item["shown"]["image"]] |= words
    descriptions = [item for item in items if item["stratum"] == CONDITIONS[0]]
    for (file, image), words in own_words.items():
        tried = rng.sample(descriptions, min(STRANGERS_TRIED, len(descriptions)))
        if texts := [item["shown"]["text"] for item in tried if item["file"] != file]:
            text = min(texts, key=lambda one: (len(words.intersection(words_of(one))), -len(one)))
            shown = {"image": image, "text": text, "source": "human", "condition": CHECK}
            yield {"stratum": CHECK, "file": file, "shown": shown}


def completion_code_of(given: str | None, return_url: str | None) -> str:
    """Prolific's return address holds its code, and people may type the one on the page instead."""
    if return_url and not re.match(r"https?://", return_url):
        raise UsageError("--return-url takes an http or https address.")
    query = (return_url or "").partition("?")[2].partition("#")[0]
    in_address = parse_qs(query).get("cc", [None])[0]
    if given and in_address not in (None, given):
        raise UsageError(f"--return-url has the code {in_address}. Leave out --completion-code.")
    return given or in_address or secrets.token_hex(4).upper()


def create_study(
    study: Study,
    records: Iterable[Record],
    out: Path,
    images: Path | None,
    tags: Sequence[str],
    texts: Path | None,
) -> StudyInfo:
    """Gives the study its texts and its items, and saves it."""
    if out.exists() and any(out.iterdir()):
        raise UsageError(f"--out {out} is not empty, and may hold answers. Choose another folder.")
    design, asked = study.design, [language_option(tag, "--lang") for tag in tags]
    if design == "purpose" and (len(asked) > 1 or study.trials < len(CONDITIONS)):
        raise UsageError(f"purpose takes one --lang, and {len(CONDITIONS)} --trials or more.")
    languages = asked or ["en"]
    if asked or design != "translation":
        study.texts = {tag: load_texts(design, tag, texts) for tag in languages}
    with atomic_folder(out.resolve()) as folder:
        study.items = _read_items(records, design, primary(languages[0]), images, folder)
        if design == "translation":
            study.items = [item for item in study.items if not asked or item["lang"] in asked]
            languages = asked or sorted({item["lang"] for item in study.items})
            study.texts = {tag: load_texts(design, tag, texts) for tag in languages}
        if not study.items:
            needed = "translations; run `capvar translate`" if design == "translation" else "images"
            raise CapvarError(f"there is nothing to show. The study needs records with {needed}.")
        if design == "purpose":
            _even_out(study.items)
            _check_shared_texts(study.items)
            study.items += list(_attention_checks(study.items, random.Random(study.seed)))
        for language in languages:  # refuses one whose items are too few
            trials = len(assign(study, language, Counter(), 0))
        study.save(folder)
    Store(out)  # refuses an -o that names one of the new files
    log.count("items", len(study.items))
    return {
        "study": str(out),
        "design": design,
        "languages": languages,
        "items": len(study.items),
        "trials": trials,
        "completion_code": study.completion_code,
    }
