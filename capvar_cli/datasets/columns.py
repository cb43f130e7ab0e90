"""Decide what each column of a table means, and make records of its rows."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from capvar_cli.datasets.formats import FORMATS, Format, ImportSettings, Input
from capvar_cli.datasets.training_set import exported_layout
from capvar_cli.datasets.values import as_list, converted, id_in, plain, split_name
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import missing_field, string_field
from capvar_cli.records.record import Record, where
from capvar_cli.records.sheets import column_name
from capvar_cli.text.english import is_foreign
from capvar_cli.text.languages import normalise_language, primary

SAMPLE_ROWS = 200

# For each field, the column names that mean it. An earlier rank wins; a tie is ambiguous.
PATHS = "file_name filename file image_path img_path image_file img_file filepath file_path"
IDS = "image_id imageid img_id image_key"
SYNONYMS = {
    "path": ["path", PATHS, "image_file_name"],
    "image": ["image", IDS, "image_name img photo photo_id picture"],
    "lang": ["lang", "language", "locale"],
    "text_en": ["text_en", "caption_en"],
}
_CAPTIONS = "caption|captions|sentence|sentences"
_DESCRIPTIONS = "description|descriptions|alt|alt_text|alttext"
_TEXTS = f"text|{_CAPTIONS}|{_DESCRIPTIONS}"
_TEXT_COLUMN = re.compile(rf"({_TEXTS}|comment)(?:_?\d+)?")
_AROUND_LANGUAGE = re.compile(rf"^(?:{_TEXTS})_|_(?:{_TEXTS})\b|_?\d+$|[()]")
# Other codes, such as `id`, `hr` and `ms`, often head a column of something else.
_PLAIN_CODES = frozenset("ar de en es fil fr ja ko nl pl pt quz ru th tr vi zh".split())
_OF_LAYOUTS = frozenset({"prediction", "caption_str", "image/key", "example_id", "iiw", "iiw_p5b"})
_NAMES_FILES = re.compile(r"(?:.+_)?file_names?")
_SYNSET = re.compile(r"\S+\.n\.\d\d")
_TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?tota(?:l|ls|le|al)|sum|summe|somme|suma|gesamt|count|average|mean"
    r"|итого|всего|合計|合计|总计|합계)(?:[\s:(]+\d.*|\W*)",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"\W*(?:\d\S*(?: \S+)?)?")  # such as `2`, `2 captions` or nothing
# Several words, or a script that needs no spaces.
_PHRASE = re.compile(r"[^\W\d]\W* \W*[^\W\d]|[^\0-\u036f]{2}")
_NUMBER_OR_FILE = re.compile(r"[\d./]")

Cells = dict[str, list[str]]  # of the first rows, by column


def _column_language(name: str) -> str | None:
    """The tag in `de`, `German`, `caption_de` or `de_2`. Rare languages' codes are often words."""
    rest = _AROUND_LANGUAGE.sub("", name).strip("_")
    if not re.fullmatch(r"[^\W\d_]{2,20}(?:_[^\W\d_]{2,10})?", rest):
        return None
    try:
        is_tag = len(rest.partition("_")[0]) <= 3
        tag = normalise_language(rest if is_tag else rest.replace("_", " "))
    except BadRecordError:
        return None
    return tag if len(primary(tag)) == 2 or tag in _PLAIN_CODES else None


def is_known(name: str, settings: ImportSettings) -> bool:
    return (
        name in _OF_LAYOUTS
        or any(name == mapping.column for mapping in settings.mappings)
        or any(name in rank.split() for ranks in SYNONYMS.values() for rank in ranks)
        or bool(_TEXT_COLUMN.fullmatch(name) or _SYNSET.fullmatch(name))
        or (len(name) == 2 and bool(_column_language(name)))
    )


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _is_mostly(cells: Collection[str], test: Callable[[str], object]) -> bool:
    return 2 * len(list(filter(test, cells))) >= len(cells)


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _is_wordy(cell: str) -> bool:
    """As against numbers, ids and file names."""
    return " " in cell or (_has_letters(cell) and not re.search(r"[\d_./]\w", cell))


def _are_phrases(cells: list[str]) -> bool:
    return bool(cells) and _is_mostly(cells, _PHRASE.search)


