"""WebDataset's tars, and zips of images with a text beside each. Files of one name are a sample."""

import io
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any, NamedTuple

from capvar_cli import limits
from capvar_cli.datasets.columns import table_records
from capvar_cli.datasets.formats import Input, Preview, reader
from capvar_cli.datasets.shards import (
    SHARD_BYTES,
    TAR,
    ZIP_ERRORS,
    has_sidecars,
    holds_shards,
    is_hidden,
    read_shards,
)
from capvar_cli.datasets.training_set import Item, TrainingSet
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.encodings import decoded
from capvar_cli.records.imagefiles import is_image
from capvar_cli.records.jsontext import BadJsonError, dumps, loads
from capvar_cli.records.record import Located, Record

SHARD_SAMPLES = 10_000
_KEY = re.compile(r"(?:.*/)?[^./]*")


class _File(NamedTuple):
    key: str
    name: PurePosixPath
    content: bytes


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a header that is cut off or damaged for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _is_wanted(name: PurePosixPath, size: int, given: Input) -> bool:
    is_text = name.suffix.lower() in (".txt", ".json")
    if is_hidden(name) or not (is_text or is_image(name)):
        return False
    if size > (limit := limits.LINE_BYTES if is_text else limits.IMAGE_BYTES):
        raise CapvarError(
            f"{given.name}: {name} is over the limit of {limit >> 20} MB. If it is a file of "
            "captions, unpack it and name it."
        )
    return True


def _tar_files(given: Input) -> Iterator[_File]:
    chunks = given.source().raw_chunks()
    stream: Any = SimpleNamespace(read=lambda _: next(chunks, b""))  # tarfile takes any size
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_WholeHeader, errors="replace") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            name = PurePosixPath(member.name)
            if member.isfile() and _is_wanted(name, member.size, given):
                file, key = tar.extractfile(member), _KEY.match(str(name))
                assert file and key
                yield _File(key[0], name, file.read())


def _zip_files(given: Input) -> Iterator[_File]:
    with zipfile.ZipFile(given.path) as archive:
        names = {PurePosixPath(m.filename): m for m in archive.infolist() if not m.is_dir()}
        wanted = [name for name in names if _is_wanted(name, names[name].file_size, given)]
        for key, name in sorted((_sidecar_key(name), name) for name in wanted):
            yield _File(key, name, archive.read(names[name]))


def _sidecar_key(name: PurePosixPath) -> str:
    """Of `a.jpg`, `a.txt` and `a.jpg.txt` alike."""
    stem = name.with_suffix("")
    return str(stem.with_suffix("") if is_image(stem) else stem)


def _row(key: str, files: list[_File], given: Input, is_zip: bool) -> Record | None:
    place, row = f"{given.name}, sample {key}", Record()
    files.sort(key=lambda file: len(file.name.name))  # `a.jpg` is the image, and not `a.mask.png`
    image, meta = (
        next((file for file in files if is_kind(file.name)), None)
        for is_kind in (is_image, lambda name: name.suffix.lower() == ".json")
    )
    texts = [file for file in files if file.name.suffix.lower() == ".txt"]
    try:
        if meta and isinstance(fields := loads(meta.content), dict):
            row = fields
        for file in texts if image or row else ():
            parts = decoded(iter([file.content]), place, given.settings.encoding)
            # Of several, `a.long.txt` is the field `long`.
            field = file.name.stem.partition(".")[2] if len(texts) > 1 else ""
            row[field or "text"] = "".join(parts).removeprefix("\ufeff")
    except (BadJsonError, UnicodeError) as error:
        log.bad_line(f"{place}: a file of this sample cannot be read: {error}")
        return None
    if not row:
        log.count("images without a text" if image else "texts without an image")
        if not image:
            log.warn(
                f"{place} has no image beside its text. A sample's files must follow each other, "
                "as `tar --sort=name` packs them. If it is a file of captions, unpack it.",
                kind="text without an image",
            )
        return None
    if "caption" in row and row["caption"] == row.get("text"):
        del row["caption"]
    name = row.pop("image_id", None)
    if name is None:
        name = str(image.name) if image and is_zip else key
        name = given.embedded.id_for(name, image.content) if image else name
    row["image"] = name
    if image and (path := given.embedded.extract(str(name), image.content)):
        row["path"] = path
    return Located(row, place)


def _rows(given: Input) -> Iterator[Record]:
    is_zip = has_sidecars(given.path)
    try:
        for key, files in groupby((_zip_files if is_zip else _tar_files)(given), lambda f: f.key):
            if (row := _row(key, list(files), given, is_zip)) is not None:
                yield row
    except (tarfile.TarError, *ZIP_ERRORS) as error:
        raise CapvarError(
            f"{given.name} is cut off, damaged or no archive ({error}). Download it again."
        ) from error


def _shards(items: Iterable[Item], suffix: str) -> Iterator[tuple[int, str, bytes]]:
    """Each file's name and content, after the number of its shard."""
    shard = samples = size = 0
    for item in items:
        files = {suffix: item.picture.content(suffix)} if item.picture.file else {}
        files |= {".txt": item.row.pop("text").encode(), ".json": dumps(item.row)}
        yield from ((shard, item.key + own, content) for own, content in files.items())
        samples, size = samples + 1, size + sum(map(len, files.values()))
        if samples >= SHARD_SAMPLES or size >= SHARD_BYTES:
            shard, samples, size = shard + 1, 0, 0


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    # The suffix is the sample's key for its image, and loaders expect one key throughout.
    suffix = min(data.suffixes) if data.suffixes in ({".png"}, {".webp"}) else ".jpg"
    if data.has_images and data.suffixes != {suffix}:
        log.warn("the images that are not JPEG are converted, so that all have one format.")
    for split in data.texts:
        for number, files in groupby(_shards(data.items(split), suffix), lambda file: file[0]):
            with tarfile.open(out / f"{split}-{number:05}.tar", "w") as tar:
                for _, name, content in files:
                    member = tarfile.TarInfo(name)
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    return {split: f"{split}-*.tar" for split in data.texts}


def _is_shards(preview: Preview) -> bool:
    is_tar = preview.start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in preview.start[:257]
    return is_tar or has_sidecars(preview.path) or holds_shards(preview.path, TAR)


@reader("webdataset", _is_shards, order=19, takes_mappings=True, takes_folders=True, write=_write)
def webdataset(given: Input) -> Iterator[Record]:
    return read_shards(given, TAR, lambda tar: table_records(_rows(tar), tar, trusts_text=True))
