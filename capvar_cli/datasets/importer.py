"""Read each input in its format, and give every record the same finish."""

import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capvar_cli.datasets.archives import unpacked
from capvar_cli.datasets.card import exported_layout
from capvar_cli.datasets.embedded import Embedded
from capvar_cli.datasets.formats import FORMATS, detect_format
from capvar_cli.datasets.request import ImportSettings, Input, labels_for
from capvar_cli.datasets.shards import is_shard
from capvar_cli.errors import BadRecordError, CapvarError, UsageError, check_choice
from capvar_cli.records import log
from capvar_cli.records.diskmap import disk_map
from capvar_cli.records.fields import stated_language
from capvar_cli.records.inclusion import has_error
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sources import Place, check_not_output, name_of, opened
from capvar_cli.text.languages import normalise_language, plainly_not_english

FIELD_ORDER = ("image", "path", "lang", "kind", "text", "text_en", "source", "split")
_UNSET: Record = dict.fromkeys(FIELD_ORDER)


@contextmanager
def _rereadable(path: Place) -> Iterator[tuple[Path, str]]:
    """Recognising a format reads the start twice, so a pipe's content is kept in a file."""
    if isinstance(path, Path) and str(path) != "-" and (path.is_file() or path.is_dir()):
        check_not_output(path)
        yield path, str(path)
        return
    source = opened(path)
    if source.is_terminal():
        log.say("waiting for input on stdin (Ctrl-D ends). To read a file, name it.")
    # Windows cannot delete a file that a reader which failed still has open.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "input")
        with copy.open("wb") as file:
            file.writelines(source.raw_chunks())
        yield copy, source.name


class _Finish:
    """Every record passes here, so what is the same for all of a file's is worked out once."""

    def __init__(self, given: Input, format: str) -> None:
        self._given, self._settings = given, given.settings
        self._asked = given.settings.lang and normalise_language(given.settings.lang)
        self._usual = "en" if FORMATS[format].is_usually_english else None
        self._label = None if is_shard(Path(given.name)) else given.label

    def _language(self, record: Record, text: object) -> str | None:
        stated = stated_language(record) if "lang" in record else None
        if stated and self._asked and stated != self._asked:
            log.warn(f"{self._given.name} states languages of its own; --lang fills only the gaps.")
        if stated or self._asked or not isinstance(text, str):
            return stated or self._asked
        if plainly_not_english(text):
            log.warn(
                f"{where(record)}: this does not look English. Give its language with --lang.",
                kind=f"language of {self._given.name}",
            )
            return None
        return self._usual

    def __call__(self, record: Record) -> Record:
        fields = _UNSET | record
        text, source = fields["text"], self._settings.source or fields["source"]
        fields["lang"] = self._language(record, text)
        if isinstance(text, str):
            fields["text"], source = text.strip(), source or self._label
        kind = fields["kind"] or self._settings.kind
        fields["source"], fields["kind"] = source, kind.lower() if isinstance(kind, str) else kind
        return Located({k: v for k, v in fields.items() if v is not None}, where(record))


def _read(given: Input, format: str) -> Generator[Record, None, int]:
    if given.settings.mappings and not FORMATS[format].takes_mappings:
        raise UsageError(f"{given.name} is read as {format}, which takes no --map. Try --from.")
    is_folder = given.path.is_dir() and exported_layout(given.path) != format
    if is_folder and not FORMATS[format].takes_folders:
        raise UsageError(f"{given.name} is a folder, and --from {format} reads files. Name them.")
    count, finished = 0, _Finish(given, format)
    ready = dict if FORMATS[format].finishes_plain_dicts else None
    for record in FORMATS[format].read(given):
        count += 1
        try:
            yield record if type(record) is ready or has_error(record) else finished(record)
        except BadRecordError as error:
            yield from log.failed(record, error)
    log.count(f"records from {format}", count)
    return count


def _has_rows(given: Input) -> bool:
    """Plain JSON rows can have a key that is some dataset's sign."""
    with suppress(CapvarError), log.muted():
        first = next(iter(FORMATS["json"].read(given)), None)
        return bool(first and not has_error(first))
    return False


def _import_one(given: Input) -> Iterator[Record]:
    format = given.settings.format or detect_format(given)
    if (yield from _read(given, format)):
        return
    if given.settings.format and given.path.stat().st_size > 1024:
        raise CapvarError(f"{given.name} has no records in the layout of {format}. Check --from.")
    if not given.settings.format and FORMATS[format].json_keys and _has_rows(given):
        yield from _read(given, "json")
    else:
        log.warn(f"{given.name}, read as {format}, has no records.")


def import_files(
    paths: Iterable[Place], settings: ImportSettings = ImportSettings()
) -> Iterator[Record]:
    if settings.format:
        check_choice(settings.format, FORMATS, "--from")
    paths = list(paths)
    labels = labels_for(list(map(name_of, paths)))
    with disk_map() as owners:
        embedded = Embedded(settings.extract_images, owners)
        for path, label in zip(paths, labels, strict=True):
            with _rereadable(path) as (readable, name):
                for given in unpacked(Input(readable, name, settings, label, embedded)):
                    yield from log.progress(_import_one(given))
    if settings.extract_images and not embedded.has_seen_images:
        log.warn("--extract-images: the input holds no images.")
