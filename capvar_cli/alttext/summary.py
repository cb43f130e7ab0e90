"""`audit --summary`: how many images have which text, averaged over articles."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NotRequired

import numpy as np

from capvar_cli import defaults
from capvar_cli.alttext.rules import RULES, SEVERITIES
from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.examples import MOST_PHOTOS
from capvar_cli.analyses.shared.rows import Interval
from capvar_cli.records.inclusion import has_error
from capvar_cli.records.kinds import TextRecord, marked
from capvar_cli.records.log import counted
from capvar_cli.records.record import Record, file_of
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.render.cells import Lines, estimate, grids, page
from capvar_cli.render.sections import Card, Gallery, Section, figure, point, ranked
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import FEWEST_IMAGES, Array
from capvar_cli.statistics.ratios import Ratios

SHARES = {
    "caption": "With a caption",
    "alt": "With alt text",
    "useful_alt": "With useful alt text",
}
# A summary carries so many images with findings, for its page. An audit's own records carry all.
WORST_CASES = 2000
OPEN_PAGES = 10
_LONGEST_TEXT = 1000
_OF_A_CASE = ("location", "article", "image", "path", "description", "caption", "findings")


class AuditRow(Interval):
    measure: str
    share: float | None
    count: int
    images: int
    articles: int
    exempt: int
    worst: NotRequired[list[Record]]


def _rank(finding: Record) -> tuple[int, int]:
    """The worst is the lowest: by severity, and then in the order of the rules."""
    return SEVERITIES.index(finding["severity"]), [*RULES, finding["rule"]].index(finding["rule"])


def _urgency(image: Record) -> tuple[tuple[int, int], int, bool]:
    """At an equal finding, an image that no caption speaks for comes first."""
    return min(map(_rank, image["findings"])), -len(image["findings"]), bool(image["caption"])


def _case(image: Record) -> Record:
    return {
        name: value[:_LONGEST_TEXT] + "…"
        if isinstance(value, str) and value[_LONGEST_TEXT:]
        else value
        for name, value in ((name, image.get(name)) for name in _OF_A_CASE)
    }


def summarise_audit(
    audited: Iterable[Record], resamples: int = defaults.RESAMPLES, seed: int = 0
) -> list[Record]:
    """A row for each of SHARES and each rule. Decoration and hidden images are not counted."""
    measures, provenance, exempt = [*SHARES, *RULES], Provenance(), 0
    counts: defaultdict[str, Array] = defaultdict(lambda: np.zeros(len(measures) + 1))
    worst: list[Record] = []
    for image in (image for image in audited if not has_error(image)):
        provenance.add(image)
        found = {finding["rule"]: finding["severity"] for finding in image["findings"]}
        if image["alt_status"] in ("empty", "hidden", "computed") and not found:
            exempt += 1
            continue
        has_alt = bool(image["description"])
        is_useful = has_alt and set(found.values()) <= {"note"}
        row = [bool(image["caption"]), has_alt, is_useful, *(rule in found for rule in RULES), 1]
        counts[str(image.get("article") or image["image"])] += row
        worst += [_case(image)] if found else []
        if len(worst) > 2 * WORST_CASES:
            worst = heapq.nsmallest(WORST_CASES, worst, _urgency)
    if not counts:
        return []
    table = np.array([counts[article] for article in sorted(counts)])
    totals, signed = table.sum(0), signature(unit="article", resamples=resamples, seed=seed)
    shares = Ratios(table[:, :-1] / table[:, -1:], np.ones_like(table[:, :-1]), resamples, seed)
    rows: list[Record] = [
        {"measure": measure, **shares.estimate(at).fields("share"), "count": int(totals[at])}
        | {"images": int(totals[-1]), "articles": len(table), "exempt": exempt}
        for at, measure in enumerate(measures)
    ]
    rows[0]["worst"] = heapq.nsmallest(WORST_CASES, worst, _urgency)
    return marked("audit-summary", rows, provenance.made_by("audit-summary", signed))


def share_name(row: Record) -> str:
    return SHARES.get(row["measure"]) or cell(row["measure"])


def summary_lines(rows: Sequence[Record]) -> Lines:
    tables: Lines = {}
    for row in rows:
        title = "Images" if row["measure"] in SHARES else "Finding"
        if title == "Images" or row["count"]:
            line = {title: share_name(row), "Count": f"{row['count']:,}"}
            line["Share, per article"] = estimate(row, "share", "", ".1%")
            tables.setdefault(title, []).append(line)
    return tables


def summary_note(row: Record) -> str:
    intervals = "Intervals are 95%, resampling articles."
    if row["low"] is None:
        intervals = f"Too few articles for intervals, which need {FEWEST_IMAGES}."
    return (
        f"Of {row['images']:,} images in {row['articles']:,} articles; {row['exempt']:,} more are "
        "hidden, marked as decoration, or have alt text that a template computes. Useful alt text "
        f"has no error and no warning. {intervals}"
    )


def summary_table(rows: Sequence[Record]) -> str:
    return page(grids(summary_lines(rows)), summary_note(rows[0]), rows)


TITLE = "How good is the alt text?"


def _tally(cases: Iterable[Record]) -> str:
    counts = Counter(finding["severity"] for case in cases for finding in case["findings"])
    return ", ".join(counted(n, f"{name}s") for name in SEVERITIES if (n := counts[name]))


def _card(case: Record) -> Card:
    notes = [
        f"{finding['severity'].capitalize()}: {cell(finding['reason'])} [{finding['rule']}]"
        for finding in sorted(case["findings"], key=_rank)
    ]
    texts = {"Alt text": case["description"], "Caption": case["caption"], "At": case["location"]}
    notes += [f"{name}: {cell(text)}" for name, text in texts.items() if text]
    return Card(cell(case["image"]), notes, str(case["image"]), str(case.get("path") or ""))


def _by_page(cases: Iterable[Record]) -> list[Gallery]:
    """The page with the worst finding comes first, and of two such the one with more of them."""
    pages: defaultdict[str, list[Record]] = defaultdict(list)
    for case in sorted(cases, key=_urgency):
        pages[cell(case["article"] or case["location"].rpartition(":")[0]) or "Images"].append(case)

    def urgency(name: str) -> tuple[tuple[int, int], int]:
        ranks = [_urgency(case)[0] for case in pages[name]]
        return ranks[0], -ranks.count(ranks[0])

    return [
        Gallery(
            f"{name}: {_tally(pages[name])}", [*map(_card, pages[name])], is_open=at < OPEN_PAGES
        )
        for at, name in enumerate(sorted(pages, key=urgency))
    ]


def _extent(cases: Sequence[Record], rows: Sequence[Record]) -> str:
    """How much of the audit the page shows."""
    found = sum(row["count"] for row in rows if row["measure"] not in SHARES)
    if not found:
        return "No alt text has a finding."
    if (shown := sum(len(case["findings"]) for case in cases)) < found:
        return (
            f"A summary holds only the worst {shown:,} of the {found:,} findings. For all, give "
            "the report the output of `capvar audit` without --summary."
        )
    pictures = sum(bool(case.get("path")) for case in cases)
    limit = f" Only the first {MOST_PHOTOS} images are shown." * (pictures > MOST_PHOTOS)
    return f"To mend: {_tally(cases)}. All are listed by page, the worst first.{limit}"


def audit_section(rows: Sequence[Record], cases: Sequence[Record] | None = None) -> Section:
    if not rows:
        return Section(TITLE, ["Every image is hidden, marked as decoration, or computed."])
    cases = [case for row in rows for case in row.get("worst", ())] if cases is None else cases
    shares = [row for row in rows if row["measure"] in SHARES]
    rules = ranked((row for row in rows if row["measure"] not in SHARES and row["count"]), "share")
    findings = [
        f"{SHARES[row['measure']]}: {estimate(row, 'share', '', '.1%')} of an article's images."
        for row in shares
    ]
    figures = []
    for name, caption, charted in (
        ("alt-text", "Which texts images have.", shares),
        ("findings", "What is wrong.", rules),
    ):
        points = [point(share_name(row), row, "share") for row in charted]
        figures += figure(name, caption, points, "dots", "Share of an article's images", "~%")
    advice = [
        {"Finding": row["measure"], "Why it matters, and what to do": RULES[row["measure"]].help}
        for row in rules
        if row["measure"] in RULES
    ]
    limits = (
        "Alt text that passes the rules can still be poor. Only `mismatch` looks at the picture, "
        "and only with `audit --images`."
    )
    return Section(
        TITLE,
        [_extent(cases, rows), *findings, summary_note(rows[0])],
        figures,
        {"The rules": advice, **summary_lines(rows)},
        limits,
        has_open_tables=True,
        galleries=_by_page(cases),
        opening=[findings[-1], _extent(cases, rows)],
    )


def _section_of_images(images: Sequence[Record]) -> Section:
    return audit_section(summarise_audit(images), [_case(i) for i in images if i["findings"]])


_METHOD = (
    "Alt text was checked by rules, and by a classifier of caption-like text at the "
    "threshold {threshold}. Shares are averaged and resampled by article."
)
ANALYSES.add(
    Analysis(
        "audit-summary",
        40,
        AuditRow,
        summary_table,
        audit_section,
        method=_METHOD,
        stage="audit",
        key=["measure"],
    )
)
# The report also takes the images' own records, and summarises them.
ANALYSES.add(
    Analysis(
        "audit",
        41,
        TextRecord,
        section=_section_of_images,
        run_of=lambda image: (file_of(image), image["made_by"]["audit"]),
    )
)
