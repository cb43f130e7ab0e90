"""Decide what each column of a table means, and make records of its rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from capvar_cli.datasets.formats import FORMATS, RowReader
from capvar_cli.datasets.request import ImportSettings, Input
from capvar_cli.datasets.values import converted, id_in, plain, split_name
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import column_name
from capvar_cli.text.languages import normalise_language, primary

SAMPLE_ROWS = 200

# For each field, the column names that mean it. An earlier rank wins; a tie is ambiguous.
SYNONYMS = {
    "path": [
        "path",
        "file_name filename file image_path img_path image_file img_file filepath file_path",
    ],
    "image": [
        "image",
        "image_id imageid img_id image_key",
        "image_name img photo photo_id picture",
    ],
    "lang": ["lang", "language", "locale"],
    "text_en": ["text_en", "caption_en"],
}
CAPTION_WORDS = "caption|captions|sentence|sentences|comment"
DESCRIPTION_WORDS = "description|descriptions|alt|alt_text|alttext"
_TEXT_COLUMN = re.compile(rf"(?:(text)|({CAPTION_WORDS})|({DESCRIPTION_WORDS}))(?:_?\d+)?")
_AROUND_LANGUAGE = re.compile(
    rf"^(?:text|{CAPTION_WORDS}|{DESCRIPTION_WORDS})_|_(?:text|{CAPTION_WORDS}|{DESCRIPTION_WORDS})\b|_?\d+$|[()]"
)
_OF_LAYOUTS = frozenset({"prediction", "caption_str", "image/key", "example_id", "iiw", "iiw_p5b"})
_SYNSET = re.compile(r"\S+\.n\.\d\d")


@dataclass(frozen=True)
class TextColumn:
    name: str
    language: str | None = None
    kind: str | None = None


def column_language(name: str) -> str | None:
    """Of `de`, `German`, `caption_de` or `de_2`. Rare languages' codes are too often words."""
    rest = _AROUND_LANGUAGE.sub("", name).strip("_")
    if not re.fullmatch(r"[^\W\d_]{2,20}(?:_[^\W\d_]{2,10})?", rest):
        return None
    try:
        is_tag = len(rest.partition("_")[0]) <= 3
        tag = normalise_language(rest if is_tag else rest.replace("_", " "))
    except BadRecordError:
        return None
    return tag if len(primary(tag)) == 2 or tag in ("fil", "quz") else None


def is_known(name: str, settings: ImportSettings) -> bool:
    return (
        name in _OF_LAYOUTS
        or any(name == mapping.column for mapping in settings.mappings)
        or any(name in rank.split() for ranks in SYNONYMS.values() for rank in ranks)
        or bool(_TEXT_COLUMN.fullmatch(name) or _SYNSET.fullmatch(name))
        or (len(name) == 2 and bool(column_language(name)))
    )


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _reads_as_text(values: Iterable[Any]) -> bool:
    """Tells a column of Indonesian from one of ids: both can be called `id`."""
    texts = [str(value) for value in values if not _is_blank(value)]
    wordy = sum(
        (any(map(str.isalpha, t)) and not re.search(r"[\d_./]\w", t)) or " " in t for t in texts
    )
    return 2 * wordy >= len(texts)


