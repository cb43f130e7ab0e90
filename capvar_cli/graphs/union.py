"""`union`: one merged graph for each image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from capvar_cli import limits
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.engine.workers import Work
from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.graph import Graph, checked_graph, graph_of, without_objects
from capvar_cli.graphs.ground import unsupported_objects
from capvar_cli.graphs.merger import Merger, MergeSettings
from capvar_cli.graphs.names import object_lemma
from capvar_cli.models.embedders import embedder_device
from capvar_cli.records import log
from capvar_cli.records.fields import (
    FLAGGED,
    flags_of,
    group_of,
    has_error,
    has_failed,
    is_bare_image,
    is_usable,
    language_of,
)
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import KIND_FIELD, UnionRecord, kind_of, require_kind
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.records.spool import adjacent, gathered
from capvar_cli.records.streams import WHOLE, Shard, has_more_soon

IMAGES_PER_BATCH = 128
# A worker loads its own models, which fewer captions than this do not repay.
CAPTIONS_PER_WORKER = 4_000
OWN_FIELDS = UnionRecord.__annotations__.keys() - {"image"}

Key = tuple[str, ...]
Image = tuple[Key | None, list[Record]]
# The languages and sources of the input, for the signature.
Listed = dict[str, str | None]


@dataclass(frozen=True)
class Unions:
    """How captions become unions. Each worker gets a copy."""

    settings: MergeSettings
    by: Sequence[str]
    keep_flagged: bool
    min_support: float | None
    device: str

    def key(self, caption: Record) -> Key:
        return tuple(group_of(caption, field) for field in self.by)

    def graph(self, caption: Record) -> Graph:
        """The part of a caption's graph that goes into a union."""
        graph, invented = graph_of(caption), caption.get("ungrounded")
        if "ungrounded" in flags_of(caption) and not self.keep_flagged:
            log.count("with ungrounded objects left out")
            graph = without_objects(graph, invented if isinstance(invented, list) else ())
        if ignored := {n for n in graph["objects"] if object_lemma(n) in self.settings.ignored}:
            log.count("ignored objects left out", len(ignored))
            graph = without_objects(graph, ignored)
        if self.min_support is not None and is_usable(caption, self.keep_flagged):
            unsupported = unsupported_objects(caption, graph, self.min_support)
            log.count("unsupported objects left out", len(unsupported))
            graph = without_objects(graph, unsupported)
        return graph

    def counts(self, caption: Record) -> bool:
        if not is_usable(caption, self.keep_flagged):
            return False
        return self.keep_flagged or "graph-cut-off" not in flags_of(caption)

    def load(self) -> Work:
        return partial(self._merge, Merger(self.settings, self.device))

    def _merge(self, merger: Merger, chunk: tuple[list[Image], Listed]) -> Iterator[Record]:
        batch, listed = chunk
        usable = [
            {at: self.graph(caption) for at, caption in enumerate(own) if self.counts(caption)}
            for _, own in batch
        ]
        merger.prepare(graph for graphs in usable for graph in graphs.values())
        kept = "kept" if self.keep_flagged else None
        by = ",".join(self.by)
        signed = merger.signature(by=by, flagged=kept, support=self.min_support, **listed)
        for (key, captions), graphs in zip(batch, usable, strict=True):
            if key is None:
                yield from captions
                continue
            image = Located(dict(zip(self.by, key, strict=True)), where(captions[0]))
            try:
                merged = merger.merge(graphs, captions)
                union = {**image, "captions": captions, **merged, "by": [*self.by]}
                if self.settings.ignore:
                    union["ignored"] = sorted(self.settings.ignored)
                yield _finished(union, graphs, signed)
            except BadRecordError as error:
                if len(dumps(captions)) < limits.LINE_BYTES // 2:
                    image["captions"] = captions
                yield from log.failed(image, error)


def _finished(union: Record, graphs: dict[int, Graph], signed: str) -> Record:
    captions = union["captions"]
    if left_out := [index for index in range(len(captions)) if index not in graphs]:
        union["left_out"] = left_out
    made_by = Provenance(captions[index] for index in graphs).made_by("union", signed)
    union |= {KIND_FIELD: "union", "made_by": made_by}
    if (size := len(dumps(union))) >= limits.LINE_BYTES:
        raise BadRecordError(
            f"this image's union has {size / 2**20:,.0f} MB, over the limit of "
            f"{limits.LINE_BYTES >> 20} MB for a record. Drop its captions' large fields, or "
            "choose fewer captions with `capvar sample --per-image`."
        )
    log.count(FLAGGED, sum(not has_error(captions[index]) for index in left_out))
    log.count("unions")
    log.count("names merged", sum(merge["reason"] != "lemma" for merge in union["merges"]))
    return union


def _checked(record: Record, unions: Unions, seen: dict[str, set[str]]) -> list[Record]:
    """What passes on for a caption. Its language and source are added to `seen`."""
    log.count("captions")
    if has_failed(record):
        return [record]
    if is_bare_image(record):
        return []
    if kind_of(record) != "text" or not seen["langs"]:
        require_kind(record, "parsed")
    try:
        unions.key(record)
        checked_graph(record)
        if unions.min_support is not None:
            with log.muted():
                unions.graph(record)
        seen["langs"].add(language_of(record))
    except BadRecordError as error:
        return log.failed(record, error)
    if isinstance(record.get("source"), str):
        seen["sources"].add(record["source"])
    return [record]


def union_graphs(
    records: Iterable[Record],
    unions: Unions,
    is_sorted: bool,
    shard: Shard = WHOLE,
    engine: Engine = LOCAL,
    cores: int = 1,
) -> Iterator[Record]:
    seen: dict[str, set[str]] = {"langs": set(), "sources": set()}

    def keyed() -> Iterator[tuple[Key | None, Record]]:
        for record in log.progress(records, "union: reading"):
            if not shard.has(record):
                with log.muted():  # it counts for the signature, which all shards share
                    _checked(record, unions, seen)
                continue
            for checked in _checked(record, unions, seen):
                try:
                    yield unions.key(checked), checked
                except BadRecordError:  # it belongs to no image, and is passed on alone
                    yield None, checked

    def listed() -> Listed:
        return {
            name: (",".join(sorted(values)) or None) if len(values) <= 100 else str(len(values))
            for name, values in seen.items()
        }

    def chunks() -> Iterator[tuple[list[Image], Listed]]:
        batch: list[Image] = []
        images = (adjacent if is_sorted else gathered)(keyed())
        for image in log.progress(images, "union: merging", "images"):
            batch.append(image)
            if len(batch) == IMAGES_PER_BATCH or not has_more_soon(records):
                yield batch, listed()
                batch = []
        if batch:
            yield batch, listed()

    settings = unions.settings
    device = embedder_device(settings.model, unions.device) if settings.uses_encoder else "cpu"
    rest = chunks()
    first = list(islice(rest, 1))  # by now, all of an unsorted input has been counted
    if engine == LOCAL and device == "cpu":
        workers = log.current().counts["captions"] // CAPTIONS_PER_WORKER
        engine = Engine(jobs=min(workers, cores) or 1)
    more = partial(has_more_soon, records)
    yield from engine.map(unions.load, chain(first, rest), device=device, has_more_soon=more)
