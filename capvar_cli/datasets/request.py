"""What the user asked `import` for, and the file or folder in hand."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from capvar_cli.datasets.embedded import Embedded
from capvar_cli.errors import UsageError
from capvar_cli.records.encodings import check_encoding
from capvar_cli.records.sheets import column_name
from capvar_cli.records.sources import Source
from capvar_cli.records.writer import COMPRESSED_ENDINGS
from capvar_cli.text.languages import language_option


@dataclass(frozen=True)
class Mapping:
    """`--map FIELD=COLUMN`, or `--map text:LANG=COLUMN`."""

    field: str
    column: str
    language: str | None = None

    @classmethod
    def parse(cls, written: str) -> "Mapping":
        target, _, column = written.partition("=")
        field, _, language = target.strip().partition(":")
        if not field or not column.strip() or (language and field != "text"):
            raise UsageError(
                f"--map {written}: write FIELD=COLUMN, as in text=Beschreibung or text:de=Spalte."
            )
        return cls(
            field, column_name(column), language_option(language, "--map") if language else None
        )


@dataclass(frozen=True)
class ImportSettings:
    format: str | None = None  # none means that each file's is recognised
    mappings: Sequence[Mapping] = ()
    lang: str | None = None
    source: str | None = None
    kind: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    has_header: bool = True
    extract_images: Path | None = None

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        if self.lang:
            language_option(self.lang, "--lang")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise UsageError("--delimiter takes one character, or `tab`.")


@dataclass(frozen=True)
class Input:
    path: Path
    name: str  # as the user knows it; a pipe's content waits in a file of another name
    settings: ImportSettings
    label: str | None = None  # what tells it from the other inputs, if there are any
    embedded: Embedded | None = None

    def source(self) -> Source:
        source = Source(self.path, self.settings.encoding)
        source.name = self.name
        return source

    @property
    def plain_name(self) -> Path:
        """Without the compression's ending."""
        return _uncompressed(Path(self.name))

    @property
    def own_name(self) -> str:
        """For the `source` of a model's results."""
        return self.label or self.plain_name.stem


def _uncompressed(name: Path) -> Path:
    return name.with_suffix("") if name.suffix.lower() in COMPRESSED_ENDINGS else name


def labels_for(names: Sequence[str]) -> list[str | None]:
    """Each file's name without its endings, and with as many folders as tell it from the rest."""
    if len(set(names)) < 2:
        return [None] * len(names)
    paths = [_uncompressed(Path(os.path.abspath(name))) for name in names]  # noqa: PTH100
    parts = [(*path.parts[1:-1], path.name if path.is_dir() else path.stem) for path in paths]
    endings = Counter(own[-depth:] for own in set(parts) for depth in range(1, len(own) + 1))
    formats = Counter(own for own, _ in set(zip(parts, paths, strict=True)))

    def label(own: tuple[str, ...], path: Path) -> str:
        depth = next((n for n in range(1, len(own)) if endings[own[-n:]] == 1), len(own))
        return "/".join(own[-depth:]) + path.suffix * (formats[own] > 1)

    return [label(own, path) for own, path in zip(parts, paths, strict=True)]
