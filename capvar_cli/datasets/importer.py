"""`import`: read each input in its format, and give every record the same standard fields."""

import os
import re
import shutil
import tempfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from capvar_cli import limits
from capvar_cli.datasets.formats import FORMATS, MARKUP, ImportSettings, Input, shards
from capvar_cli.datasets.training_set import exported_layout
from capvar_cli.datasets.values import Embedded, UnstatedLanguage
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.fields import has_error, stated_language, text_id
from capvar_cli.records.files import uncompressed
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sources import Place, name_of, opened
from capvar_cli.records.spool import disk_map

# The standard fields come first, in this order.
_UNSET: Record = dict.fromkeys("image path lang kind text text_en source split".split())
_SUFFIXES = set(".json .jsonl .jsonlines .ndjson .csv .tsv .txt .token .xlsx .parquet".split())
# Notes, and what COCO's and Flickr8k's downloads hold beside their captions.
_NO_CAPTIONS = re.compile(
    r"(?i:readme|licen[cs]e|notice).*|(?:instances|person_keypoints)_\w+\.json"
    r"|(?:CrowdFlower|Expert)Annotations\.txt|Flickr_8k\.\w+Images\.txt|Flickr8k\.lemma\.token\.txt"
)
_OF_A_DOCUMENT = re.compile(r"xl/|\[Content_Types]\.xml$|mimetype$")
_NUMBERING = re.compile(r"(?:.*[ _-])?(?:id|n|no|nr|num|number|idx|index)", re.IGNORECASE)


def _labels(names: Sequence[str]) -> list[str | None]:
    """Each file's name without its suffixes, and with as many folders as tell it from the rest."""
    if len(set(names)) < 2:
        return [None] * len(names)
    paths = [uncompressed(Path(os.path.abspath(name))) for name in names]  # noqa: PTH100
    parts = [(*path.parts[1:-1], path.name if path.is_dir() else path.stem) for path in paths]
    tails = Counter(own[-depth:] for own in set(parts) for depth in range(1, len(own) + 1))
    namesakes = Counter(own for own, _ in set(zip(parts, paths, strict=True)))

    def label(own: tuple[str, ...], path: Path) -> str:
        depth = 1
        while depth < len(own) and tails[own[-depth:]] > 1:
            depth += 1
        return "/".join(own[-depth:]) + (path.suffix if namesakes[own] > 1 else "")

    return list(map(label, parts, paths))


def _holds_captions(name: PurePosixPath) -> bool:
    is_data = not _SUFFIXES.isdisjoint(map(str.lower, name.suffixes))
    return is_data and not shards.is_hidden(name) and not _NO_CAPTIONS.fullmatch(name.name)


def _is_zip_of_files(given: Input) -> bool:
    """A workbook is a zip too, and one of images with their texts is read as a whole."""
    suffix = given.path.suffix.lower()
    names = shards.zipped_names(given.path)
    if given.settings.format == "xlsx" or suffix == ".xlsx" or given.path.is_dir():
        return False
    if any(_OF_A_DOCUMENT.match(str(name)) for name in names):
        return False
    return bool(names or suffix == ".zip") and not shards.has_sidecars(given.path)


def _unpacked(given: Input, copy: Path) -> Iterator[Input]:
    """Each caption file in a zip, at `copy`, since its own name can lead anywhere."""
    with zipfile.ZipFile(given.path) as archive:
        members = [m for m in archive.infolist() if _holds_captions(PurePosixPath(m.filename))]
        if not members:
            raise CapvarError(f"{given.name} holds no caption file. Name its unpacked folder.")
        if sum(member.file_size for member in members) > limits.ZIP_BYTES:
            raise CapvarError(
                f"{given.name} unpacks to over {limits.ZIP_BYTES >> 30} GB, which is the limit. "
                "Unpack it, and name its files."
            )
        labels = _labels([f"/{member.filename}" for member in members])
        for member, label in zip(members, labels, strict=True):
            with archive.open(member) as packed, copy.open("wb") as file:
                shutil.copyfileobj(packed, file)
            joined = "/".join(filter(None, [given.label, label])) or None
            yield replace(given, path=copy, name=f"{given.name}/{member.filename}", label=joined)


def _files(place: Place, given: Input) -> Iterator[Input]:
    """Recognising a format reads the start twice, so a pipe's content is kept at `given.path`."""
    member = given.path.with_name("member")
    if isinstance(place, Path) and str(place) != "-" and (place.is_file() or place.is_dir()):
        given = given.part(place)
    else:
        if (source := opened(place)).is_terminal():
            log.say("waiting for input on stdin (Ctrl-D ends). To read a file, name it.")
        with given.path.open("wb") as file:
            file.writelines(source.raw_chunks())
    try:
        yield from _unpacked(given, member) if _is_zip_of_files(given) else [given]
    except shards.ZIP_ERRORS as error:
        raise CapvarError(
            f"{given.name} cannot be unpacked ({error}). Download it again, or unpack it yourself."
        ) from error


