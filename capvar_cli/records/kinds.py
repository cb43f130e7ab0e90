"""The kinds of record, and how each is told, so that a stage left out of a pipeline is named."""

from collections.abc import Iterable
from typing import NotRequired, TypedDict

from capvar_cli.errors import CapvarError
from capvar_cli.records.record import AnyRecord, Record, where

# Says what a row is. Texts do not have it: they come from users, and pass their fields on.
KIND_FIELD = "capvar_row"


class Graph(TypedDict):
    objects: list[str]
    attributes: list[list[str]]  # an object and its attribute
    relations: list[list[str]]  # a subject, a predicate and an object


class Verdict(TypedDict):
    """Whether a text states a fact, and its sentence that comes closest."""

    fact: str
    stated: bool
    probability: float
    sentence: str | None


class TextRecord(TypedDict, total=False):
    """docs/records.md explains the fields. Any others pass through."""

    image: str | int
    path: str
    text: str
    lang: str
    text_en: str
    source: str
    kind: str
    graph: Graph
    quoted: list[str]
    hedged: list[str]
    ungrounded: list[str]
    support: dict[str, float]
    facts: list[str]
    stated: float
    verdicts: list[Verdict]
    flags: list[str]
    error: str
    made_by: dict[str, str]


class Row(TypedDict):
    """What capvar makes of several texts. Each analysis declares its own rows' fields."""

    capvar_row: str
    made_by: dict[str, str]


class Merge(TypedDict):
    """A name that became another in a union."""

    name: str
    into: str
    reason: str
    score: float
    kind: NotRequired[str]  # `attribute` or `predicate`; an object has none
    of: NotRequired[list[str]]  # the things that it holds for, if not for all


class MergedGraph(TypedDict):
    """docs/merging.md explains the fields."""

    graph: Graph
    mentions: dict[str, list[list[int]]]
    names: NotRequired[list[list[str]]]
    size: dict[str, int]
    merges: list[Merge]


class UnionRecord(MergedGraph, Row):
    """It also has each field that `by` names."""

    image: NotRequired[str]
    by: list[str]
    captions: list[TextRecord]
    left_out: NotRequired[list[int]]
    ignored: NotRequired[list[str]]  # of --ignore, which a signature may give only by its digest


class EpochRow(TypedDict):
    """An epoch of `train-parser`. The scores are on `--dev`."""

    epoch: int
    loss: float
    tuple_f1: NotRequired[float]
    set_match: NotRequired[float]
    seconds: int


class CoverageRow(Row):
    """Every other field that holds a number is a measure."""

    image: str
    set: str
    groups: list[str]
    group_field: str
    spread: NotRequired[dict[str, float]]
    sampled: bool
    flags: list[str]
    skipped: NotRequired[str]
    langs: NotRequired[list[str]]
    parallel: NotRequired[dict[str, list[Record]]]


COVERAGE_FIELDS = frozenset({*CoverageRow.__annotations__, "error"})
# Rows stored without KIND_FIELD: the stage in their `made_by`, and a field that only they have.
_UNMARKED = {
    "overlap": ("overlap", "shared"),
    "overlap-tests": ("overlap", "other"),
    "concepts": ("concepts", "concept"),
    "growth": ("plan", "curve"),
    "budget": ("budget", "collect"),
    "missing": ("missing", "missing_share"),
    "audit-summary": ("audit-summary", "share"),
    "stats": ("stats", "mean_words"),
    "pos": ("pos-shares", "share"),
    "ngrams": ("ngrams", "ngram"),
    "similarity": ("similarity", "histogram"),
    "probe": ("probe", "confusion"),
    "score": ("score", "system"),
    "training": ("train-desc", "epoch"),
    "study": ("study-analysis", "analysis"),
}
_PIPELINE = {
    "text": ("a caption without a graph", ""),
    "parsed": ("a caption with a graph", "parse-sg"),
    "union": ("an image's union", "union"),
    "coverage": ("a row of coverage", "coverage"),
    "compare": ("a finding", "compare"),
}


def marked(kind: str, rows: Iterable[Record], made_by: dict[str, str]) -> list[Record]:
    return [{**row, KIND_FIELD: kind, "made_by": made_by} for row in rows]


def _is_from(record: AnyRecord, stage: str, field: str) -> bool:
    made_by = record.get("made_by")
    return field in record and isinstance(made_by, dict) and stage in made_by


def is_audited(record: AnyRecord) -> bool:
    return _is_from(record, "audit", "findings")


def kind_of(record: AnyRecord) -> str:
    """`text`, `parsed`, or the kind of a row."""
    if isinstance(stated := record.get(KIND_FIELD), str):
        return stated
    if "text" not in record and "caption" not in record:
        if "captions" in record and "mentions" in record:
            return "union"
        if "set" in record and "groups" in record:
            return "compare" if "measure" in record and "mean" in record else "coverage"
        if kinds := [kind for kind, sign in _UNMARKED.items() if _is_from(record, *sign)]:
            return kinds[0]
    return "text" if record.get("graph") is None else "parsed"


def require_kind(record: AnyRecord, wanted: str) -> None:
    """A caption with a graph is still a `text`."""
    found, order = kind_of(record), list(_PIPELINE)
    if found == wanted or (found, wanted) == ("parsed", "text"):
        return
    found = found if found in _PIPELINE else "compare"
    skipped = order[order.index(found) + 1 : order.index(wanted) + 1]
    commands = " | ".join(f"capvar {_PIPELINE[kind][1]}" for kind in skipped or [wanted])
    remedy = f"Run `{commands}` first." if skipped else f"Give it the output of `{commands}`."
    if wanted == "text":
        remedy = "Give it the output of `capvar extract` or `capvar import`."
    raise CapvarError(
        f"{where(record)}: this is {_PIPELINE[found][0]} (its fields are: "
        f"{', '.join(list(record)[:12]) or 'none'}), not {_PIPELINE[wanted][0]}. {remedy}"
    )
