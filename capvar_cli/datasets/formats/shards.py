"""Datasets in shards with the images inside: Parquet, WebDataset's tars, and zips like them."""

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path, PurePath, PurePosixPath
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, cast

from capvar_cli import limits
from capvar_cli.datasets.columns import IDS, PATHS, table_records
from capvar_cli.datasets.formats import Input, Reader, reader
from capvar_cli.datasets.training_set import Item, TrainingSet, exported_layout
from capvar_cli.datasets.values import SPLITS, split_name
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import CAPTION_ENDINGS, files_below, is_image
from capvar_cli.records.jsontext import BadJsonError, dumps, loads
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sheets import column_name
from capvar_cli.records.sources import decoded

PARQUET, TAR = (".parquet",), (".tar", ".tar.gz", ".tgz")
SHARD_BYTES = 500_000_000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_SHARD = re.compile(
    r"(?:(.+)[-_])??(?:0\d{3}|\d{5,6})(?:(-of-\d+)[\w-]*)?\.(?:parquet|tar|tar\.gz|tgz)"
)
ARROW_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}
OWN_KEY = b"capvar"
ROW_GROUP_BYTES, ROW_GROUP_ROWS = 16 << 20, 5000
_BARE_BYTES = ("image", "image_bytes", "img", "jpg", "jpeg", "png", "webp")
_IDS = f"image {IDS} example_id key".split()
_FILE_NAMES = f"path {PATHS}".split()
WITH_FOLDERS = {"takes_mappings": True, "takes_folders": True}
SHARD_SAMPLES = 10_000
_KEY = re.compile(r"(?:.*/)?[^./]*")
# Notes, labels and trainers' caches. Any other file beside the images may hold a caption.
_NO_CAPTION = re.compile(
    r"(?:readme|licen[cs]e|notice).*|\d+(?:_stats\.json|\.parquet)|desktop\.ini"
    r"|.*\.(?:cls|db|npy|npz|pth?|safetensors)",
    re.IGNORECASE,
)


def is_hidden(name: PurePosixPath) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.parts if part != "..")


def report_unread(name: PurePath, place: str) -> None:
    if not _NO_CAPTION.fullmatch(name.name):
        log.count("files not read")
        log.warn(
            f"{place} is not read. Name a table of captions itself. A caption of one image needs "
            "that image's name, with the ending .txt or .caption, and no metadata file.",
            kind=f"unread {name.suffix}",
        )


def zipped_names(path: Path) -> list[PurePosixPath]:
    """Empty for anything but a zip."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return []
    with zipfile.ZipFile(path) as archive:
        return list(map(PurePosixPath, archive.namelist()))


def has_sidecars(path: Path) -> bool:
    names = zipped_names(path)
    texts = {name.with_suffix("") for name in names if name.suffix.lower() in CAPTION_ENDINGS}
    return any(is_image(name) and {name, name.with_suffix("")} & texts for name in names)


def is_shard(path: PurePath) -> bool:
    return bool(_SHARD.fullmatch(path.name))


def is_repeat(file: Path) -> bool:
    """img2dataset lists its samples once more in Parquet files, and `export` can in data/."""
    if file.suffix != ".parquet":
        return file.parent.name == "data" and bool(exported_layout(file.parent.parent))
    is_numbered = file.stem.isdigit() and file.with_suffix("").is_dir()
    return is_numbered or file.with_suffix(".tar").exists()


def _shard_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [f for f in files_below(folder) if f.name.endswith(suffixes) and not is_repeat(f)]


def _holds_shards(path: Path, suffixes: tuple[str, ...]) -> bool:
    """A dataset's folder can have a picture for its card, and a folder of images a table."""
    if not (files := _shard_files(path, suffixes)):
        return False
    return any(map(is_shard, files)) or not any(map(is_image, files_below(path)))


