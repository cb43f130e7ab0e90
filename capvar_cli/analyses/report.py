"""`report`: sort any rows into their analyses, and put their Documents on one page."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import langcodes

from capvar_cli import defaults, limits
from capvar_cli.analyses import ANALYSES, methods_paragraph, own_document
from capvar_cli.analyses.compare import compare_sets
from capvar_cli.analyses.concepts import distinctive_concepts
from capvar_cli.analyses.contributions import TOP, split_gains
from capvar_cli.analyses.gains import CoverageRows
from capvar_cli.analyses.inputs import Bootstrap, unit_of
from capvar_cli.analyses.overlap import measure_overlap
from capvar_cli.analyses.plan import growth_curves
from capvar_cli.analyses.report_images import ReportImages
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.store import ImageStore, read_unions
from capvar_cli.graphs.strays import SoundImages
from capvar_cli.measures.coverage import count_coverage
from capvar_cli.records import log
from capvar_cli.records.fields import has_failed
from capvar_cli.records.kinds import KIND_FIELD, is_audited, kind_of
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import AnyRecord, Record, file_of, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.records.sources import Place, name_of
from capvar_cli.records.spool import Spool
from capvar_cli.render.document import Document
from capvar_cli.render.page import as_page, check_document
from capvar_cli.text.languages import language_name

FDR = 0.05  # of the concepts that --analyse lists

_WRONG_VALUE = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError)
_REMEDIES = {
    "rank": "Run `capvar rank` without --per-image.",
    "score": "Run `capvar score` with --summary or --by.",
    "missing": "Run `capvar missing` without --per-image.",
    "coverage": "Run `capvar compare` on it first.",
    "parse-sg": "Run `capvar union` on it first, and then analyses such as `capvar overlap`.",
    "study": "Run `capvar study analyze` on it first.",
    "extract": "Run `capvar audit` on it first.",
    "pos": "Run `capvar pos` with --by.",
    "describe": "Run `capvar score --summary` on it first.",
}
_NO_GAIN = (
    "These captions cannot show what mixing {0}s gains. A gain needs two captions a {0}, and no "
    "image has that many in two {0}s. What one caption a {0} can show follows."
)
_WHY = (
    "Any second caption adds something, so captions from different {0}s have to be set against "
    "as many from the same {0}. Collect a second caption in each, for some of the images."
)
# The fields of rows that hold groups, alone, in lists, as keys or joined by `+`.
_GROUP_FIELDS = (
    "group", "groups", "set", "other", "added", "more_in", "baseline_set", "baseline_sets",
    "english_baseline_sets", "collect", "confusion", "rates", "system",
)  # fmt: skip


@cache
def _language_in_words(tag: str) -> str:
    """Anything but a known language stays as it is."""
    if "/" in tag:  # of `--group lang,source`
        first, rest = tag.split("/", 1)
        return f"{_language_in_words(first)}/{rest}"
    language, _, rest = tag.partition("-x-")
    if not langcodes.tag_is_valid(language) or tag in ("all", "und"):
        return tag
    name = language_name(language)
    if rest.startswith("via-"):
        return f"{name} via {_language_in_words(rest.removeprefix('via-'))}"
    # Two tags must not get one name.
    return name if tag == langcodes.standardize_tag(language) else f"{name} ({tag})"


def _in_words(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_in_words, value))
    if isinstance(value, dict):
        return {_in_words(key): _in_words(inner) for key, inner in value.items()}
    return "+".join(map(_language_in_words, value.split("+"))) if isinstance(value, str) else value


def _is_language(field: object) -> bool:
    return str(field).split(",")[0] == "lang"


def _with_languages_in_words(rows: list[AnyRecord]) -> list[AnyRecord]:
    """`de+ja` becomes `German+Japanese`."""
    stated = rows[0].get("group_field")
    if not any(map(_is_language, [stated] if stated else Provenance(rows[:1]).values("by"))):
        return rows
    return [{**row, **{n: _in_words(row[n]) for n in _GROUP_FIELDS if n in row}} for row in rows]


def _refusal(record: Record) -> CapvarError:
    stages = Provenance([record]).stages()
    remedy = next(
        (text for stage, text in _REMEDIES.items() if stage in stages),
        "Run an analysis first, such as `capvar stats --by lang`, or "
        "`capvar parse-sg | capvar union | capvar coverage | capvar compare`.",
    )
    fields = ", ".join(list(record)[:12]) or "none"
    return CapvarError(
        f"{where(record)}: this is no analysis's result (its fields are: {fields}). {remedy}"
    )


class _Intake:
    """Holds the rows of each run of an analysis, and gives the unions to a spool."""

    def __init__(self, records: Iterable[Record], spool: Spool) -> None:
        self.has_unions = False
        self.runs: dict[tuple[str, Hashable], list[AnyRecord]] = {}
        self.files: set[str] = set()
        self._keys: dict[Hashable, set[str]] = {}
        self._restarts: Counter[Hashable] = Counter()
        failed: list[Record] = []
        for record in records:
            self.files.add(file_of(record))
            if has_failed(record):
                if kind_of(record) == "text" and len(failed) < limits.REPORT_ROWS:
                    failed.append(record)
                continue
            kind = "audit" if is_audited(record) else kind_of(record)
            if kind == "union":
                self.has_unions = True
                spool.add(record)
            elif kind in ANALYSES:
                self.add(kind, record)
                log.count("rows")
            else:
                raise _refusal(record)
        # An audit's section names the pages that could not be read.
        for (kind, _), rows in self.runs.items():
            if kind == "audit":
                rows += [record for record in failed if file_of(record) == file_of(rows[0])]

    def _run(self, kind: str, row: AnyRecord) -> Hashable:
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

    def add(self, kind: str, row: AnyRecord) -> None:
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

    def documents(self) -> Iterator[Document]:
        for kind in sorted({kind for kind, _ in self.runs}, key=list(ANALYSES).index):
            runs = [rows for (of_kind, _), rows in self.runs.items() if of_kind == kind]
            for number, rows in enumerate(runs, 1):
                try:
                    document = own_document(kind, _with_languages_in_words(rows))
                    check_document(document)
                except _WRONG_VALUE as error:
                    raise CapvarError(
                        f"{where(rows[0])} and on: these rows are not as `{kind}` wrote them "
                        f"({type(error).__name__}: {error}). Give the report its whole output."
                    ) from error
                if len(runs) > 1:
                    run = ", ".join(filter(None, [f"run {number}", Path(file_of(rows[0])).name]))
                    document.title += f" ({run})"
                    document.headline = [f"{sentence} ({run})" for sentence in document.headline]
                yield document


def _usual_analyses(
    unions: Spool, store: ImageStore, sound: Callable[[ImageStore], SoundImages]
) -> tuple[list[AnyRecord], list[Document]]:
    """The rows of --analyse, and a Document for each analysis that has no answer."""
    store.provenance.require_uniform()
    bootstrap, counts = Bootstrap(defaults.RESAMPLES, seed=0), CoverageRows()
    coverage: Any = count_coverage(unions, store.group_field)
    unit = unit_of({"group_field": store.group_field})
    mixing, adding = f"Does mixing {unit}s cover more?", f"Which {unit} adds what?"
    questions: dict[str, Callable[[], Sequence[AnyRecord]]] = {
        mixing: lambda: compare_sets(counts.read(coverage), None, [], "holm", bootstrap),
        adding: lambda: split_gains(store, "objects", None, TOP, bootstrap.seed, counts),
        f"What do two {unit}s share?": lambda: measure_overlap(
            store, size=1, against=None, tests=False, correction="holm", bootstrap=bootstrap
        ),
        f"What does each {unit} mention more?": lambda: distinctive_concepts(store, FDR, TOP),
        "How does the union grow?": lambda: growth_curves(
            sound(store), [], 1, "objects", bootstrap
        ),
    }
    rows, unanswered, errors = list[AnyRecord](), [], []
    groups_with_two = (sum(len(own) > 1 for own in image.members.values()) for image in store)
    if len(store.groups) > 1 and max(groups_with_two) < 2:
        del questions[mixing], questions[adding]
        unanswered.append(Document(mixing, [_NO_GAIN.format(unit)], findings=[_WHY.format(unit)]))
    for question, analysis in questions.items():
        answer = "Nothing stands out clearly enough to rule out chance. More images may show more."
        try:
            with log.using(replace(log.current(), counts=Counter())):
                found = analysis()
        except CapvarError as error:
            found, answer = [], f"There is no answer: {error}"
            errors.append(error)
        rows += found
        unanswered += [] if found else [Document(question, findings=[answer])]
    if errors and not rows:
        raise errors[0]
    return rows, unanswered


def _nothing_in(name: str) -> Document:
    log.warn(f"there are no rows in {name}, and the page says so.")
    sentence = (
        f"There are no rows in {name}: the analysis that wrote it found nothing, or had nothing to "
        "read. Its own messages say which."
    )
    return Document(f"Nothing was found in {name}", [sentence])


def make_report(
    inputs: Sequence[Place],
    title: str,
    group: str | None,
    folder: Path | None,
    browse: int | None,
    figures: Path | None,
    analyse: Callable[[ImageStore], SoundImages] | None,
) -> str:
    """`analyse` asks for the usual analyses, and gives the captions that count in `plan`."""
    with Spool() as unions:
        intake, unanswered = _Intake(RecordReader(inputs), unions), list[Document]()
        firsts = (rows[0] for rows in intake.runs.values())
        group = group or next((r["group_field"] for r in firsts if "group_field" in r), "lang")
        if analyse and not intake.has_unions:
            raise CapvarError("--analyse needs unions. Run `capvar parse-sg | capvar union` first.")
        with read_unions(unions, group) as store:
            if analyse:
                rows, unanswered = _usual_analyses(unions, store, analyse)
                for row in rows:
                    intake.add(kind_of(row), row)
            empty = [Path(name).name for name in map(name_of, inputs) if name not in intake.files]
            documents = [*unanswered, *intake.documents(), *map(_nothing_in, empty)]
            # An answer that is missing for a reason opens the page, and the others close it.
            documents.sort(key=lambda document: not document.headline)
            galleries = [gallery for document in documents for gallery in document.examples]
            images = ReportImages(store, folder, _in_words if _is_language(group) else str)
            images.add_images(galleries, browse)
            images.illustrate(galleries)
    advice = sorted(images.advice)
    for sentence in advice:
        log.warn(sentence)
    if intake.has_unions and not intake.runs and not analyse:
        advice.append("These are only the images. For findings, add `--analyse`.")
    if not intake.has_unions and any("group_field" in rows[0] for rows in intake.runs.values()):
        advice.append("To see the captions behind the findings, give the report the unions too.")
    for row in chain(*intake.runs.values()):
        store.provenance.add(row)
    return as_page(
        documents,
        figures,
        images.ids,
        title=title,
        advice=advice,
        images=images,
        has_groups=any({"group", "groups"} & rows[0].keys() for rows in intake.runs.values()),
        has_photos=bool(folder),
        unit=unit_of({"group_field": group}),
        methods=methods_paragraph(store.provenance, documents),
        signatures=store.provenance.stages(),
    )