class Layout:
    def __init__(self, sample: Sequence[Record], given: Input) -> None:
        self._given, self._sample = given, sample
        self._columns = {column_name(key): key for row in sample for key in row}
        self._listing = ", ".join(list(self._columns.values())[:40])
        self._free = dict(self._columns)
        self.fields: dict[str, str] = {}
        self.texts: list[TextColumn] = []
        self.categories: list[str] = []
        self._apply_mappings()
        for field in ("path", "image", "lang"):
            self._find(field)
        if given.settings.format == "categories" or (not self.texts and self._has_categories()):
            self.categories = list(self._free.values())
        elif not self.texts:
            self._find_texts()
        if "lang" in self.fields or given.settings.lang:
            self._find("text_en")
        self._settle_image()
        self._used = {*self.fields.values(), *(text.name for text in self.texts), *self.categories}
        self._lists_downloads = {"url", "key", "status"} <= self._columns.keys()

    def _refuse(self, cause: str, remedy: str) -> CapvarError:
        return CapvarError(
            f"{self._given.name}: {cause} (the columns are: {self._listing}). {remedy}"
        )

    def _apply_mappings(self) -> None:
        for mapping in self._given.settings.mappings:
            if mapping.column not in self._columns:
                raise self._refuse(f"there is no column `{mapping.column}`", "Correct --map.")
            column = self._columns[mapping.column]
            self._free.pop(mapping.column, None)
            if mapping.field in ("text", "caption", "description"):
                kind = None if mapping.field == "text" else mapping.field
                self.texts.append(TextColumn(column, mapping.language, kind))
            else:
                self.fields[mapping.field] = column

    def _find(self, field: str) -> None:
        for rank in SYNONYMS[field] if field not in self.fields else ():
            found = [name for name in rank.split() if name in self._free]
            if len(found) > 1:
                cause = f"`{found[0]}` and `{found[1]}` could both be the {field}"
                raise self._refuse(cause, f"Choose with --map {field}={found[0]}.")
            if found:
                self.fields[field] = self._free.pop(found[0])
                return

    def _values(self, column: str) -> Iterator[Any]:
        return (row.get(column) for row in self._sample)

    def _has_categories(self) -> bool:
        return 2 * sum(bool(_SYNSET.fullmatch(name)) for name in self._free) > len(self._free)

    def _find_texts(self) -> None:
        matches = [m for name in self._free if (m := _TEXT_COLUMN.fullmatch(name))]
        texts, captions, descriptions = ([m[0] for m in matches if m[group]] for group in (1, 2, 3))
        if not texts and len({name.rstrip("_0123456789") for name in captions}) > 1:
            cause = f"`{captions[0]}` and `{captions[-1]}` could both be the text"
            raise self._refuse(cause, f"Choose with --map text={captions[0]}.")
        languages = {
            name: tag
            for name, column in self._free.items()
            if not _TEXT_COLUMN.fullmatch(name)
            and (tag := column_language(name))
            and _reads_as_text(self._values(column))
        }
        if texts or captions or descriptions:
            is_paired = not texts and captions and descriptions
            for name in texts or captions + descriptions:
                kind = ("caption" if name in captions else "description") if is_paired else None
                self.texts.append(TextColumn(self._free.pop(name), kind=kind))
            if others := [name for name in languages if name not in SYNONYMS["text_en"]]:
                log.warn(
                    f"{self._given.name}: `{others[0]}` is kept as a field. If it holds more "
                    f"texts, name all text columns, as in "
                    f"--map text:{languages[others[0]]}={others[0]}."
                )
        elif languages:
            has_kinds = all(
                any(re.search(words, n) for n in languages)
                for words in (CAPTION_WORDS, DESCRIPTION_WORDS)
            )
            for name, tag in languages.items():
                kind = "description" if re.search(DESCRIPTION_WORDS, name) else "caption"
                self.texts.append(
                    TextColumn(self._free.pop(name), tag, kind if has_kinds else None)
                )
        else:
            raise self._refuse(
                "no column is plainly the text",
                "Name it with --map text=COLUMN; add --no-header if the first row is data.",
            )

    def _settle_image(self) -> None:
        if "image" in self.fields:
            return
        # Where a row has several texts, its `id` can only be the image's.
        is_an_image = len(self.texts) != 1 or any(
            isinstance(value, list) for value in self._values(self.texts[0].name)
        )
        addresses = [self._free[name] for name in ("image_url", "url") if name in self._free]
        if "path" in self.fields:
            self.fields["image"] = self.fields["path"]
        elif is_an_image and "id" in self._free:
            self.fields["image"] = self._free.pop("id")
        elif addresses and "key" in self._free:  # img2dataset's name for the image's file
            self.fields["image"] = self._free.pop("key")
        elif addresses and not any(map(_is_blank, self._values(addresses[0]))):
            self.fields["image"] = self.fields[column_name(addresses[0])] = addresses[0]
        elif is_an_image:
            raise self._refuse("no column is plainly the image", "Name it with --map image=COLUMN.")
        else:
            log.warn(
                f"{self._given.name}: no column is plainly the image (the columns are: "
                f"{self._listing}). To group by image, name it with --map image=COLUMN."
            )

    def records(self, row: Record) -> Iterator[Record]:
        if self._lists_downloads and str(row.get("status")).startswith("failed_to_"):
            log.count("rows left out, whose download failed")
            return
        shared = {
            key: plain(value)
            for key, value in row.items()
            if key not in self._used and not _is_blank(value)
        }
        for field, column in self.fields.items():
            value = row.get(column)
            if isinstance(value, dict) and "path" in value:  # a Hugging Face image column
                row = {**row, column: value["path"]}
            if field == "image" or (field in ("id", "pair") and not _is_blank(value)):
                shared[field] = id_in(row, column)
            elif not _is_blank(value):
                shared[field] = plain(row[column])
        if "split" in shared:
            shared["split"] = split_name(shared["split"])
        if self.categories:
            yield {**shared, "objects": [name for name in self.categories if _is_ticked(row, name)]}
            return
        texts = list(self._texts_in(row))
        if len(texts) > 1 and "id" in shared:  # `id` is one text's own
            shared["row_id"] = shared.pop("id")
        for origin, text in texts:
            text_fields = {"text": text, "lang": origin.language, "kind": origin.kind}
            yield shared | {
                field: value for field, value in text_fields.items() if value is not None
            }

    def _texts_in(self, row: Record) -> Iterator[tuple[TextColumn, str]]:
        for column in self.texts:
            if len(self.texts) == 1 and column.name not in row:
                string_field(row, column.name)
            value = row.get(column.name)
            for text in value if isinstance(value, list) else [value]:
                if _is_blank(text):
                    log.count("empty cells")
                if not _is_blank(text) or len(self.texts) == 1:
                    yield (
                        column,
                        string_field({column.name: "" if text is None else text}, column.name),
                    )


