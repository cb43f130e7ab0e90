"""The formats that `import` reads and `export` writes, and how an input's is recognised."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from capvar_cli.datasets.card import exported_layout
from capvar_cli.datasets.jsonstream import key_paths
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.training_set import TrainingSet
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.encodings import decoded
from capvar_cli.records.imagefiles import is_image
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import column_name
from capvar_cli.registry import Registry

RowReader = Callable[[Iterable[Record], Input], Iterable[Record]]
# Fills a folder. Returns each split's files as a pattern, where Hugging Face can load them.
Writer = Callable[[TrainingSet, Path], dict[str, str]]

MARKUP = re.compile(r"<(\?xml|!doctype|html|mediawiki)", re.IGNORECASE)


class Glimpse:
    """The start of an input, read only as far as a format asks."""

    def __init__(self, given: Input) -> None:
        self.given, self.path, self.ending = given, given.path, given.plain_name.suffix.lower()
        self.json_keys: set[str] = set()

    @cached_property
    def magic(self) -> bytes:
        if self.path.is_dir():
            return b""
        with self.path.open("rb") as file:
            return file.read(4)

    @cached_property
    def start(self) -> bytes:
        """Decompressed."""
        return b"".join(islice(self.given.source().raw_chunks(), 2)) if self.magic else b""

    @cached_property
    def text(self) -> str:
        chunks, parts = self.given.source().raw_chunks() if self.magic else iter(()), list[str]()
        with suppress(UnicodeError), log.muted():  # the reader will name the line
            parts.extend(islice(decoded(chunks, "", self.given.settings.encoding), 2))
        return "".join(parts).lstrip("\ufeff \t\r\n")

    @cached_property
    def is_json(self) -> bool:
        return (self.ending in (".json", ".jsonl") and not self.path.is_dir()) or bool(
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
    def signed_format(self) -> str | None:
        """The first whose `json_keys` a JSON document shows. Asking fills `json_keys`."""
        signs = [(set(keys), name) for name, form in FORMATS.items() for keys in form.json_keys]
        named = {key for keys, _ in signs for key in keys}
        for path in key_paths(self.given) if self.is_json else ():
            if path not in self.json_keys and (path in named or len(self.json_keys) < 300):
                self.json_keys.add(path)
                if found := [name for keys, name in signs if keys <= self.json_keys]:
                    return found[0]
        return None


@dataclass(frozen=True)
class Format:
    """Another package adds one under the entry point `capvar.formats`."""

    name: str
    read: Callable[[Input], Iterable[Record]]
    recognises: Callable[[Glimpse], object] = lambda _: False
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


FORMATS: Registry[Format] = Registry("capvar_cli.datasets", "capvar.formats")


def writable_formats() -> list[str]:
    return [name for name, form in FORMATS.items() if form.write]


def candidate_formats(given: Input) -> Iterator[str]:
    """Those that recognise it, the likeliest first."""
    glimpse, is_folder = Glimpse(given), given.path.is_dir()
    if not is_folder and glimpse.magic == b"\xd0\xcf\x11\xe0":
        raise CapvarError(f"{given.name} is an old or locked Excel file. Save it as xlsx or CSV.")
    if not is_folder and is_image(given.path):
        raise CapvarError(f"{given.name} is an image. Name its folder.")
    if is_folder and (layout := exported_layout(given.path)) and layout in FORMATS:
        yield layout
    for name, form in FORMATS.items():
        if (form.takes_folders or not is_folder) and (
            form.recognises(glimpse) or (form.json_keys and glimpse.signed_format == name)
        ):
            yield name


def detect_format(given: Input) -> str:
    if name := next(candidate_formats(given), None):
        return name
    if MARKUP.match(Glimpse(given).text):
        raise CapvarError(f"{given.name} is HTML or XML, which `import` does not read. Export CSV.")
    raise CapvarError(
        f"{given.name} looks like a table, but no header was recognised. Name its columns, as "
        "in --no-header --map image=1 --map text=2, or use --from text for one caption a line."
    )