def _are_in_language(cells: list[str], name: str, tag: str) -> bool:
    """Whether a column's cells bear its heading out. Notes and ids are mostly English."""
    from lingua import Language, LanguageDetectorBuilder

    is_also_a_word = len(name.rstrip("_0123456789")) <= 3 and tag not in _PLAIN_CODES
    if is_also_a_word and (not _are_phrases(cells) or 3 * len(set(cells)) <= len(cells)):
        return False
    text = " ".join(cells)[:1000]
    english = Language.ENGLISH
    if primary(tag) == "en" or not text or not text.isascii():
        return True
    codes = {known.iso_code_639_1.name.lower(): known for known in Language.all()}
    if not (own := codes.get(primary(tag))):
        return not is_also_a_word and is_foreign(text)
    detector = LanguageDetectorBuilder.from_languages(english, own).build()
    return detector.compute_language_confidence(text, english) < (0.6 if is_also_a_word else 0.9)


def is_summary(image: str, cells: Iterable[str], has_numbers_or_files: bool) -> bool:
    """Whether a row is a sum or a note. The flag is about the other rows' images."""
    is_odd = has_numbers_or_files and not _NUMBER_OR_FILE.search(image)
    if image and not is_odd and not _TOTAL.fullmatch(image):
        return False
    texts = list(cells)
    if any(map(_TOTAL.fullmatch, [image, *texts])):
        return all(_TOTAL.fullmatch(text) or _FIGURE.fullmatch(text) for text in texts)
    is_note = " " in image and bool(texts)
    return not any(map(_has_letters, texts)) and (any(texts) or is_note)


