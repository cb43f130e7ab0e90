"""`coverage`: for each image and set of groups, the mean of each measure over all draws."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import comb
from pathlib import Path

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.errors import BadRecordError, CapvarError, UsageError, check_choice
from capvar_cli.graphs.graph import graph_of
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.measures.draws import Draw, Drawer, GroupSet, about_equally_long, plan_sets
from capvar_cli.measures.sets import MEASURES, Context, DrawMeasure, Measure
from capvar_cli.measures.sets.counts import word_counts
from capvar_cli.measures.sets.ranges import FieldRange, number_in
from capvar_cli.models.embedders import embedder_device
from capvar_cli.models.names import check_model_name
from capvar_cli.records import log
from capvar_cli.records.fields import english_text, text_of
from capvar_cli.records.kinds import COVERAGE_FIELDS, marked
from capvar_cli.records.record import Record
from capvar_cli.records.shards import WHOLE, Shard
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.records.spool import Spool
from capvar_cli.statistics.inference import Array

IMAGES_PER_BATCH = 256
LARGEST_DEFAULT_SIZE = 3


@dataclass(frozen=True)
class CoverageSettings:
    group: str = "lang"
    sets: Sequence[Sequence[str]] = ()
    size: int | None = None
    measures: Sequence[str] = ()  # none means all that the input allows
    range_of: Sequence[str] = ()
    match_length: bool = False
    length_tolerance: float = defaults.LENGTH_TOLERANCE
    untranslated: bool = False
    model: str | None = None
    norms: Path | None = None
    liwc: Path | None = None
    keep_flagged: bool = False
    max_draws: int = defaults.MAX_DRAWS
    seed: int = 0
    max_sets: int = defaults.MAX_SETS
    use_cache: bool = True

    def __post_init__(self) -> None:
        for name in self.measures:
            check_choice(name, MEASURES, "--measure")
        if taken := [name for name in self.range_of if name in {*COVERAGE_FIELDS, "words"}]:
            raise UsageError(f"--range-of {taken[0]}: coverage has such a field. Rename yours.")
        if not all(0 < len(groups) <= limits.CAPTIONS_PER_SET for groups in self.sets):
            raise UsageError(f"--set takes 1 to {limits.CAPTIONS_PER_SET} groups, such as de,fr.")
        check_model_name(self.encoder)

    @property
    def encoder(self) -> str:
        usual = defaults.MULTILINGUAL_ENCODER if self.untranslated else defaults.ENGLISH_ENCODER
        return self.model or usual


class _CaptionCheck:
    """Finds a caption's faults while the input is read, and notes what the input allows."""

    def __init__(self, settings: CoverageSettings) -> None:
        self._settings = settings
        self.is_all_english = True
        self.unseen_scores = set(settings.range_of)

    def __call__(self, caption: Record) -> None:
        if self._settings.untranslated:
            text_of(caption)
        try:
            with log.muted() if self._settings.untranslated else nullcontext():
                english_text(caption)
        except BadRecordError:
            if not self._settings.untranslated:
                raise
            self.is_all_english = False
        if caption.get("graph") is not None:
            graph_of(caption)
        for field in self._settings.range_of:
            if not np.isnan(number_in(caption, field)):
                self.unseen_scores.discard(field)


def _choose_measures(
    settings: CoverageSettings, store: ImageStore, check: _CaptionCheck
) -> list[str]:
    if check.unseen_scores:
        field = min(check.unseen_scores)
        raise CapvarError(
            f"--range-of {field}: no caption has a number in `{field}`. Check the name."
        )
    names = [
        name for name in MEASURES if name in (settings.measures or MEASURES) or name == "words"
    ]
    asked = {*settings.measures, *(["words"] if settings.match_length else [])}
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
    return [name for name in names if name not in settings.range_of]