def split_in(name: PurePath) -> str | None:
    if (match := _SHARD.fullmatch(name.name)) and match[1] and match[2]:
        return str(split_name(match[1]))
    words = re.findall("[a-z]+", name.as_posix().lower())
    words = ["test" if word in ("eval", "evaluation") else word for word in words]  # as `datasets`
    return next((split for split in map(split_name, reversed(words)) if split in SPLITS), None)


def _read_shards(given: Input, suffixes: tuple[str, ...], read: Reader) -> Iterator[Record]:
    """One file, or a folder's. Names give `split`, and a dataset's configurations `subset`."""
    name = Path(Path(given.name).name)
    parts = {name if is_shard(name) else Path(): given}
    if given.path.is_dir():
        files = _shard_files(given.path, suffixes)
        parts = {file.relative_to(given.path): given.part(file) for file in files}
    if not parts:
        raise CapvarError(f"{given.name} holds no {suffixes[0]} file. Check --from.")
    folders = (name.parts[:-1] for name in parts)
    subsets = ["/".join(f for f in own if split_name(f) not in SPLITS) for own in folders]
    has_subsets = len(set(subsets)) > 1
    for (name, part), subset in zip(parts.items(), subsets, strict=True):
        named = {"split": split_in(name), "subset": subset if has_subsets else None}
        for record in read(part):
            for field, value in named.items():
                if value and record.get(field) is None:
                    record[field] = value
            yield record


def _holds_images(field: Any) -> bool:
    if str(field.type).startswith("struct"):
        return bool(field.type.get_field_index("bytes") >= 0)
    return str(field.type) in ("binary", "large_binary") and field.name.lower() in _BARE_BYTES


def _with_ids(rows: Iterator[Record], schema: Any, column: str, given: Input) -> Iterator[Record]:
    others = {column_name(name): name for name in schema.names if name != column}
    ids = next((others[name] for name in _IDS if name in others), "")
    files = next((others[name] for name in _FILE_NAMES if name in others), "")
    prefers_id = column != "image" or OWN_KEY in (schema.metadata or {})
    for row in rows:
        cell = value if isinstance(value := row.pop(column), dict) else {"bytes": value}
        name = cell.get("path")
        content = cell["bytes"] if type(cell["bytes"]) is bytes else None
        if ids and row[ids] is not None and (prefers_id or not name):
            image = row.pop(ids) if ids == "image_id" else row[ids]
        else:
            image = name or (row[files] if files else None)
            if content:
                image = given.embedded.id_for(image and str(image), content)
        row["image"] = image
        if any(mapping.column == column_name(column) for mapping in given.settings.mappings):
            row[column] = image
        if content and (path := given.embedded.extract(str(image), content)):
            row["path"] = path
        yield row


def _parquet_rows(given: Input) -> Iterator[Record]:
    import pyarrow
    from pyarrow import parquet

    try:
        # With a buffer, a column is read page by page, however large its row group is.
        table = parquet.ParquetFile(given.path, buffer_size=1 << 20, pre_buffer=False)
        pictured = [field.name for field in table.schema_arrow if _holds_images(field)]
        column = "image" if "image" in pictured else next(iter(pictured), None)
        leaves = (table.schema.column(index).path for index in range(len(table.schema)))
        wanted = [leaf for leaf in leaves if not leaf.endswith(".bytes") or leaf[:-6] == column]
        batches = table.iter_batches(32 if column else 1024, columns=wanted, use_threads=False)
        numbered = enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        rows = (Located(row, f"{given.name}, row {number}") for number, row in numbered)
        yield from _with_ids(rows, table.schema_arrow, column, given) if column else rows
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        if getattr(error, "filename", None):  # of an image that is being extracted
            raise
        raise CapvarError(
            f"{given.name} cannot be read as Parquet ({error}). Download or export it again."
        ) from error


