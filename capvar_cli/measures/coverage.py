"""`coverage`: for each image and set of groups, the mean of each measure over all draws."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from math import comb
from typing import cast

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.engine.cache import content_key
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.errors import BadRecordError, CapvarError, UsageError, check_choice
from capvar_cli.graphs.graph import checked_graph
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.measures import draws as drawing
from capvar_cli.measures.draws import Draw, Drawer, GroupSet, of_equal_length
from capvar_cli.measures.sets import MEASURES, Context, DrawMeasure, Measure, word_counts
from capvar_cli.measures.sets.ranges import FieldRange, number_in
from capvar_cli.models.embedders import embedder_device
from capvar_cli.models.hub import check_model_name
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import COVERAGE_FIELDS, CoverageRow, marked
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.records.spool import Spool
from capvar_cli.records.streams import WHOLE, Shard
from capvar_cli.statistics.inference import Array

IMAGES_PER_BATCH = 256
LARGEST_DEFAULT_SIZE = 3


@dataclass(frozen=True)
class Coverage(Context):
    """What a run of `coverage` measures. It travels to the workers."""

    group: str = "lang"
    sets: Sequence[Sequence[str]] = ()
    size: int | None = None
    measures: Sequence[str] = ()  # none means all that the input allows
    range_of: Sequence[str] = ()
    length_tolerance: float | None = None  # None where lengths are not matched
    keep_flagged: bool = False
    max_draws: int = defaults.MAX_DRAWS
    max_sets: int = defaults.MAX_SETS
    seed: int = 0

    def __post_init__(self) -> None:
        for name in self.measures:
            check_choice(name, MEASURES, "--measure")
        if taken := [name for name in self.range_of if name in {*COVERAGE_FIELDS, "words"}]:
            raise UsageError(f"--range-of {taken[0]}: coverage has such a field. Rename yours.")
        if not all(0 < len(groups) <= limits.CAPTIONS_PER_SET for groups in self.sets):
            raise UsageError(f"--set takes 1 to {limits.CAPTIONS_PER_SET} groups, such as de,fr.")
        check_model_name(self.encoder)

    @cached_property
    def available(self) -> dict[str, Measure]:
        """Making them checks the user's files."""
        return {name: measure(self) for name, measure in MEASURES.items()}


@dataclass
class _CaptionCheck:
    """Finds a caption's faults while the input is read, and notes what the input allows."""

    run: Coverage
    seen_scores: set[str] = field(default_factory=set)
    is_all_english: bool = True

    def __call__(self, caption: Record) -> None:
        fields.stated_language(caption)
        if self.run.untranslated:
            fields.text_of(caption)
        try:
            fields.written_english(caption)
        except BadRecordError:
            if not self.run.untranslated:
                raise
            self.is_all_english = False
        if caption.get("graph") is not None:
            checked_graph(caption)
        self.seen_scores |= {f for f in self.run.range_of if not np.isnan(number_in(caption, f))}


def _choose_measures(run: Coverage, store: ImageStore, check: _CaptionCheck) -> list[str]:
    if unseen := min(set(run.range_of) - check.seen_scores, default=None):
        raise CapvarError(f"--range-of {unseen}: no caption has a number there. Check the name.")
    wanted = {*(run.measures or MEASURES), "words"}
    names = [name for name in MEASURES if name in wanted]
    asked = {*run.measures} if run.length_tolerance is None else {*run.measures, "words"}
    for is_possible, need, lack, remedy in (
        (store.has_graphs, "graphs", "have no graphs", "capvar parse-sg | capvar union"),
        (check.is_all_english, "english", "are not all translated", "capvar translate"),
    ):
        if not is_possible and (lost := [name for name in names if MEASURES[name].needs == need]):
            message = f"the captions {lack}, so {', '.join(lost)} cannot be measured."
            if asked & set(lost):
                raise CapvarError(f"{message} Run `{remedy}` first.")
            log.warn(f"{message} For those, run `{remedy}` first.")
            names = [name for name in names if name not in lost]
    return [name for name in names if name not in run.range_of]


