"""The formats that `import` reads and `export` writes, and how an input's is recognised."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from capvar_cli.datasets.jsonstream import key_paths
from capvar_cli.datasets.training_set import TrainingSet, exported_layout
from capvar_cli.datasets.values import Embedded, UnstatedLanguage
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.files import COMPRESSED_ENDINGS, is_image
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import column_name
from capvar_cli.records.sources import Source, check_not_output, decoded, text_lines
from capvar_cli.registry import Registry
from capvar_cli.text.languages import language_option

MARKUP = re.compile(r"<(\?xml|!doctype|html|mediawiki)", re.IGNORECASE)


class Mapping(NamedTuple):
    """`--map FIELD=COLUMN`, or `--map text:LANG=COLUMN`."""

    field: str
    column: str
    language: str | None

    @classmethod
    def parse(cls, written: str) -> "Mapping":
        target, _, column = written.partition("=")
        field, _, tag = target.strip().partition(":")
        if not field or not column.strip() or (tag and field != "text"):
            raise UsageError(
                f"--map {written}: write FIELD=COLUMN, as text=Titel or text:de=Spalte."
            )
        return cls(field, column_name(column), language_option(tag, "--map") if tag else None)


@dataclass(frozen=True)
class ImportSettings:
    format: str | None  # none means that each file's is recognised
    mappings: Sequence[Mapping]
    lang: str | None
    source: str | None
    kind: str | None
    encoding: str | None
    delimiter: str | None
    sheet: str | None
    has_header: bool
    translated_from: str | None


def uncompressed(name: Path) -> Path:
    return name.with_suffix("") if name.suffix.lower() in COMPRESSED_ENDINGS else name


@dataclass(frozen=True)
class Input:
    """The file or folder that is being imported."""

    path: Path
    name: str  # as the user knows it; a pipe's content waits in a file of another name
    settings: ImportSettings
    label: str | None  # what tells it from the other inputs, if there are any
    embedded: Embedded
    language: UnstatedLanguage

    def part(self, file: Path) -> "Input":
        """One of a folder's files."""
        check_not_output(file)
        return replace(self, path=file, name=str(file))

    def source(self) -> Source:
        source = Source(self.path, self.settings.encoding)
        source.name = self.name
        return source

    def numbered_lines(self) -> Iterator[tuple[str, str]]:
        for number, line in enumerate(text_lines(self.source()), 1):
            yield f"{self.name}, line {number}", line.strip()

    @property
    def plain_name(self) -> Path:
        return uncompressed(Path(self.name))

    @property
    def own_name(self) -> str:
        """The `source` of a model's results."""
        return self.label or self.plain_name.stem


class JsonPreview(NamedTuple):
    format: str | None  # the first whose `json_keys` the document shows
    keys: set[str]  # where it shows none's


class Preview:
    """The start of an input, read only as far as a format asks."""

    def __init__(self, given: Input) -> None:
        self.given, self.path, self.suffix = given, given.path, given.plain_name.suffix.lower()

    @cached_property
    def start(self) -> bytes:
        """The first bytes, decompressed."""
        return b"" if self.path.is_dir() else b"".join(islice(self.given.source().raw_chunks(), 2))

    @cached_property
    def text(self) -> str:
        parts: list[str] = []
        with suppress(UnicodeError), log.muted():  # the reader will name the line
            parts.extend(decoded(iter([self.start]), "", self.given.settings.encoding))
        return "".join(parts).lstrip("\ufeff \t\r\n")

    @cached_property
    def is_json(self) -> bool:
        return self.suffix in (".json", ".jsonl") or bool(
            re.match(r'\{\s*["}]|\[\s*[{\]\["]', self.text)
        )

    @cached_property
    def lines(self) -> list[str]:
        return [line.strip() for line in re.split(r"[\r\n]+", self.text)[:50] if line.strip()]

    @cached_property
    def headings(self) -> list[list[str]]:
        """The first lines as column names, whatever their delimiter."""
        rows = (re.split(r"[,;\t|]", line) for line in self.lines[:10])
        return [[column_name(cell.strip('" ')) for cell in row] for row in rows]

    @cached_property
    def json(self) -> JsonPreview:
        signs = [(set(keys), name) for name, form in FORMATS.items() for keys in form.json_keys]
        named, seen = {key for keys, _ in signs for key in keys}, set[str]()
        for path in key_paths(self.given.source()) if self.is_json else ():
            if path not in seen and (path in named or len(seen) < 300):
                seen.add(path)
                if found := [name for keys, name in signs if keys <= seen]:
                    return JsonPreview(found[0], set())
        return JsonPreview(None, seen)


Reader = Callable[[Input], Iterable[Record]]
Recogniser = Callable[[Preview], object]
RowReader = Callable[[Iterable[Record], Input], Iterable[Record]]
# Fills a folder. Returns each split's files as a pattern, where Hugging Face can load them.
Writer = Callable[[TrainingSet, Path], dict[str, str]]


@dataclass(frozen=True)
class Format:
    """Another package adds one under the entry point `capvar.formats`."""

    name: str
    read: Callable[[Input], Iterable[Record]]
    recognises: Recogniser = lambda _: False
    # Sets of keys, such as `images.item.sentences`, any one of which is a sure sign of it.
    json_keys: Sequence[Sequence[str]] = ()
    # Formats are asked in this order: from 10 folders and binary files, 30 JSON, and 40 text.
    order: int = 0
    takes_mappings: bool = False
    takes_folders: bool = False
    # Of texts that state none and look it. Layouts are borrowed for other languages too.
    is_usually_english: bool = False
    # For speed: its records that are no `Located` are already as `import` writes them.
    finishes_plain_dicts: bool = False
    # Sets of columns, any one of which makes a table's rows go to `read_rows`.
    columns: Sequence[Sequence[str]] = ()
    read_rows: RowReader | None = None
    write: Writer | None = None  # with one, `read` has to take the folder that it wrote
    needs_images: bool = False


FORMATS: Registry[Format] = Registry(__name__, "capvar.formats")


def reader(
    name: str, recognises: Recogniser = Format.recognises, **more: Any
) -> Callable[[Reader], Reader]:
    """Adds the Format that the decorated function reads."""
    return lambda read: FORMATS.add(Format(name, read, recognises, **more)).read


def candidate_formats(given: Input) -> Iterator[str]:
    """The formats that recognise the input, the likeliest first."""
    preview, is_folder = Preview(given), given.path.is_dir()
    if preview.start.startswith(b"\xd0\xcf\x11\xe0"):
        raise CapvarError(f"{given.name} is an old or locked Excel file. Save it as xlsx or CSV.")
    if not is_folder and is_image(given.path):
        raise CapvarError(f"{given.name} is an image. Name its folder.")
    if (layout := exported_layout(given.path)) and layout in FORMATS:
        yield layout
    for name, form in FORMATS.items():
        if (form.takes_folders or not is_folder) and (
            form.recognises(preview) or (form.json_keys and preview.json.format == name)
        ):
            yield name


def detect_format(given: Input) -> str:
    if name := next(candidate_formats(given), None):
        return name
    if MARKUP.match(Preview(given).text):
        raise CapvarError(f"{given.name} is HTML or XML, which `import` does not read. Export CSV.")
    raise CapvarError(
        f"{given.name} looks like a table, but no header was recognised. Name its columns, as "
        "in --no-header --map image=1 --map text=2, or use --from text for one caption a line."
    )