def _parquet_schema(data: TrainingSet) -> Any:
    import pyarrow

    columns = {name: ARROW_TYPES[kind] for name, kind in data.columns(has_nulls=True).items()}
    fields: list[tuple[str, Any]] = list(columns.items())
    features = {name: {"dtype": kind, "_type": "Value"} for name, kind in columns.items()}
    if data.has_images:
        parts = [("bytes", pyarrow.binary()), ("path", pyarrow.string())]
        fields.insert(0, ("image", pyarrow.struct(parts)))
        features = {"image": {"_type": "Image"}, **features}
    notes = {b"huggingface": dumps({"info": {"features": features}}), OWN_KEY: b"1"}
    return pyarrow.schema(fields, notes)


def _row_groups(items: Iterator[Item]) -> Iterator[list[Record]]:
    for first in items:
        rows, size = [], 0
        for picture, _, _, row in chain([first], islice(items, ROW_GROUP_ROWS - 1)):
            size += sum(len(value) for value in row.values() if isinstance(value, str))
            if picture.file:
                row["image"] = {"bytes": picture.content(), "path": picture.name}
                size += len(row["image"]["bytes"])
            rows.append(row)
            if size >= ROW_GROUP_BYTES:
                break
        yield rows


def _write_parquet(data: TrainingSet, out: Path) -> dict[str, str]:
    import pyarrow
    from pyarrow import parquet

    (folder := out / "data").mkdir()
    schema = _parquet_schema(data)
    for split in data.texts:
        files = list[Path]()
        groups = _row_groups(data.items(split, has_nulls=True))
        for first in groups:
            files.append(folder / f"{split}-{len(files):05}")
            with parquet.ParquetWriter(files[-1], schema) as writer:
                for rows in chain([first], groups):
                    writer.write_table(pyarrow.Table.from_pylist(rows, schema))
                    if files[-1].stat().st_size >= SHARD_BYTES:
                        break
        for file in files:
            file.rename(f"{file}-of-{len(files):05}.parquet")
    return {split: f"data/{split}-*" for split in data.texts}


def _is_parquet(given: Input) -> bool:
    return given.start.startswith(b"PAR1") or _holds_shards(given.path, PARQUET)


@reader("parquet", _is_parquet, order=21, write=_write_parquet, **WITH_FOLDERS)
def parquet(given: Input) -> Iterator[Record]:
    return _read_shards(given, PARQUET, lambda shard: table_records(_parquet_rows(shard), shard))


class _File(NamedTuple):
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
    is_text = name.suffix.lower() in (*CAPTION_ENDINGS, ".json")
    if is_hidden(name):
        return False
    if not (is_text or is_image(name)):
        report_unread(name, f"{given.name}: {name}")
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
                yield _File(name, cast(IO[bytes], tar.extractfile(member)).read())


def _zip_files(given: Input) -> Iterator[_File]:
    with zipfile.ZipFile(given.path) as archive:
        names = {PurePosixPath(m.filename): m for m in archive.infolist() if not m.is_dir()}
        wanted = [name for name in names if _is_wanted(name, names[name].file_size, given)]
        for name in sorted(wanted, key=lambda name: (_sidecar_key(name), name)):
            yield _File(name, archive.read(names[name]))


def _sidecar_key(name: PurePosixPath) -> str:
    """Of `a.jpg`, `a.txt` and `a.jpg.txt` alike."""
    stem = name.with_suffix("")
    return str(stem.with_suffix("") if is_image(stem) else stem)


def _tar_samples(files: Iterable[_File]) -> Iterator[tuple[str, list[_File]]]:
    """WebDataset's key ends at the first dot. Here an image with its own text is a sample too."""
    for key, of_key in groupby(files, lambda file: _KEY.findall(str(file.name))[0]):
        waiting = dict[str, list[_File]]()
        has_dots = False
        for stem, run in groupby(of_key, lambda file: _sidecar_key(file.name)):
            waiting.setdefault(stem, []).extend(run)
            if stem != key and len({is_image(file.name) for file in waiting[stem]}) == 2:
                has_dots = True
                yield stem, waiting.pop(stem)
        if has_dots:
            yield from waiting.items()
        else:
            yield key, [file for own in waiting.values() for file in own]