def _choose_sets(
    settings: CoverageSettings, store: ImageStore
) -> tuple[list[GroupSet], str | None]:
    """The sets, and for the signature how many were sampled of how many."""
    groups, size = store.groups, settings.size
    named = [
        tuple(group for name in names for group in store.resolve_set(name, "--set"))
        for names in settings.sets
    ]
    if not named and not size:
        most = len(groups) if 1 < len(groups) < LARGEST_DEFAULT_SIZE else LARGEST_DEFAULT_SIZE
        size = store.usual_size(most)
    sets = plan_sets(groups, named, size, settings.max_sets, settings.seed)
    if all(len(set(members)) == 1 for members in sets) and not named:
        if len(groups) == 1:
            cause = f"all captions have one `{settings.group}`. Try another --group"
        elif settings.size:
            cause = f"--size {size} with {len(groups)} groups makes none. Name some with --set"
        else:
            cause = "most images lack two captions in some group. Name sets with --set or --size"
        log.warn(f"there are no mixed sets: {cause}.")
    if not size or size == 1 or (possible := comb(len(groups), size)) <= settings.max_sets:
        return sets, None
    log.warn(
        f"{len(groups)} groups make {possible:,} mixed sets of {size}, so a balanced sample of "
        f"{settings.max_sets:,} is measured. Raise --max-sets, or name sets with --set."
    )
    return sets, f"sampled-{settings.max_sets}-of-{possible}"


def _spreads(sizes: Array, draws: Array) -> Array:
    """For each kind of size and each draw, how far two of its captions differ, on average."""
    count = draws.shape[1]
    # Sorted, a caption is the larger one in as many pairs as there are captions before it.
    signs = 2 * np.arange(count) - count + 1
    spreads: Array = np.sort(sizes[:, draws]) @ signs / max(comb(count, 2), 1)
    return spreads


def _means(
    draws: Sequence[list[Draw]], measures: dict[str, DrawMeasure], sizes: dict[str, Array]
) -> Iterator[Record]:
    """For sets of one size, each with at least one draw. `sizes` are each caption's own."""
    stacked = np.array([draw for of_set in draws for draw in of_set])
    starts = np.cumsum([0, *map(len, draws[:-1])])
    values = np.array([measure(stacked) for measure in measures.values()], float)
    if sizes:
        values = np.vstack([values, _spreads(np.array([*sizes.values()], float), stacked)])
    totals = np.add.reduceat(np.nan_to_num(values), starts, axis=1)
    counts = np.add.reduceat(~np.isnan(values), starts, axis=1, dtype=float)
    means = np.round(totals / np.maximum(counts, 1), 12).astype(object)
    means[counts == 0] = None
    for row in means.T.tolist():
        fields: Record = dict(zip(measures, row, strict=False))
        if sizes:
            fields["spread"] = dict(zip(sizes, row[len(measures) :], strict=True))
        yield fields


def _image_rows(
    image: Image,
    drawers: Sequence[Drawer],
    measures: dict[str, DrawMeasure],
    counted: Sequence[str],
    settings: CoverageSettings,
) -> list[Record]:
    lengths = word_counts(image) if settings.match_length else []
    rows: list[Record] = []
    filled: dict[int, list[tuple[Record, list[Draw]]]] = {}
    for drawer in drawers:
        skipped = drawer.shortage(image)
        draws, is_sample = ([], False) if skipped else drawer.draws(image)
        if not skipped and not draws:
            skipped = "every draw holds a text and its own copy"
        if draws and settings.match_length:
            draws = [d for d in draws if about_equally_long(d, lengths, settings.length_tolerance)]
            skipped = None if draws else "no draw has captions of about equal length"
        flags = {flag for group in drawer.groups for flag in image.flags.get(group, ())}
        row: Record = {"image": image.id, "set": drawer.name, "groups": list(drawer.groups)}
        row.update(group_field=settings.group, **dict.fromkeys(measures))
        row.update(sampled=is_sample, flags=sorted(flags))
        if skipped:
            row["skipped"] = skipped
        else:
            filled.setdefault(len(drawer.groups), []).append((row, draws))
        rows.append(row)
    alone = np.arange(len(image.captions))[:, None]
    sizes = {name: measures[name](alone) for name in counted if filled}
    for same_size in filled.values():
        means = _means([draws for _, draws in same_size], measures, sizes)
        for (row, _), values in zip(same_size, means, strict=True):
            row.update(values)
    return rows


