"""Datasets in many files: the shards of a folder, what their names say, and the files in a zip."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath

from capvar_cli.datasets.formats import Input, Reader
from capvar_cli.datasets.values import SPLITS, split_name
from capvar_cli.errors import CapvarError
from capvar_cli.records.imagefiles import files_below, is_image
from capvar_cli.records.record import Record

PARQUET, TAR = (".parquet",), (".tar", ".tar.gz", ".tgz")
SHARD_BYTES = 500_000_000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_SHARD = re.compile(
    r"(?:(.+)[-_])??(?:0\d{3}|\d{5,6})(?:(-of-\d+)[\w-]*)?\.(?:parquet|tar|tar\.gz|tgz)"
)


def is_hidden(name: PurePosixPath) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.parts if part != "..")


def zipped_names(path: Path) -> list[PurePosixPath]:
    """Empty for anything but a zip."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return []
    with zipfile.ZipFile(path) as archive:
        return list(map(PurePosixPath, archive.namelist()))


def has_sidecars(path: Path) -> bool:
    """Whether it is a zip in which images have text files of their names."""
    names = zipped_names(path)
    texts = {name.with_suffix("") for name in names if name.suffix.lower() == ".txt"}
    return any(is_image(name) and {name, name.with_suffix("")} & texts for name in names)


def is_shard(path: PurePath) -> bool:
    return bool(_SHARD.fullmatch(path.name))


def _is_index(file: Path) -> bool:
    """img2dataset lists each tar's or subfolder's samples once more, in a table beside it."""
    is_numbered = file.stem.isdigit() and file.with_suffix("").is_dir()
    return file.suffix == ".parquet" and (is_numbered or file.with_suffix(".tar").exists())


def shard_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [f for f in files_below(folder) if f.name.endswith(suffixes) and not _is_index(f)]


def holds_shards(path: Path, suffixes: tuple[str, ...]) -> bool:
    """A dataset's folder can have a picture for its card, and a folder of images a table."""
    files = shard_files(path, suffixes) if path.is_dir() else []
    return bool(files) and (any(map(is_shard, files)) or not any(map(is_image, files_below(path))))


def split_in(name: PurePath) -> str | None:
    if (match := _SHARD.fullmatch(name.name)) and match[1] and match[2]:
        return str(split_name(match[1]))
    words = re.findall("[a-z]+", name.as_posix().lower())
    return next((split for split in map(split_name, reversed(words)) if split in SPLITS), None)


def read_shards(given: Input, suffixes: tuple[str, ...], read: Reader) -> Iterator[Record]:
    """One file, or a folder's. Names give `split`, and a dataset's configurations `subset`."""
    if not given.path.is_dir():
        name = PurePath(PurePath(given.name).name)
        yield from _with(read(given), split=split_in(name) if is_shard(name) else None)
        return
    names = [file.relative_to(given.path) for file in shard_files(given.path, suffixes)]
    if not names:
        raise CapvarError(f"{given.name} holds no {suffixes[0]} file. Check --from.")
    subsets = {
        name: "/".join(part for part in name.parts[:-1] if split_name(part) not in SPLITS)
        for name in names
    }
    has_subsets = len(set(subsets.values())) > 1
    for name in names:
        records = read(given.part(given.path / name))
        yield from _with(records, split=split_in(name), subset=has_subsets and subsets[name])


def _with(records: Iterable[Record], **defaults: object) -> Iterator[Record]:
    for record in records:
        record.update({k: v for k, v in defaults.items() if v and record.get(k) is None})
        yield record
