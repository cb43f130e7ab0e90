"""`report`: sort any rows into their analyses, and put their sections on one page."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from pathlib import Path

from capvar_cli import limits
from capvar_cli.analyses import ANALYSES, methods_paragraph, own_document
from capvar_cli.analyses.shared.browser import browse
from capvar_cli.analyses.shared.examples import Examples
from capvar_cli.analyses.shared.naming import with_languages_in_words
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.kinds import KIND_FIELD, is_audited, kind_of
from capvar_cli.records.record import Record, file_of, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.records.sources import Place, name_of
from capvar_cli.records.spool import Spool
from capvar_cli.render.document import Document

_REMEDIES = {
    "score": "Run `capvar score` with --summary or --by.",
    "missing": "Run `capvar missing` without --per-image.",
    "coverage": "Run `capvar compare` on it first.",
    "parse-sg": "Run `capvar union` on it first, and then analyses such as `capvar overlap`.",
    "study": "Run `capvar study analyze` on it first.",
    "extract": "Run `capvar audit` on it first.",
    "pos": "Run `capvar pos` with --by.",
    "describe": "Run `capvar score --summary` on it first.",
}


def _refusal(record: Record, stages: Iterable[str]) -> CapvarError:
    remedy = next(
        (text for stage, text in _REMEDIES.items() if stage in stages),
        "Run an analysis first, such as `capvar stats --by lang`, or "
        "`capvar parse-sg | capvar union | capvar coverage | capvar compare`.",
    )
    fields = ", ".join(list(record)[:12]) or "none"
    return CapvarError(
        f"{where(record)}: this is no analysis's result (its fields are: {fields}). {remedy}"
    )


class Intake:
    """Holds the rows of each run of an analysis, and the first unions. A spool gets them all."""

    def __init__(
        self, records: Iterable[Record], most_unions: int, spool: Spool | None = None
    ) -> None:
        self.unions: list[Record] = []
        self.union_count = 0
        self.runs: dict[tuple[str, Hashable], list[Record]] = {}
        self.files: set[str] = set()
        self._keys: dict[Hashable, set[str]] = {}
        self._restarts: Counter[Hashable] = Counter()
        for record in records:
            self.files.add(file_of(record))
            if has_failed(record):
                continue
            kind = "audit" if is_audited(record) else kind_of(record)
            if kind == "union":
                self.union_count += 1
                self.unions += [record] if len(self.unions) < most_unions else []
                if spool is not None:
                    spool.add(record)
            elif kind in ANALYSES:
                self.add(kind, record)
                log.count("rows")
            else:
                made_by = record.get("made_by")
                raise _refusal(record, made_by if isinstance(made_by, dict) else ())

    def _run(self, kind: str, row: Record) -> Hashable:
        """Within a file, a row whose key has been seen starts the next run."""
        analysis = ANALYSES[kind]
        run = kind, analysis.run_of(row)
        if analysis.key:
            key, seen = repr([*map(row.get, analysis.key)]), self._keys.setdefault(run, set())
            if key in seen:
                self._restarts[run] += 1
                seen.clear()
            seen.add(key)
        return run, self._restarts[run]

    def add(self, kind: str, row: Record) -> None:
        required: set[str] = getattr(ANALYSES[kind].row, "__required_keys__", set())
        if lacking := sorted(required - {KIND_FIELD, *row}):
            raise CapvarError(
                f"{where(row)}: this row of `{kind}` lacks {', '.join(lacking)}. Give the report "
                "the analysis's whole output."
            )
        rows = self.runs.setdefault((kind, self._run(kind, row)), [])
        rows.append(row)
        if len(rows) > limits.REPORT_ROWS:
            raise CapvarError(
                f"{where(row)}: `{kind}` has more than {limits.REPORT_ROWS:,} rows, the limit of "
                "a report. Narrow it with --measure or --top."
            )

    def sections(self) -> list[Document]:
        sections = []
        for kind in sorted({kind for kind, _ in self.runs}, key=list(ANALYSES).index):
            runs = [rows for (of_kind, _), rows in self.runs.items() if of_kind == kind]
            for number, rows in enumerate(runs, 1):
                name = ", ".join(filter(None, [f"run {number}", Path(file_of(rows[0])).name]))
                sections += _sections(kind, rows, name if runs[1:] else "")
        return sections


def _sections(kind: str, rows: list[Record], run: str) -> list[Document]:
    try:
        section = own_document(kind, with_languages_in_words(rows))
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise CapvarError(
            f"{where(rows[0])} and on: these rows are not as `{kind}` wrote "
            f"them ({type(error).__name__}: {error}). Give the report its whole output."
        ) from error
    if run:
        section.title += f" ({run})"
        section.headline = [f"{sentence} ({run})" for sentence in section.headline]
    return [section]


def _nothing_in(name: str) -> Document:
    sentence = (
        f"There are no rows in {name}: the analysis that wrote it found nothing, or had nothing to "
        "read. Its own messages say which."
    )
    return Document(f"Nothing was found in {name}", [sentence])


def make_report(
    records: Iterable[Record],
    *,
    title: str = "capvar report",
    group: str | None = None,
    images: Path | None = None,
    browsed: int = 20,
    figures: Path | None = None,
    analyse: bool = False,
    inputs: Sequence[Place] = (),
) -> str:
    """With `figures`, each chart is also saved there. `inputs` without rows are named."""
    from capvar_cli.analyses.shared.usual import usual_analyses
    from capvar_cli.render.page import as_page

    with Spool() as unions:
        intake = Intake(records, browsed, unions)
        firsts = (rows[0] for rows in intake.runs.values())
        group = group or next(
            (row["group_field"] for row in firsts if "group_field" in row), "lang"
        )
        if analyse and not intake.union_count:
            raise CapvarError("--analyse needs unions. Run `capvar parse-sg | capvar union` first.")
        rows, unanswered = usual_analyses(unions, group) if analyse else ([], [])
        for row in rows:
            intake.add(kind_of(row), row)
        names = map(name_of, inputs)
        empty = [Path(name).name for name in names if name not in intake.files]
        empty = empty or ["the input"] * (not intake.files)
        if empty:
            log.warn(f"there are no rows in {', '.join(empty)}, and the page says so.")
        sections = [*intake.sections(), *unanswered, *map(_nothing_in, empty)]
        examples = Examples(sections, unions, group, images)
        provenance = Provenance(chain(intake.unions, *intake.runs.values()))
    advice = examples.advice
    if intake.union_count and not intake.runs and not analyse:
        advice = "These are only the images. For findings, add `--analyse`."
    return as_page(
        sections,
        figures,
        title=title,
        advice=advice,
        images=browse(intake.unions, group, images),
        image_count=intake.union_count,
        methods=methods_paragraph(provenance, sections),
        signatures=provenance.stages(),
    )
