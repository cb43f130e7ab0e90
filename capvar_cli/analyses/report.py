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

Rows = list[AnyRecord]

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
# The fields of rows that hold groups, alone, in lists, as keys or joined by `+`.
_GROUP_FIELDS = (
    "group groups set other added more_in baseline_set baseline_sets english_baseline_sets "
    "collect confusion rates system"
).split()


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


def _with_languages_in_words(rows: Rows) -> Rows:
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
        self.runs: dict[str, list[Rows]] = {}  # by kind
        self.files: set[str] = set()
        self._latest: dict[Hashable, tuple[Rows, set[str]]] = {}  # with the keys of its rows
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
        for rows in self.runs.get("audit", ()):
            rows += [record for record in failed if file_of(record) == file_of(rows[0])]

    def add(self, kind: str, row: AnyRecord) -> None:
        """Within a file, a row whose key has been seen starts the next run."""
        analysis = ANALYSES[kind]
        required: set[str] = getattr(analysis.row, "__required_keys__", set())
        if lacking := sorted(required - {KIND_FIELD, *row}):
            raise CapvarError(
                f"{where(row)}: this row of `{kind}` lacks {', '.join(lacking)}. Give the report "
                "the analysis's whole output."
            )
        run, key = (kind, analysis.run_of(row)), repr([*map(row.get, analysis.key)])
        rows, seen = self._latest.get(run, ([], set()))
        if not rows or (analysis.key and key in seen):
            rows, seen = self._latest[run] = [], set()
            self.runs.setdefault(kind, []).append(rows)
        rows.append(row)
        seen.add(key)
        if len(rows) > limits.REPORT_ROWS:
            raise CapvarError(
                f"{where(row)}: `{kind}` has more than {limits.REPORT_ROWS:,} rows, the limit of "
                "a report. Narrow it with --measure or --top."
            )

    def documents(self) -> Iterator[Document]:
        for kind in sorted(self.runs, key=list(ANALYSES).index):
            runs = self.runs[kind]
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


def _analyse(
    unions: Spool, store: ImageStore, sound: Callable[[ImageStore], SoundImages], intake: _Intake
) -> Iterator[Document]:
    """Adds the usual analyses' rows to the intake. Each that has none gets a Document."""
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
    groups_with_two = (sum(len(own) > 1 for own in image.members.values()) for image in store)
    if len(store.groups) > 1 and max(groups_with_two) < 2:
        del questions[mixing], questions[adding]
        answer = (
            f"These captions cannot show what mixing {unit}s gains. A gain needs two captions a "
            f"{unit}, and no image has that many in two {unit}s. What one caption a {unit} can "
            "show follows."
        )
        yield Document(mixing, [answer]).add(
            f"Any second caption adds something, so captions from different {unit}s have to be set "
            f"against as many from the same {unit}. Collect a second caption in each, for some of "
            "the images."
        )
    errors, has_rows = [], False
    for question, analysis in questions.items():
        answer = "Nothing stands out clearly enough to rule out chance. More images may show more."
        try:
            with log.using(replace(log.current(), counts=Counter())):
                rows = analysis()
        except CapvarError as error:
            rows, answer = [], f"There is no answer: {error}"
            errors.append(error)
        for row in rows:
            intake.add(kind_of(row), row)
            has_rows = True
        if not rows:
            yield Document(question, findings=[answer])
    if errors and not has_rows:
        raise errors[0]


def _nothing_in(file: str) -> Document:
    name = Path(file).name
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
        intake, documents = _Intake(RecordReader(inputs), unions), list[Document]()
        firsts = [rows[0] for rows in chain(*intake.runs.values())]
        stated = [row["group_field"] for row in firsts if "group_field" in row]
        group = group or next(iter(stated), "lang")
        if analyse and not intake.has_unions:
            raise CapvarError("--analyse needs unions. Run `capvar parse-sg | capvar union` first.")
        with read_unions(unions, group) as store:
            if analyse:
                documents += _analyse(unions, store, analyse, intake)
            documents += intake.documents()
            documents += (_nothing_in(n) for n in map(name_of, inputs) if n not in intake.files)
            # An answer that is missing for a reason opens the page, and the others close it.
            documents.sort(key=lambda document: not document.headline)
            galleries = [gallery for document in documents for gallery in document.examples]
            images = ReportImages(store, folder, _in_words if _is_language(group) else str)
            images.add_images(galleries, browse)
            images.illustrate(galleries)
    advice, runs = sorted(images.advice), list(chain(*intake.runs.values()))
    for sentence in advice:
        log.warn(sentence)
    if intake.has_unions and not runs and not analyse:
        advice.append("These are only the images. For findings, add `--analyse`.")
    if stated and not intake.has_unions:
        advice.append("To see the captions behind the findings, give the report the unions too.")
    for row in chain(*runs):
        store.provenance.add(row)
    return as_page(
        documents,
        figures,
        images.ids,
        title=title,
        advice=advice,
        images=images,
        has_groups=any({"group", "groups"} & rows[0].keys() for rows in runs),
        has_photos=bool(folder),
        unit=unit_of({"group_field": group}),
        methods=methods_paragraph(store.provenance, documents),
        signatures=store.provenance.stages(),
    )