def _is_ticked(row: Record, name: str) -> bool:
    mark = str(row.get(name) or "").strip().lower()
    if re.fullmatch(r"\d+(?:[.,]0+)?", mark):
        return bool(mark.strip("0.,"))
    if mark not in ("", "no", "false", "x", "yes", "true"):
        raise BadRecordError(
            f"`{name}` is {mark[:40]!r}. Mark a category with 1, or leave it empty."
        )
    return mark in ("x", "yes", "true")


def _known_layout(sample: Sequence[Record], given: Input) -> RowReader | None:
    settings, names = given.settings, {column_name(key) for row in sample for key in row}
    if settings.format or settings.mappings:
        return FORMATS[settings.format].read_rows if settings.format else None
    # A table that plainly has a text is read by that, whatever else it has.
    fitting = (f for f in FORMATS.values() if any(names.issuperset(c) for c in f.columns))
    return None if names & {"text", "caption"} else next((form.read_rows for form in fitting), None)


def table_records(rows: Iterable[Record], given: Input) -> Iterator[Record]:
    rows = iter(rows)
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return
    if read_rows := _known_layout(sample, given):
        yield from read_rows(chain(sample, rows), given)
        return
    layout = Layout(sample, given)
    is_paired = len({text.kind for text in layout.texts}) > 1
    for number, row in enumerate(chain(sample, rows), 1):
        for record in converted([row], layout.records):
            if is_paired:  # an image can recur, with another caption and description
                record.setdefault("pair", f"{record.get('image', '')}#{number}")
            yield record