def _choose_sets(run: Coverage, store: ImageStore) -> tuple[list[GroupSet], dict[str, str]]:
    """The sets, and what the signature says of them."""
    groups, size = store.groups, run.size
    named = [sum((store.resolve_set(name, "--set") for name in names), ()) for names in run.sets]
    if not named and not size:
        most = len(groups) if 1 < len(groups) < LARGEST_DEFAULT_SIZE else LARGEST_DEFAULT_SIZE
        size = store.usual_size(most)
    sets = drawing.plan_sets(groups, named, size, run.max_sets, run.seed)
    if all(len(set(members)) == 1 for members in sets) and not named:
        if len(groups) == 1:
            cause = f"all captions have one `{run.group}`. Try another --group"
        elif run.size:
            cause = f"--size {size} with {len(groups)} groups makes none. Name some with --set"
        else:
            cause = "most images lack two captions in some group. Name sets with --set or --size"
        log.warn(f"there are no mixed sets: {cause}.")
    stated = {"size": ",".join(map(str, sorted({len(members) for members in sets})))}
    if size and size > 1 and (possible := comb(len(groups), size)) > run.max_sets:
        log.warn(
            f"{len(groups)} groups make {possible:,} mixed sets of {size}, so a balanced sample of "
            f"{run.max_sets:,} is measured. Raise --max-sets, or name sets with --set."
        )
        stated["sets"] = f"sampled-{run.max_sets}-of-{possible}"
    if "sets" in stated or size != run.size:
        # The input chose them, so another shard's may differ, and `compare` has to notice.
        stated["plan"] = content_key(sets)[:8]
    return sets, stated


def _means(
    draws: Sequence[list[Draw]], measures: dict[str, DrawMeasure], sizes: dict[str, Array]
) -> Iterator[Record]:
    """For sets of one size, each with at least one draw. `sizes` are each caption's own."""
    stacked = np.array([*chain(*draws)])
    starts = np.cumsum([0, *map(len, draws[:-1])])
    values = np.array([measure(stacked) for measure in measures.values()], float)
    if sizes:
        # A spread is how far two of a draw's captions differ, on average. Sorted, a caption is
        # the larger one in as many pairs as there are captions before it.
        count = stacked.shape[1]
        ordered = np.sort([own[stacked] for own in sizes.values()])
        signs = 2 * np.arange(count) - count + 1
        values = np.vstack([values, ordered @ signs / max(comb(count, 2), 1)])
    totals = np.add.reduceat(np.nan_to_num(values), starts, axis=1)
    counts = np.add.reduceat(~np.isnan(values), starts, axis=1, dtype=float)
    means = np.round(totals / np.maximum(counts, 1), 12).astype(object)
    means[counts == 0] = None
    for row in means.T.tolist():
        found: Record = dict(zip(measures, row, strict=False))
        if sizes:
            found["spread"] = dict(zip(sizes, row[len(measures) :], strict=True))
        yield found


