"""`report --analyse`: the analyses that most users want of their unions."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from capvar_cli.analyses.compare import compare_sets
from capvar_cli.analyses.concepts import distinctive_concepts
from capvar_cli.analyses.contributions import split_gains
from capvar_cli.analyses.growth import growth_curves
from capvar_cli.analyses.overlap import measure_overlap
from capvar_cli.analyses.shared.unions import ContentSettings
from capvar_cli.errors import CapvarError
from capvar_cli.measures.coverage import CoverageSettings, measure_coverage
from capvar_cli.measures.sets import MEASURES
from capvar_cli.records import log
from capvar_cli.records.log import FAILED
from capvar_cli.records.record import Record
from capvar_cli.render.document import Document


def usual_analyses(unions: Iterable[Record], group: str) -> tuple[list[Record], list[Document]]:
    """Their rows, and a section for each that has no answer. `unions` is read several times."""
    # Counts need no model, so a first report comes in seconds.
    counts = [name for name, measure in MEASURES.items() if measure.is_count]
    settings, sets = ContentSettings(group), CoverageSettings(group, measures=counts)
    inner = replace(log.current(), counts=Counter())
    questions: dict[str, Callable[[], list[Record]]] = {
        "Does mixing cover more?": lambda: compare_sets(measure_coverage(unions, sets)),
        "Which group adds what?": lambda: split_gains(unions, settings),
        "What do two groups share?": lambda: measure_overlap(unions, settings, size=1),
        "What does each group mention more?": lambda: distinctive_concepts(unions, group, top=10),
        "How does the union grow?": lambda: growth_curves(unions, settings),
    }
    rows, unanswered = [], []
    for question, analysis in questions.items():
        answer = "Nothing stands out clearly enough to rule out chance. More images may show more."
        try:
            with log.using(inner):
                found = analysis()
        except CapvarError as error:
            found, answer = [], f"There is no answer: {error}"
        rows += found
        unanswered += [] if found else [Document(question, findings=[answer])]
        # Each analysis meets the same faulty captions.
        if inner.counts[FAILED] and not log.current().counts[FAILED]:
            log.count(FAILED, inner.counts[FAILED])
    if not rows:
        raise CapvarError(unanswered[0].findings[0].removeprefix("There is no answer: "))
    return rows, unanswered
