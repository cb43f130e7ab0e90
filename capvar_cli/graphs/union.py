"""`union`: one merged graph for each image."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from capvar_cli import limits
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.errors import BadRecordError, UsageError
from capvar_cli.graphs.graph import Graph, graph_of, without_objects
from capvar_cli.graphs.merger import Merger, MergeSettings
from capvar_cli.graphs.names import object_lemma
from capvar_cli.graphs.support import unsupported_objects
from capvar_cli.models.embedders import embedder_device
from capvar_cli.models.names import check_model_name
from capvar_cli.records import log
from capvar_cli.records.batches import has_more_soon
from capvar_cli.records.fields import flags_of, group_of, language_of
from capvar_cli.records.groups import adjacent, gathered
from capvar_cli.records.inclusion import (
    FLAGGED,
    has_error,
    has_failed,
    is_bare_image,
    is_usable,
)
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import UnionRecord, kind_of, marked, require_kind
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.shards import WHOLE, Shard
from capvar_cli.records.signatures import Provenance

IMAGES_PER_BATCH = 128
GRAPHS_AHEAD = 4096
OWN_FIELDS = frozenset(UnionRecord.__annotations__)

Key = tuple[str, ...]
Image = tuple[Key | None, list[Record]]
# The languages and sources of the input, for the signature.
Listed = dict[str, str | None]


@dataclass(frozen=True)
class _Filter:
    """Which captions, and which of their objects, go into a union."""

    keep_flagged: bool
    min_support: float | None
    ignored: frozenset[str]

    def graph(self, caption: Record) -> Graph:
        graph, invented = graph_of(caption), caption.get("ungrounded")
        if "ungrounded" in flags_of(caption) and not self.keep_flagged:
            log.count("with ungrounded objects left out")
            graph = without_objects(graph, invented if isinstance(invented, list) else ())
        if ignored := {name for name in graph["objects"] if object_lemma(name) in self.ignored}:
            log.count("ignored objects left out", len(ignored))
            graph = without_objects(graph, ignored)
        if self.min_support is not None and is_usable(caption, self.keep_flagged):
            unsupported = unsupported_objects(caption, graph, self.min_support)
            log.count("unsupported objects left out", len(unsupported))
            graph = without_objects(graph, unsupported)
        return graph

    def graphs(self, captions: list[Record]) -> dict[int, Graph]:
        return {
            index: self.graph(caption)
            for index, caption in enumerate(captions)
            if is_usable(caption, self.keep_flagged)
        }

    def signature(self) -> dict[str, object]:
        return {"flagged": "kept" if self.keep_flagged else None, "support": self.min_support}


class _Intake:
    """Checks each caption, and finds its image."""

    def __init__(self, by: Sequence[str], wanted: _Filter, shard: Shard) -> None:
        self._seen: dict[str, set[str]] = {"langs": set(), "sources": set()}
        self._by, self._wanted, self._shard = by, wanted, shard
        self.look_ahead: Callable[[list[Graph]], None] | None = None
        self._unseen: list[Graph] = []

    def keyed(self, records: Iterable[Record]) -> Iterator[tuple[Key | None, Record]]:
        """The key is None for a record that belongs to no image, which is passed on alone."""
        for record in log.progress(records, "union: reading"):
            is_own = self._shard.has(record)
            # Other shards' captions count too, so that all shards get one signature.
            with nullcontext() if is_own else log.muted():
                passed = self._checked(record, is_own)
            for checked in passed:
                try:
                    yield self._key(checked), checked
                except BadRecordError:
                    yield None, checked

    def _checked(self, record: Record, is_own: bool) -> list[Record]:
        log.count("captions")
        if has_failed(record):
            return [record] * is_own
        if is_bare_image(record):
            return []
        if kind_of(record) != "text" or not self._seen["langs"]:
            require_kind(record, "parsed")
        try:
            self._key(record)
            with log.muted():
                graph = self._wanted.graph(record)
            self._seen["langs"].add(language_of(record))
        except BadRecordError as error:
            return log.failed(record, error) * is_own
        if isinstance(record.get("source"), str):
            self._seen["sources"].add(record["source"])
        if is_own and self.look_ahead:
            self._unseen.append(graph)
            if len(self._unseen) == GRAPHS_AHEAD:
                self.look_ahead(self._unseen)
                self._unseen = []
        return [record] * is_own

    def _key(self, record: Record) -> Key:
        return tuple(group_of(record, field) for field in self._by)

    def listed(self) -> Listed:
        return {
            name: (",".join(sorted(values)) or None) if len(values) <= 100 else str(len(values))
            for name, values in self._seen.items()
        }


class _Merging:
    def __init__(
        self, settings: MergeSettings, by: Sequence[str], wanted: _Filter, device: str
    ) -> None:
        self.merger, self._by = Merger(settings, device), by
        self._wanted = wanted

    def __call__(self, chunk: tuple[list[Image], Listed]) -> Iterator[Record]:
        (batch, listed), by = chunk, self._by
        usable = [self._wanted.graphs(captions) for _, captions in batch]
        self.merger.prepare(usable)
        signed = self.merger.signature(by=",".join(by), **self._wanted.signature(), **listed)
        for (key, captions), graphs in zip(batch, usable, strict=True):
            if key is None:
                yield from captions
                continue
            image = Located(dict(zip(by, key, strict=True)), where(captions[0]))
            try:
                union = {**image, "captions": captions, **self.merger.merge(graphs)}
                union = _described({**union, "by": list(by)}, graphs, signed)
                _check_size(union)
            except BadRecordError as error:
                if len(dumps(captions)) < limits.LINE_BYTES // 2:
                    image["captions"] = captions
                yield from log.failed(image, error)
                continue
            _count(union)
            yield union


def union_graphs(
    records: Iterable[Record],
    settings: MergeSettings = MergeSettings(),
    *,
    by: Sequence[str] = ("image",),
    keep_flagged: bool = False,
    min_support: float | None = None,
    is_sorted: bool = False,
    shard: Shard = WHOLE,
    engine: Engine = LOCAL,
    device: str = "auto",
) -> Iterator[Record]:
    check_model_name(settings.model)
    if not by or OWN_FIELDS & set(by):
        raise UsageError("--by takes fields of the captions, such as `image` or `image,lang`.")
    if shard.total > 1 and "image" not in by:
        raise UsageError("--shard divides by image, and would split these unions. Change --by.")
    wanted = _Filter(keep_flagged, min_support, settings.ignored)
    intake = _Intake(by, wanted, shard)

    def chunks() -> Iterator[tuple[list[Image], Listed]]:
        batch: list[Image] = []
        images = (adjacent if is_sorted else gathered)(intake.keyed(records))
        for image in log.progress(images, "union: merging", "images"):
            batch.append(image)
            if len(batch) == IMAGES_PER_BATCH or not has_more_soon(records):
                yield batch, intake.listed()
                batch = []
        yield from [(batch, intake.listed())] if batch else []

    def in_this_process() -> _Merging:
        """Unsorted input has to end before any image is whole, but its names can be embedded."""
        merging = load()
        intake.look_ahead = merging.merger.look_ahead
        return merging

    load = partial(_Merging, settings, by, wanted, device)
    yield from engine.map(
        in_this_process if engine.is_in_process and not is_sorted else load,
        chunks(),
        device=embedder_device(settings.model, device) if settings.uses_encoder else "cpu",
        has_more_soon=partial(has_more_soon, records),
    )


def _described(union: Record, graphs: dict[int, Graph], signed: str) -> Record:
    provenance, captions = Provenance(), union["captions"]
    for index in graphs:
        provenance.add(captions[index])
    if left_out := [index for index in range(len(captions)) if index not in graphs]:
        union["left_out"] = left_out
    return marked("union", [union], provenance.made_by("union", signed))[0]


def _check_size(union: Record) -> None:
    if (size := len(dumps(union))) >= limits.LINE_BYTES:
        raise BadRecordError(
            f"this image's union has {size / 2**20:,.0f} MB, over the limit of "
            f"{limits.LINE_BYTES >> 20} MB for a record. Drop its captions' large fields, or "
            "choose fewer captions with `capvar sample --per-image`."
        )


def _count(union: Record) -> None:
    left_out = (union["captions"][index] for index in union.get("left_out", ()))
    log.count(FLAGGED, sum(not has_error(caption) for caption in left_out))
    log.count("unions")
    log.count("names merged", sum(merge["reason"] != "lemma" for merge in union["merges"]))