class _Measuring:
    """Turns batches of images into rows, in this process or in a worker."""

    def __init__(
        self,
        run: Coverage,
        sets: Sequence[GroupSet],
        about_sets: dict[str, str],
        names: Sequence[str],
        provenance: Provenance,
    ) -> None:
        self._run, measures = run, {name: run.available[name] for name in names}
        self._measures = measures | {name: FieldRange(name) for name in run.range_of}
        self._counted = [name for name in names if measures[name].is_count]
        if self._counted and "words" in self._measures:
            self._counted.append("words")
        self._drawers = [Drawer(groups, run.max_draws, run.seed) for groups in sets]
        signed = signature(
            group=run.group,
            **about_sets,
            length=None if run.length_tolerance is None else f"matched-{run.length_tolerance}",
            text="untranslated" if run.untranslated else None,
            flagged="kept" if run.keep_flagged else None,
            **{key: value for name in names for key, value in measures[name].signature().items()},
            ranges=",".join(run.range_of) or None,
            draws=run.max_draws,
            seed=run.seed,
        )
        self._made_by = provenance.made_by("coverage", signed)

    def __call__(self, batch: Sequence[Image]) -> Iterator[Record]:
        prepared = [measure.for_images(batch) for measure in self._measures.values()]
        for image, *measures in zip(batch, *prepared, strict=True):
            rows = self._rows(image, dict(zip(self._measures, measures, strict=True)))
            log.count("images")
            log.count("rows", len(rows))
            log.count("that the image cannot fill", sum("skipped" in row for row in rows))
            log.count("from sampled draws", sum(row["sampled"] for row in rows))
            yield from marked("coverage", rows, self._made_by)

    def _rows(self, image: Image, measures: dict[str, DrawMeasure]) -> list[Record]:
        tolerance = self._run.length_tolerance
        lengths = [] if tolerance is None else word_counts(image)
        tags = drawing.languages(image)
        rows = []
        filled: dict[int, list[tuple[Record, list[Draw]]]] = defaultdict(list)
        for drawer in self._drawers:
            draws, is_sample = drawer.draws(image)
            flags = {flag for group in drawer.groups for flag in image.flags.get(group, ())}
            row: Record = {"image": image.id, "set": drawer.name, "groups": list(drawer.groups)}
            row.update(group_field=self._run.group, **dict.fromkeys(measures))
            row.update(sampled=is_sample, flags=sorted(flags))
            if len(set(drawer.groups)) == 1:
                members = image.members.get(drawer.groups[0], ())
                row["langs"] = sorted({tags[at] for at in members})
            if not draws:
                row["skipped"] = drawer.shortage(image)
            elif alike := of_equal_length(draws, lengths, tolerance):
                filled[len(drawer.groups)].append((row, alike))
            else:
                row["skipped"] = "no draw has captions of about equal length"
            rows.append(row)
        for pair, sets in drawing.parallel_draws(image, tags).items():
            kept = [of_equal_length(draws, lengths, tolerance) for draws in sets.values()]
            if all(kept):
                parts: list[Record] = [{"groups": [*groups]} for groups in sets]
                rows[0].setdefault("parallel", {})[pair] = parts
                filled[2].extend(zip(parts, kept, strict=True))
        alone = np.arange(len(image.captions))[:, None]
        sizes = {name: measures[name](alone) for name in self._counted if filled}
        for same_size in filled.values():
            means = _means([draws for _, draws in same_size], measures, sizes)
            for (row, _), values in zip(same_size, means, strict=True):
                row.update(values)
        return rows


def coverage_rows(
    records: Iterable[Record], run: Coverage, shard: Shard, engine: Engine
) -> Iterator[CoverageRow]:
    """Sets are chosen from the whole input, so that each --shard of it has the same ones."""
    check = _CaptionCheck(run)
    _ = run.available  # a fault in the user's files is named before the input is read
    with Spool() as spool:
        store = ImageStore(spool, run.group, check, run.keep_flagged)
        store.read(records)
        if not store.ids:
            return
        sets, about_sets = _choose_sets(run, store)
        names = _choose_measures(run, store, check)
        in_shard = (image for image in store if shard.has_image(image.id))
        images = iter(log.progress(in_shard, "coverage: measuring", "images"))
        batches = iter(lambda: list(islice(images, IMAGES_PER_BATCH)), [])
        if not engine.is_in_process:  # a copy has loaded nothing, so it can be sent
            run = replace(run)
        load = partial(_Measuring, run, sets, about_sets, names, store.provenance)
        device = embedder_device(run.encoder, run.device)
        rows = engine.map(load, batches, device=device if "embedding" in names else "cpu")
        yield from cast(Iterator[CoverageRow], rows)


def count_coverage(unions: Iterable[Record], group: str) -> Iterator[CoverageRow]:
    """The rows of the default sets, with only the counts, which need no model."""
    counts = [name for name, measure in MEASURES.items() if measure.is_count]
    return coverage_rows(unions, Coverage(group=group, measures=counts), WHOLE, LOCAL)


def count_sets(store: ImageStore, sets: Sequence[GroupSet], count: str) -> Iterator[Record]:
    """The rows of these sets, with one count, for unions that have been read already."""
    run = Coverage(group=store.group_field)
    measuring = _Measuring(run, sets, {}, [count, "words"], store.provenance)
    return (row for image in store for row in measuring([image]))
