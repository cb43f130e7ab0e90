"""The range of a score within a set."""

import math
from collections.abc import Sequence

import numpy as np

from capvar_cli.errors import BadRecordError
from capvar_cli.graphs.store import Image
from capvar_cli.measures.sets import MEASURES, DrawMeasure, Measure
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import Provenance
from capvar_cli.render.tables import cell


def score_range(scores: Sequence[float]) -> DrawMeasure:
    """A draw in which a caption has no score has no range."""
    values = np.array(scores)
    return lambda draws: np.ptp(values[draws], axis=1)


def number_in(caption: Record, field: str) -> float:
    """Numbers that came from a spreadsheet as text count too."""
    value = caption.get(field)
    if value is None or value == "":
        return math.nan
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise BadRecordError(
            f"`{field}` is {str(value)[:40]!r}, and --range-of needs a number such as 12.5."
        )
    return number


class FieldRange(Measure):
    """Of the user's own numbers, by --range-of."""

    def __init__(self, name: str) -> None:
        self.name, self.label = name, f"Your {cell(name)} range"

    def for_image(self, image: Image) -> DrawMeasure:
        return score_range([number_in(caption, self.name) for caption in image.captions])


def measure_of(row: Record) -> Measure | type[Measure]:
    """What a finding's `measure` is. The user's own `tone` is not the approximated one."""
    provenance = Provenance()
    provenance.add(row)
    own = [name for s in provenance.signatures("coverage") for name in s.listed("ranges")]
    name = row["measure"]
    return MEASURES[name] if name in MEASURES and name not in own else FieldRange(name)
