"""The formats that `import` reads and `export` writes, and how an input's is recognised."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from capvar_cli.datasets.training_set import TrainingSet, exported_layout
from capvar_cli.datasets.values import Embedded, UnstatedLanguage
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records import files, log, sources
from capvar_cli.records.jsontext import BadJsonError, Document
from capvar_cli.records.reader import refuse_value
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sheets import column_name
from capvar_cli.registry import Registry
from capvar_cli.text.languages import language_option

MARKUP = re.compile(r"<(\?xml|!doctype|html|mediawiki)", re.IGNORECASE)
# How far a format's keys are looked for.
_MOST_KEYS, _MOST_MEMBERS, _MOST_LEVELS = 1000, 20, 6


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
            raise UsageError(f"--map {written}: write FIELD=COLUMN, as text=Titel or text:de=Text.")
        return cls(field, column_name(column), language_option(tag, "--map") if tag else None)


class ImportSettings(NamedTuple):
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


def _paths(value: Any, prefix: str) -> Iterator[str]:
    if prefix.count(".") > _MOST_LEVELS:
        return
    if isinstance(value, list):
        for member in value[:_MOST_MEMBERS]:
            yield from _paths(member, f"{prefix}item.")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield prefix + key
            yield from _paths(inner, f"{prefix}{key}.")


def _key_paths(document: Document) -> Iterator[str]:
    """`images.item.file_name` and the like, to the end of the first object."""
    if document.peek() == "[":
        document.advance()
        document.peek()
        yield from _paths(document.value(), "item.")
    elif document.peek() == "{":
        for key in islice(document.names(), _MOST_KEYS):
            yield key
            for value in document.batches() if document.peek() == "[" else [document.value()]:
                yield from _paths(value, f"{key}.")


@dataclass(frozen=True)
class Input:
    """The file or folder that is being imported. Its start is read only as far as a format asks."""

    path: Path
    name: str  # as the user knows it; a pipe's content waits in a file of another name
    settings: ImportSettings
    label: str | None  # what tells it from the other inputs, if there are any
    embedded: Embedded
    language: UnstatedLanguage

    def part(self, file: Path) -> "Input":
        sources.check_not_output(file)
        return replace(self, path=file, name=str(file))

    def source(self) -> sources.Source:
        source = sources.Source(self.path, self.settings.encoding)
        source.name = self.name
        return source

    def numbered_lines(self) -> Iterator[tuple[str, str]]:
        for number, line in enumerate(sources.text_lines(self.source()), 1):
            yield f"{self.name}, line {number}", line.strip()

    @contextmanager
    def document(self) -> Iterator[Document]:
        """Half an emoji becomes `?`. One line of JSONL can be skipped, but not a whole dataset."""
        try:
            yield Document(sources.json_chunks(self.source()), mends=True)
        except BadJsonError as error:
            raise CapvarError(f"{self.name}, line {error.line}: {error}") from None

    def member_batches(self, key: str) -> Iterator[list[Any]]:
        """Runs of the members of the list under a top-level `key`, or of the top-level list."""
        with self.document() as document:
            for name in document.names() if key and document.peek() == "{" else [""]:
                if name == key and document.peek() == "[":
                    yield from document.batches()
                else:
                    document.skip()
            if document.peek():
                raise BadJsonError("more follows the JSON's end. Mend it.", document.line)

    def located(self, item: Any, key: str, number: int) -> Iterator[Record]:
        place = f"{self.name}, {key or 'list'} item {number}"
        if isinstance(item, dict):
            yield Located(item, place)
        else:
            refuse_value(item, place)

    def members(self, key: str = "") -> Iterator[Record]:
        for number, item in enumerate(chain.from_iterable(self.member_batches(key)), 1):
            yield from self.located(item, key, number)

    @property
    def plain_name(self) -> Path:
        return files.uncompressed(Path(self.name))

    @property
    def suffix(self) -> str:
        return self.plain_name.suffix.lower()

    @property
    def own_name(self) -> str:
        """The `source` of a model's results."""
        return self.label or self.plain_name.stem

    @cached_property
    def start(self) -> bytes:
        """The first bytes, decompressed."""
        chunks = () if self.path.is_dir() else self.source().raw_chunks()
        return b"".join(islice(chunks, 2))

    @cached_property
    def text(self) -> str:
        parts: list[str] = []
        with suppress(UnicodeError), log.muted():  # the reader will name the line
            parts.extend(sources.decoded(iter([self.start]), "", self.settings.encoding))
        return "".join(parts).lstrip("\ufeff \t\r\n")

    @property
    def is_json(self) -> bool:
        opening = re.match(r'\{\s*["}]|\[\s*[{\]\["]', self.text)
        return self.suffix in (".json", ".jsonl") or bool(opening)

    @cached_property
    def lines(self) -> list[str]:
        lines = re.split(r"[\r\n]+", self.text)[:50]
        return list(filter(None, map(str.strip, lines)))

    @property
    def headings(self) -> list[list[str]]:
        """The first lines as column names, whatever their delimiter."""
        rows = (re.split(r"[,;\t|]", line) for line in self.lines[:10])
        return [[column_name(cell.strip('" ')) for cell in row] for row in rows]

    @cached_property
    def keys(self) -> set[str]:
        """Of a JSON document, until they show some format's sign."""
        signs = [set(keys) for form in FORMATS.values() for keys in form.json_keys]
        named = set[str]().union(*signs)
        seen = set[str]()
        if not self.is_json:
            return seen
        # The reader that is chosen will say what is wrong.
        with self.document() as document, suppress(BadJsonError):
            for path in _key_paths(document):
                if path not in seen and (path in named or len(seen) < 300):
                    seen.add(path)
                    if any(map(seen.issuperset, signs)):
                        break
        return seen

    def candidate_formats(self) -> Iterator[str]:
        """The formats that recognise the input, the likeliest first."""
        is_folder = self.path.is_dir()
        if self.start.startswith(b"\xd0\xcf\x11\xe0"):
            raise CapvarError(f"{self.name} is an old or locked workbook. Save it as xlsx or CSV.")
        if not is_folder and files.is_image(self.path):
            raise CapvarError(f"{self.name} is an image. Name its folder.")
        if (layout := exported_layout(self.path)) and layout in FORMATS:
            yield layout
        for name, form in FORMATS.items():
            if form.takes_folders or not is_folder:
                has_keys = any(self.keys.issuperset(keys) for keys in form.json_keys)
                if has_keys or form.recognises(self):
                    yield name


Reader = Callable[[Input], Iterable[Record]]


@dataclass(frozen=True)
class Format:
    """Another package adds one under the entry point `capvar.formats`."""

    name: str
    read: Reader
    recognises: Callable[[Input], object] = lambda _: False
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
    read_rows: Callable[[Iterable[Record], Input], Iterable[Record]] | None = None
    # Fills a folder, which `read` has to take. Returns each split's files, as a pattern for
    # Hugging Face, if that can load them.
    write: Callable[[TrainingSet, Path], dict[str, str]] | None = None
    needs_images: bool = False


FORMATS: Registry[Format] = Registry(__name__, "capvar.formats")
ENGLISH_JSON: dict[str, Any] = {"order": 30, "is_usually_english": True}


def reader(name: str, *first: Any, **more: Any) -> Callable[[Reader], Reader]:
    """Adds the Format that the decorated function reads. The arguments are its other fields."""
    return lambda read: FORMATS.add(Format(name, read, *first, **more)).read