def _measures(names: Iterable[str], settings: CoverageSettings, device: str) -> dict[str, Measure]:
    files = settings.norms, settings.liwc
    context = Context(settings.encoder, settings.untranslated, *files, settings.use_cache, device)
    return {name: MEASURES[name](context) for name in names}


class _Measuring:
    def __init__(
        self,
        settings: CoverageSettings,
        sets: Sequence[GroupSet],
        built_in: Sequence[str],
        provenance: Provenance,
        sampled: str | None,
        device: str,
        begun: dict[str, Measure] | None,
    ) -> None:
        self._settings = settings
        measures = begun or _measures(built_in, settings, device)
        self._measures = [measures[name] for name in built_in]
        self._measures += map(FieldRange, dict.fromkeys(settings.range_of))
        self._drawers = [Drawer(groups, settings.max_draws, settings.seed) for groups in sets]
        signed = signature(
            group=settings.group,
            size=",".join(map(str, sorted({len(groups) for groups in sets}))),
            sets=sampled,
            length=f"matched-{settings.length_tolerance}" if settings.match_length else None,
            text="untranslated" if settings.untranslated else None,
            flagged="kept" if settings.keep_flagged else None,
            **{
                key: value
                for measure in self._measures
                for key, value in measure.signature().items()
            },
            ranges=",".join(settings.range_of) or None,
            draws=settings.max_draws,
            seed=settings.seed,
        )
        self._made_by = provenance.made_by("coverage", signed)

    def __call__(self, batch: Sequence[Image]) -> Iterator[Record]:
        settings = self._settings
        names = [measure.name for measure in self._measures]
        counted = [measure.name for measure in self._measures if measure.is_count]
        counted += ["words"] * (bool(counted) and "words" in names)
        prepared = [measure.for_images(batch) for measure in self._measures]
        for image, *measures in zip(batch, *prepared, strict=True):
            by_name = dict(zip(names, measures, strict=True))
            rows = _image_rows(image, self._drawers, by_name, counted, settings)
            log.count("images")
            log.count("rows", len(rows))
            log.count("that the image cannot fill", sum("skipped" in row for row in rows))
            log.count("from sampled draws", sum(row["sampled"] for row in rows))
            yield from marked("coverage", rows, self._made_by)


def measure_coverage(
    records: Iterable[Record],
    settings: CoverageSettings = CoverageSettings(),
    *,
    shard: Shard = WHOLE,
    engine: Engine = LOCAL,
    device: str = "auto",
) -> Iterator[Record]:
    """Sets are chosen from the whole input, so that every shard has the same ones."""
    # Making them checks the user's files, before the input is read.
    measures = _measures(MEASURES, settings, device)
    begun, check = measures if engine.is_in_process else None, _CaptionCheck(settings)

    def look_ahead(image: Image) -> None:
        if begun and shard.has_image(image.id):
            for name in dict.fromkeys(settings.measures or begun):
                begun[name].look_ahead(image)

    with Spool() as spool:
        store = ImageStore(spool, settings.group, check, settings.keep_flagged)
        store.look_ahead = look_ahead
        store.read(records)
        if not store.ids:
            return
        sets, sampled = _choose_sets(settings, store)
        built_in = _choose_measures(settings, store, check)
        in_shard = (image for image in store if shard.has_image(image.id))
        images = iter(log.progress(in_shard, "coverage: measuring", "images"))
        yield from engine.map(
            partial(_Measuring, settings, sets, built_in, store.provenance, sampled, device, begun),
            iter(lambda: list(islice(images, IMAGES_PER_BATCH)), []),
            device=embedder_device(settings.encoder, device) if "embedding" in built_in else "cpu",
        )
