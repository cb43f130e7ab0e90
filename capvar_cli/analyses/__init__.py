"""One module for each summary: its row's type, how rows are computed, and their Document."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypedDict, TypeVar

from capvar_cli.records.kinds import Row, kind_of
from capvar_cli.records.record import AnyRecord, Record, file_of
from capvar_cli.records.signatures import Provenance
from capvar_cli.registry import Registry
from capvar_cli.render.document import Document, cell
from capvar_cli.render.text import signatures

AnyRow = TypeVar("AnyRow", bound=AnyRecord)
MakeDocument = Callable[[Sequence[Any]], Document]
Maker = TypeVar("Maker", bound=MakeDocument)

MOST_DOTS = 20  # in a chart

# Of the stages before an analysis. A name in braces is a setting of that stage.
_METHODS = {
    "caption": "Texts were written by {model}, at temperature {temperature}.",
    "translate": "Texts were translated by {model}.",
    "sample": "A sample was drawn with seed {seed}.",
    "split": "The data was split {ratios}, with seed {seed}.",
    "parse-sg": "Each English text was parsed into a scene graph by the model {model}.",
    "ground": "Each object's support by its image was estimated by {model}.",
    "union": "Each image's graphs were merged in the mode `{merge}`, with WordNet {wordnet}.",
    "coverage": "Sets of {size} captions, grouped by `{group}`, were measured as the mean over all "
    "ways to draw them, or over {draws} draws where there were more.",
}
_INTERVALS = (
    "Intervals are 95% bootstrap intervals from {resamples} resamples, of images unless said "
    "otherwise, and are not corrected for their number."
)
# These say how a figure was made, and the analysis explains them where they matter.
_EXPLAINED_FLAGS = {"sampled", "length-gap", "extrapolated", "captions-left-out"}


class Interval(Row):
    low: float | None
    high: float | None


class Difference(TypedDict, total=False):
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    p: float | None


class Gain(TypedDict, total=False):
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    gain_percent: float | None
    baseline: float | None
    p: float | None


@dataclass
class Analysis:
    """Decorates the function that makes a Document of its rows."""

    name: str  # the kind of its rows
    order: int  # in the report
    row: type  # a TypedDict
    key: Sequence[str] = ()  # the fields that no two rows of one run share
    # The report gives each run a section of its own.
    run_of: Callable[[AnyRecord], Hashable] = lambda row: (file_of(row), repr(row.get("made_by")))

    def __call__(self, document: Maker) -> Maker:
        self.document: MakeDocument = document
        ANALYSES.add(self)
        return document


ANALYSES: Registry[Analysis] = Registry(
    __name__,
    also=[
        "capvar_cli.alttext.summary",
        "capvar_cli.studies.analysis",
        "capvar_cli.training.summary",
    ],
)


def split_by(rows: Iterable[AnyRow], name: str) -> dict[Any, list[AnyRow]]:
    parts: dict[Any, list[AnyRow]] = {}
    for row in rows:
        parts.setdefault(row.get(name), []).append(row)
    return parts


def ranked(rows: Iterable[AnyRow], name: str) -> list[AnyRow]:
    """Those with a value, the largest first."""
    return sorted((row for row in rows if row.get(name) is not None), key=lambda row: -row[name])


def ends(rows: Sequence[AnyRow], most: int) -> list[AnyRow]:
    """The first and the last ones, `most` in all."""
    return [*rows[: most // 2], *rows[-most // 2 :]] if len(rows) > most else list(rows)


def with_parts(row: AnyRecord, by: Sequence[str], values: Sequence[str | None]) -> Record:
    """The values of --by follow the row's first field. One that clashes with a field gets `by_`."""
    parts = {
        f"by_{name}" if row.get(name, value) != value else name: value
        for name, value in zip(by, values, strict=True)
        if value
    }
    return {**dict(islice(row.items(), 1)), **parts, **row}


def _filled(sentence: str, provenance: Provenance, *stages: str) -> str:
    def setting(name: re.Match[str]) -> str:
        return " or ".join(provenance.values(name[1], *stages)) or "(not recorded)"

    return re.sub(r"\{(\w+)\}", setting, sentence)


def method_of(rows: Iterable[AnyRecord], stage: str, sentence: str) -> str:
    """A Document's `method`. The names in braces are settings in that stage's signature."""
    return _filled(sentence, Provenance(rows), stage)


def methods_paragraph(provenance: Provenance, documents: Iterable[Document]) -> str:
    sentences = [_filled("The analysis used capvar {version}.", provenance)]
    for stage in provenance.stages():
        if stage in _METHODS:
            sentences.append(_filled(_METHODS[stage], provenance, stage))
    sentences += dict.fromkeys(document.method for document in documents if document.method)
    if provenance.values("resamples"):
        sentences.append(_filled(_INTERVALS, provenance))
    return " ".join(sentences)


def _untested_images(row: AnyRecord) -> int | None:
    """How many images a row rests on, if it lacks an interval."""
    if all(value is not None for name, value in row.items() if name.endswith("low")):
        return None
    counts = (row.get(name) for name in ("gain_images", "images", "texts"))
    return next((count for count in counts if isinstance(count, int)), None)


def _warnings(rows: Sequence[AnyRecord], flags: set[str]) -> Iterator[str]:
    """Those that any analysis can have, from its rows' flags and missing intervals."""
    from capvar_cli.statistics.inference import TOO_FEW, too_few

    if others := sorted(flags - _EXPLAINED_FLAGS):
        yield f"Some figures rest on flagged input: {cell(others)}."
    counts = [count for count in map(_untested_images, rows) if count and too_few(count)]
    if counts and (reason := too_few(max(counts))):
        yield reason if 2 * len(counts) > len(rows) else f"Some rows are untested. {reason}"
    else:
        yield from [r["reason"] for r in rows if str(r.get("reason")).startswith(TOO_FEW)][:1]


def own_document(kind: str, rows: Sequence[AnyRecord]) -> Document:
    """As a section of the report."""
    document = ANALYSES[kind].document(rows)
    rows = [row for row in rows if kind_of(row) not in ("text", "parsed")]  # as an audit's are
    flags = {str(f) for row in rows if isinstance(row.get("flags"), list) for f in row["flags"]}
    if "captions-left-out" in flags:
        # In the first note, which is the one that the shortest form keeps.
        first = [*document.notes[:1], "Captions with an error or a flag were left out."]
        document.notes = [" ".join(first), *document.notes[1:]]
    document.warnings = [*_warnings(rows, flags), *document.warnings]
    return document


def document_of(rows: Sequence[AnyRecord]) -> Document:
    """One that stands alone: with the methods of all stages, and their signatures."""
    document = own_document(kind_of(rows[0]), rows)
    document.method = methods_paragraph(Provenance(rows), [document])
    document.signatures = signatures(rows)
    return document
