"""Parquet tables, and Hugging Face's datasets of them with embedded images."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from capvar_cli.datasets.columns import IDS, PATHS, table_records
from capvar_cli.datasets.formats import Input, Preview, reader
from capvar_cli.datasets.shards import PARQUET, SHARD_BYTES, holds_shards, read_shards
from capvar_cli.datasets.training_set import Item, TrainingSet
from capvar_cli.errors import CapvarError
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sheets import column_name

OWN_KEY = b"capvar"
ROW_GROUP_BYTES, ROW_GROUP_ROWS = 16 << 20, 5000
_BARE_BYTES = ("image", "image_bytes", "img", "jpg", "jpeg", "png", "webp")
_IDS, _FILE_NAMES = ["image", *IDS.split(), "example_id", "key"], ["path", *PATHS.split()]


def _image_column(schema: Any) -> str | None:
    from pyarrow import types

    def holds_images(field: Any) -> bool:
        if types.is_struct(field.type):
            return bool(field.type.get_field_index("bytes") >= 0)
        is_binary = types.is_binary(field.type) or types.is_large_binary(field.type)
        return is_binary and field.name.lower() in _BARE_BYTES

    names = [field.name for field in schema if holds_images(field)]
    return "image" if "image" in names else next(iter(names), None)


class _Images:
    """Puts each image's id in its place, and its file's path if it is extracted."""

    def __init__(self, schema: Any, column: str, given: Input) -> None:
        self._column, self._embedded = column, given.embedded
        others = {column_name(name): name for name in schema.names if name != column}
        self._id = next((others[name] for name in _IDS if name in others), None)
        self._file = next((others[name] for name in _FILE_NAMES if name in others), None)
        self._prefers_id = column != "image" or OWN_KEY in (schema.metadata or {})
        self._is_mapped = any(m.column == column_name(column) for m in given.settings.mappings)

    def replace(self, row: Record) -> None:
        content, name = row.pop(self._column), None
        if isinstance(content, dict):
            content, name = content.get("bytes"), content.get("path")
        content = content if isinstance(content, bytes) else None
        if self._id and row[self._id] is not None and (self._prefers_id or not name):
            image = row.pop(self._id) if self._id == "image_id" else row[self._id]
        else:
            image = name or (row[self._file] if self._file else None)
            image = self._embedded.id_for(image and str(image), content) if content else image
        row["image"] = image
        if self._is_mapped:
            row[self._column] = image
        if content and (path := self._embedded.extract(str(image), content)):
            row["path"] = path


def _parquet_rows(given: Input) -> Iterator[Record]:
    import pyarrow
    from pyarrow import parquet

    try:
        # With a buffer, a column is read page by page, however large its row group is.
        table = parquet.ParquetFile(given.path, buffer_size=1 << 20, pre_buffer=False)
        column = _image_column(table.schema_arrow)
        images = _Images(table.schema_arrow, column, given) if column else None
        leaves = (table.schema.column(index).path for index in range(len(table.schema)))
        wanted = [leaf for leaf in leaves if not leaf.endswith(".bytes") or leaf[:-6] == column]
        batches = table.iter_batches(32 if images else 1024, columns=wanted, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            if images:
                images.replace(row)
            yield Located(row, f"{given.name}, row {number}")
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        if getattr(error, "filename", None):  # of an image that is being extracted
            raise
        raise CapvarError(
            f"{given.name} cannot be read as Parquet ({error}). Download or export it again."
        ) from error


def _schema(data: TrainingSet) -> Any:
    import pyarrow

    names = {str: "string", int: "int64", float: "float64", bool: "bool"}
    columns = {name: names[kind] for name, kind in data.columns(has_nulls=True).items()}
    fields = [(name, pyarrow.type_for_alias(kind)) for name, kind in columns.items()]
    features = {name: {"dtype": kind, "_type": "Value"} for name, kind in columns.items()}
    if data.has_images:
        parts = [("bytes", pyarrow.binary()), ("path", pyarrow.string())]
        fields.insert(0, ("image", pyarrow.struct(parts)))
        features = {"image": {"_type": "Image"}, **features}
    notes = {b"huggingface": dumps({"info": {"features": features}}), OWN_KEY: b"1"}
    return pyarrow.schema(fields, notes)


def _row_groups(items: Iterable[Item]) -> Iterator[tuple[int, list[Record]]]:
    """Each with the number of its shard."""
    rows, size, total = list[Record](), 0, 0
    for picture, _, _, row in items:
        size += sum(len(value) for value in row.values() if isinstance(value, str))
        if picture.file:
            row["image"] = {"bytes": picture.content(), "path": picture.name}
            size += len(row["image"]["bytes"])
        rows.append(row)
        if size >= ROW_GROUP_BYTES or len(rows) >= ROW_GROUP_ROWS:
            yield total // SHARD_BYTES, rows
            rows, size, total = [], 0, total + size
    if rows:
        yield total // SHARD_BYTES, rows


def _write(data: TrainingSet, out: Path) -> dict[str, str]:
    import pyarrow
    from pyarrow import parquet

    (folder := out / "data").mkdir()
    schema = _schema(data)
    for split in data.texts:
        files = list[Path]()
        groups = _row_groups(data.items(split, has_nulls=True))
        for _, of_shard in groupby(groups, lambda group: group[0]):
            files.append(folder / f"{split}-{len(files):05}")
            with parquet.ParquetWriter(files[-1], schema) as writer:
                for _, rows in of_shard:
                    writer.write_table(pyarrow.Table.from_pylist(rows, schema))
        for file in files:
            file.rename(f"{file}-of-{len(files):05}.parquet")
    return {split: f"data/{split}-*" for split in data.texts}


def _is_parquet(preview: Preview) -> bool:
    return preview.start.startswith(b"PAR1") or holds_shards(preview.path, PARQUET)


@reader("parquet", _is_parquet, order=21, takes_mappings=True, takes_folders=True, write=_write)
def parquet(given: Input) -> Iterator[Record]:
    return read_shards(given, PARQUET, lambda shard: table_records(_parquet_rows(shard), shard))