class Layout:
    """The meaning of a table's columns, judged by its first rows."""

    def __init__(self, sample: Sequence[Record], given: Input, trusts_text: bool) -> None:
        self._given, self._sample = given, sample
        self._columns = {column_name(key): key for row in sample for key in row}
        self._listing = f"(the columns are: {', '.join(list(self._columns.values())[:40])})"
        self._free = dict(self._columns)
        self._is_exported = any(map(exported_layout, given.path.absolute().parents[:2]))
        self._trusts_text = trusts_text or self._is_exported or "made_by" in self._columns
        self.fields: dict[str, str] = {}
        self.texts: list[tuple[str, Record]] = []  # each column, with its `lang` and `kind`
        self.categories: list[str] = []
        self._apply_mappings()
        for field in ("path", "image", "lang"):
            self._find(field)
        if given.path.stem == "metadata":  # of an imagefolder
            self._choose("path", list(filter(_NAMES_FILES.fullmatch, self._free)))
        has_synsets = 2 * len(list(filter(_SYNSET.fullmatch, self._free))) > len(self._free)
        if given.settings.format == "categories" or (has_synsets and not self.texts):
            self.categories = list(self._free.values())
        elif not self.texts:
            self._find_texts()
        if "lang" in self.fields or given.settings.lang:
            self._find("text_en")
        if "image" not in self.fields:
            self._find_image()
        self._used = {*self.fields.values(), *dict(self.texts), *self.categories}
        self._lists_downloads = {"url", "key", "status"} <= self._columns.keys()
        images = self._cells(self.fields.get("image", ""))
        self._has_numbers_or_files = _is_mostly(images, _NUMBER_OR_FILE.search)
        self._kinds = {fields.get("kind") for _, fields in self.texts}
        self._row_number = 0

    def _refuse(self, cause: str, remedy: str) -> CapvarError:
        return CapvarError(f"{self._given.name}: {cause} {self._listing}. {remedy}")

    def _check_single(self, names: Sequence[str], field: str) -> None:
        if len(names) > 1:
            cause = f"`{names[0]}` and `{names[1]}` could both be the {field}"
            raise self._refuse(cause, f"Choose with --map {field}={names[0]}.")

    def _cells(self, column: str) -> list[str]:
        values = (value for row in self._sample for value in as_list(row.get(column)))
        return [str(value).strip() for value in values if not _is_blank(value)]

    def _add_text(self, column: str, **fields: str | None) -> None:
        self.texts.append((column, {name: value for name, value in fields.items() if value}))

    def _apply_mappings(self) -> None:
        for field, name, language in self._given.settings.mappings:
            if name not in self._columns:
                raise self._refuse(f"there is no column `{name}`", "Correct --map.")
            self._free.pop(name, None)
            if field in ("text", "caption", "description"):
                kind = None if field == "text" else field
                self._add_text(self._columns[name], lang=language, kind=kind)
            else:
                self.fields[field] = self._columns[name]

    def _find(self, field: str) -> None:
        for rank in SYNONYMS[field]:
            self._choose(field, [name for name in rank.split() if name in self._free])

    def _choose(self, field: str, found: list[str]) -> None:
        if found and field not in self.fields:
            self._check_single(found, field)
            self.fields[field] = self._free.pop(found[0])

    def _find_texts(self) -> None:
        cells = {name: self._cells(column) for name, column in self._free.items()}
        words = {name: match[1] for name in cells if (match := _TEXT_COLUMN.fullmatch(name))}
        phrases = [name for name in cells if name not in words and _are_phrases(cells[name])]
        wordy = (n for n in (phrases if words else cells) if _is_mostly(cells[n], _is_wordy))
        languages = {name: tag for name in wordy if (tag := _column_language(name))}
        # Flickr30k's captions are its `comment`, and no other column of it has sentences.
        if set(words.values()) == {"comment"}:
            self._check_single([*phrases[:1], min(words)], "text")
        # Among many ids, one can look like the name of a language.
        is_all_texts = not words and not self.fields and len(phrases) > 2 * len(languages)
        if is_all_texts and len(self._sample) == 1 and self._given.is_json:
            remedy = "If they are images' ids, use --from name-to-caption; else --map text=COLUMN."
            raise self._refuse("no column is plainly the text", remedy)
        if words:
            chosen = dict.fromkeys(self._named_texts(words, cells, list(languages)))
        else:
            chosen = self._language_texts(languages, cells)
        kinds = {n: "description" if re.search(_DESCRIPTIONS, n) else "caption" for n in chosen}
        is_paired = all(any(re.search(w, n) for n in chosen) for w in (_CAPTIONS, _DESCRIPTIONS))
        for name, tag in chosen.items():
            self._add_text(self._free.pop(name), lang=tag, kind=kinds[name] if is_paired else None)

    def _named_texts(self, words: dict[str, str], cells: Cells, languages: list[str]) -> list[str]:
        """Of the columns that are headed by one of `words`, such as `caption`."""
        texts, captions, descriptions, comments = (
            [name for name, word in words.items() if re.fullmatch(pattern, word)]
            for pattern in ("text", _CAPTIONS, _DESCRIPTIONS, "comment")
        )
        if texts and self._trusts_text:
            return texts
        if texts:  # which can as well be the writing in the picture
            rivals = [n for n in captions + descriptions if cells[n] not in ([], cells[texts[0]])]
            self._check_single([*rivals[:1], texts[0]], "text")
        else:
            texts = captions + descriptions or comments
            rivals = [name for name in captions + comments if words[name] != words[texts[0]]]
            self._check_single([texts[0], *rivals], "text")
        if len([name for name in languages if words[texts[0]] not in name]) > 1:
            self._check_single([languages[0], texts[0]], "text")
        if others := [name for name in languages if name not in SYNONYMS["text_en"]]:
            log.warn(
                f"{self._given.name}: `{others[0]}` is kept as a field. If it holds more texts, "
                "name all text columns, as in --map text:de=Spalte."
            )
        return texts

    def _language_texts(self, languages: dict[str, str], cells: Cells) -> dict[str, Any]:
        """Of a wide sheet, with their languages."""
        sure = {n: tag for n, tag in languages.items() if _are_in_language(cells[n], n, tag)}
        if not sure:
            remedy = "Name it with --map text=COLUMN; add --no-header if the first row is data."
            raise self._refuse("no column is plainly the text", remedy)
        if unsure := [name for name in languages if name not in sure and cells[name]]:
            options = " ".join(f"--map text:{tag}={name}" for name, tag in sure.items())
            cause = f"`{unsure[0]}` names a language, but does not seem to hold its captions"
            raise self._refuse(cause, f"Name all text columns, as in {options}.")
        return sure

    def _find_image(self) -> None:
        # Where a row has several texts, its `id` can only be the image's.
        values = (row.get(name) for row in self._sample for name, _ in self.texts)
        is_an_image = len(self.texts) != 1 or any(isinstance(value, list) for value in values)
        addresses = [self._free[name] for name in ("image_url", "url") if name in self._free]
        if "path" in self.fields:
            self.fields["image"] = self.fields["path"]
        elif is_an_image and "id" in self._free:
            self.fields["image"] = self._free.pop("id")
        elif addresses and "key" in self._free:  # img2dataset's name for the image's file
            self.fields["image"] = self._free.pop("key")
        elif addresses and len(self._cells(addresses[0])) == len(self._sample):
            self.fields["image"] = self.fields[column_name(addresses[0])] = addresses[0]
        elif is_an_image:
            raise self._refuse("no column is plainly the image", "Name it with --map image=COLUMN.")
        else:
            log.warn(
                f"{self._given.name}: no column is plainly the image {self._listing}. To group by "
                "image, name it with --map image=COLUMN."
            )

    def _is_summary(self, row: Record) -> bool:
        texts = (str(row.get(name) or "") for name, _ in self.texts)
        if "image" not in self.fields:
            return len(row) > 1 and any(map(_TOTAL.fullmatch, texts))
        image = row.get(self.fields["image"], "")
        return isinstance(image, str) and is_summary(image, texts, self._has_numbers_or_files)

    def _shared_fields(self, row: Record) -> Record:
        shared = {}
        for column, value in row.items():
            if column not in self._used and not _is_blank(value):
                shared[column] = plain(value)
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
        return shared

    def _own_fields(self, row: Record) -> list[Record]:
        found, is_single = [], len(self.texts) == 1
        for name, fields in self.texts:
            if is_single and name not in row:
                raise missing_field(row, name)
            for value in as_list(row.get(name)):
                text = "" if value is None else string_field({name: value}, name)
                if not text.strip():
                    log.count("empty cells")
                    if not is_single and not self._given.settings.translated_from:
                        continue
                found.append({"text": text, **fields})
        return found

    def records(self, row: Record) -> Iterator[Record]:
        self._row_number += 1
        if self._lists_downloads and str(row.get("status")).startswith("failed_to_"):
            log.count("rows left out, whose download failed")
            return
        if not self._is_exported and self._is_summary(row):
            leave_out_summary(row)
            return
        shared = self._shared_fields(row)
        texts = self._own_fields(row)
        if self.categories:
            yield {**shared, "objects": [name for name in self.categories if _is_ticked(row, name)]}
        if len(texts) > 1 and "id" in shared:  # `id` is one text's own
            shared["row_id"] = shared.pop("id")
        if len(self._kinds) > 1:  # an image can recur, with another caption and description
            shared.setdefault("pair", f"{shared.get('image', '')}#{self._row_number}")
        for own in texts:
            yield shared | own