def _finished(record: Record, given: Input, label: str | None) -> Record:
    settings = given.settings
    done = Located(_UNSET, where(record))
    done.update(record)
    stated = stated_language(record) if "lang" in record else None
    if stated and settings.lang and stated != settings.lang:
        log.warn(f"{given.name} states languages of its own; --lang fills only the gaps.")
    done["lang"] = stated or settings.lang
    done["source"] = settings.source or done["source"]
    if isinstance(text := done["text"], str):
        done["lang"] = done["lang"] or given.language.of(text)
        done["text"] = text.strip()
        done["source"] = done["source"] or label
    kind = done["kind"] or settings.kind
    done["kind"] = kind.lower() if isinstance(kind, str) else kind
    for name in [name for name, value in done.items() if value is None]:
        del done[name]
    return done


def _read(given: Input, name: str) -> Generator[Record, None, int]:
    form, count = FORMATS[name], 0
    if given.settings.mappings and not form.takes_mappings:
        raise UsageError(f"{given.name} is read as {name}, which takes no --map. Try --from.")
    if given.path.is_dir() and exported_layout(given.path) != name and not form.takes_folders:
        raise UsageError(f"{given.name} is a folder, and --from {name} reads files. Name them.")
    usual = "en" if form.is_usually_english else None
    given = replace(given, language=UnstatedLanguage(given.name, usual))
    label = None if shards.is_shard(Path(given.name)) else given.label
    for record in form.read(given):
        count += 1
        is_final = type(record) is dict and form.finishes_plain_dicts
        try:
            yield record if is_final or has_error(record) else _finished(record, given, label)
        except BadRecordError as error:
            yield from log.failed(record, error)
    log.count(f"records from {name}", count)
    return count


def _has_rows(given: Input) -> bool:
    """Plain JSON rows can have a key that is some dataset's sign."""
    with suppress(CapvarError), log.muted():
        first = next(iter(FORMATS["json"].read(given)), None)
        return bool(first and not has_error(first))
    return False


def _import_one(given: Input) -> Iterator[Record]:
    format = given.settings.format or next(given.candidate_formats(), None)
    if not format and MARKUP.match(given.text):
        raise CapvarError(f"{given.name} is HTML or XML, which `import` does not read. Export CSV.")
    if not format:
        raise CapvarError(
            f"{given.name} looks like a table, but no header was recognised. Name its columns, as "
            "in --no-header --map image=1 --map text=2, or use --from text for one caption a line."
        )
    if (yield from _read(given, format)):
        return
    if given.settings.format and given.path.stat().st_size > 1024:
        raise CapvarError(f"{given.name} has no records in the layout of {format}. Check --from.")
    if not given.settings.format and FORMATS[format].json_keys and _has_rows(given):
        yield from _read(given, "json")
    else:
        log.warn(f"{given.name}, read as {format}, has no records.")


def import_files(
    places: Sequence[Place], settings: ImportSettings, extract_images: Path | None
) -> Iterator[Record]:
    names = list(map(name_of, places))
    # Windows cannot delete a file that a reader which failed still has open.
    with disk_map() as digests, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        embedded = Embedded(extract_images, digests)
        for place, name, label in zip(places, names, _labels(names), strict=True):
            copy = Path(scratch, "input")
            language = UnstatedLanguage(name)
            for given in _files(place, Input(copy, name, settings, label, embedded, language)):
                yield from log.progress(_import_one(given))
    if extract_images and not embedded.has_seen_images:
        log.warn("--extract-images: the input holds no images.")


def _originals_of(texts: list[Record], originals: list[Record]) -> list[Record | None]:
    """By a shared column such as `caption_id`, or else by their order, or else the only one."""
    for name in filter(_NUMBERING.fullmatch, texts[0]):
        numbered = {str(original[name]): original for original in originals if name in original}
        found = [numbered.get(str(text.get(name))) for text in texts]
        if len(numbered) == len(originals) and any(found):
            return found
    if len(originals) == len(texts):
        return [*originals]
    return [originals[0] if len(originals) == 1 else None for _ in texts]


def linked(records: Iterable[Record], language: str) -> Iterator[Record]:
    """`--translated-from`: ties each translation to its original, by `id` and `derived_from`.

    That is in its row if the row has several languages, and else among its image's texts.
    """
    records = list(records)
    texts = [record for record in records if "text" in record and not has_error(record)]
    if not any(text.get("lang") == language for text in texts):
        raise CapvarError(
            f"--translated-from: no text has the `lang` {language}. Import the originals in the "
            "same run, with a column for each language or one called `lang`."
        )
    cells = {(where(text), text.get("lang")) for text in texts}
    is_wide = len(cells) > len(dict(cells))
    originals = defaultdict(list)
    translations = defaultdict(list)
    for text in texts:
        if "id" in text:  # which a text can share with its translations
            text["row_id"] = text.pop("id")
        text["id"] = text_id(text)
        scope = text.get("image"), where(text) if is_wide else None
        if text.get("lang") == language:
            originals[scope].append(text)
        else:
            translations[scope, text.get("lang"), str(text.get("source"))].append(text)
    for (scope, _, _), group in translations.items():
        found = _originals_of(group, originals[scope])
        for text, original in zip(group, found, strict=True):
            text["derived_from"] = original["id"] if original and original["text"] else None
    for record in records:
        if record.get("derived_from", "") is None and record["text"]:
            remedy = "Give each its original, in one order or with a shared `caption_id`."
            error = BadRecordError(f"no `{language}` text is plainly this one's original. {remedy}")
            yield from log.failed(record, error)
        elif record.get("text") != "":  # an empty cell only kept the others' places
            yield record
