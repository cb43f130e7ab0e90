"""Training data for the parser: FACTUAL's CSV, or records with `text` and `graph`."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import Graph, from_factual, graph_of, without_numbers
from capvar_cli.records import log
from capvar_cli.records.fields import english_text, string_field
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Record
from capvar_cli.records.sheets import read_delimited
from capvar_cli.records.sources import Place, name_of

Item = TypeVar("Item")


def _records(path: Place) -> Iterable[Record]:
    if {".csv", ".tsv"} & {suffix.lower() for suffix in Path(name_of(path)).suffixes}:
        return read_delimited(path)
    return RecordReader([path])


def _graph(record: Record) -> Graph:
    if "graph" in record:
        return without_numbers(graph_of(record))
    graph = from_factual(string_field(record, "scene_graph"))
    if not graph["objects"]:
        raise BadRecordError("`scene_graph` has no tuple. Write it as ( dog , lie on , rug ).")
    return graph


def _read(paths: Iterable[Place], take: Callable[[Record], Item]) -> Iterator[Item]:
    for path in paths:
        for record in _records(path):
            try:
                yield take(record)
            except BadRecordError as error:
                log.failed(record, error)


def read_corpus(paths: Iterable[Place]) -> Iterator[tuple[str, Graph]]:
    return _read(paths, lambda record: (english_text(record), _graph(record)))


def read_texts(paths: Iterable[Place]) -> Iterator[str]:
    return _read(paths, lambda record: english_text(record))