def _sample(key: str, files: list[_File], given: Input, is_zip: bool) -> Record | None:
    place = f"{given.name}, sample {key}"
    row = Record()
    files.sort(key=lambda file: len(file.name.name))  # `a.jpg` is the image, and not `a.mask.png`
    image = next((file for file in files if is_image(file.name)), None)
    meta = next((file for file in files if file.name.suffix.lower() == ".json"), None)
    texts = [file for file in files if file.name.suffix.lower() in CAPTION_ENDINGS]
    try:
        if meta and isinstance(fields := loads(meta.content), dict):
            row = fields
        if image or row:
            for file in texts:
                parts = decoded(iter([file.content]), place, given.settings.encoding)
                # Of several, `a.long.txt` is the field `long`.
                field = str(file.name.with_suffix(""))[len(key) + 1 :] if len(texts) > 1 else ""
                row[field or "text"] = re.sub(r"\r\n?", "\n", "".join(parts).removeprefix("\ufeff"))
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
        if image:
            name = given.embedded.id_for(name, image.content)
    row["image"] = name
    if image and (path := given.embedded.extract(str(name), image.content)):
        row["path"] = path
    return Located(row, place)


def _samples(given: Input) -> Iterator[Record]:
    is_zip = has_sidecars(given.path)
    zipped = groupby(_zip_files(given), lambda file: _sidecar_key(file.name))
    try:
        for key, group in zipped if is_zip else _tar_samples(_tar_files(given)):
            files = list(group)
            found = {file.name.suffix.lower() for file in files}.intersection(CAPTION_ENDINGS)
            for ending in sorted(found, reverse=True) or [""]:
                own = [file for file in files if file.name.suffix.lower() not in found - {ending}]
                if (row := _sample(key, own, given, is_zip)) is not None:
                    if len(found) > 1:
                        row["source"] = ending[1:]
                    yield row
    except (tarfile.TarError, *ZIP_ERRORS) as error:
        raise CapvarError(
            f"{given.name} is cut off, damaged or no archive ({error}). Download it again."
        ) from error


def _add_sample(tar: tarfile.TarFile, item: Item, suffix: str) -> None:
    files = {suffix: item.picture.content(suffix)} if item.picture.file else {}
    files[".txt"] = item.row.pop("text").encode()
    files[".json"] = dumps(item.row)
    for ending, content in files.items():
        member = tarfile.TarInfo(item.key + ending)
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))


def _write_tars(data: TrainingSet, out: Path) -> dict[str, str]:
    # The suffix is the sample's key for its image, and loaders expect one key throughout.
    suffix = min(data.suffixes) if data.suffixes in ({".png"}, {".webp"}) else ".jpg"
    if data.has_images and data.suffixes != {suffix}:
        log.warn("the images that are not JPEG are converted, so that all have one format.")
    for split in data.texts:
        items = data.items(split)
        for number, first in enumerate(items):
            with tarfile.open(out / f"{split}-{number:05}.tar", "w") as tar:
                for item in chain([first], islice(items, SHARD_SAMPLES - 1)):
                    _add_sample(tar, item, suffix)
                    if tar.offset >= SHARD_BYTES:
                        break
    return {split: f"{split}-*.tar" for split in data.texts}


def _is_tar(given: Input) -> bool:
    is_tar = given.start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in given.start[:257]
    return is_tar or has_sidecars(given.path) or _holds_shards(given.path, TAR)


@reader("webdataset", _is_tar, order=19, write=_write_tars, **WITH_FOLDERS)
def webdataset(given: Input) -> Iterator[Record]:
    return _read_shards(given, TAR, lambda tar: table_records(_samples(tar), tar, has_text=True))