def leave_out_summary(row: Record) -> None:
    log.count("rows left out, which are sums or notes")
    log.warn(f"{where(row)} has a sum or a note and no caption, and is left out.", "summary")


def _is_ticked(row: Record, name: str) -> bool:
    cell = str(row.get(name) or "").strip().lower()
    if re.fullmatch(r"\d+(?:[.,]0+)?", cell):
        return bool(cell.strip("0.,"))
    if cell not in ("", "no", "false", "x", "yes", "true"):
        raise BadRecordError(f"`{name}` is {cell[:40]!r}. Write 1, or leave it empty.")
    return cell in ("x", "yes", "true")


def _known_layout(sample: Sequence[Record], settings: ImportSettings) -> Format | None:
    names = {column_name(key) for row in sample for key in row}
    # A table that plainly has a text is read by that, whatever else it has.
    if settings.format or settings.mappings or names & {"text", "caption"}:
        return FORMATS[settings.format] if settings.format else None
    fitting = (form for form in FORMATS.values() if any(map(names.issuperset, form.columns)))
    return next(fitting, None)


def table_records(rows: Iterable[Record], given: Input, has_text: bool = False) -> Iterable[Record]:
    """With `has_text`, a column `text` is the text, whatever else the table has."""
    rows = iter(rows)
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return []
    if (form := _known_layout(sample, given.settings)) and form.read_rows:
        return form.read_rows(chain(sample, rows), given)
    return converted(chain(sample, rows), Layout(sample, given, has_text).records)
