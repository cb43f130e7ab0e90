"""`audit --summary`: how many images have which text, averaged over articles; and its page."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NotRequired, cast

import numpy as np

from capvar_cli import defaults
from capvar_cli.alttext.rules import RULES, SEVERITIES, AuditedImage, Finding
from capvar_cli.analyses import Analysis, Interval, method_of, ranked
from capvar_cli.records.fields import has_error
from capvar_cli.records.kinds import TextRecord, marked
from capvar_cli.records.log import counted
from capvar_cli.records.record import Record, file_of, where
from capvar_cli.records.signatures import Provenance, signature
from capvar_cli.render.document import Card, Chart, Document, Gallery, Line, Table, estimate, point
from capvar_cli.statistics.inference import FEWEST_IMAGES, Array, Ratios

SHARES = {"caption": "With a caption", "alt": "With alt text", "useful_alt": "With useful alt text"}
# A summary carries so many images with findings, for its page. An audit's own records carry all.
WORST_CASES = 2000
OPEN_PAGES, SHOWN_PLACES, LONGEST_TEXT = 10, 100, 1000
_OF_A_CASE = ("location", "article", "image", "path", "description", "caption", "findings")
_TITLE = "How good is the alt text?"
_METHOD = (
    "Alt text was checked by rules, and by a classifier of caption-like text at the threshold "
    "{threshold}. Shares are averaged and resampled by page, where images are on pages."
)
# The uses of one image that have the same alt text and the same findings.
Places = list[AuditedImage]


class AuditRow(Interval):
    measure: str
    share: float | None
    count: int
    images: int
    articles: int
    exempt: int
    worst: NotRequired[list[AuditedImage]]
    unread: NotRequired[int]  # the pages and records with an error
    errors: NotRequired[list[str]]  # of the first of them


def _rank(finding: Finding) -> tuple[bool, int, int]:
    """The worst is the lowest: new before known, by severity, and in the order of the rules."""
    order = [*RULES, finding["rule"]].index(finding["rule"])
    return not finding.get("new", True), SEVERITIES.index(finding["severity"]), order


def _urgency(image: AuditedImage) -> tuple[tuple[bool, int, int], int, bool]:
    """At an equal finding, an image that no caption speaks for comes first."""
    return min(map(_rank, image["findings"])), -len(image["findings"]), bool(image["caption"])


def _case(image: AuditedImage) -> AuditedImage:
    case: Record = {name: image.get(name) for name in _OF_A_CASE}
    long = (name for name, text in case.items() if isinstance(text, str) and text[LONGEST_TEXT:])
    return cast(AuditedImage, case | {name: f"{case[name][:LONGEST_TEXT]}…" for name in long})


def _error(record: AuditedImage) -> str:
    return f"{record.get('article') or record.get('image') or where(record)}: {record['error']}"


def summarise_audit(audited: Iterable[AuditedImage], resamples: int, seed: int) -> list[AuditRow]:
    """A row for each of SHARES and each rule. Decoration and hidden images are not counted."""
    measures, provenance, exempt = [*SHARES, *RULES], Provenance(), 0
    counts: defaultdict[str, Array] = defaultdict(lambda: np.zeros(len(measures) + 1))
    worst, errors = list[AuditedImage](), list[str]()
    for image in audited:
        if has_error(image):
            errors.append(_error(image))
            continue
        provenance.add(image)
        found = {finding["rule"]: finding["severity"] for finding in image["findings"]}
        if image["alt_status"] in ("empty", "hidden", "computed") and not found:
            exempt += 1
            continue
        has_alt = bool(image["description"])
        is_useful = has_alt and set(found.values()) <= {"note"}
        row = [bool(image["caption"]), has_alt, is_useful, *(rule in found for rule in RULES), 1]
        counts[str(image.get("article") or image["image"])] += row
        if found:
            worst.append(_case(image))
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
    if errors:
        rows[0].update(unread=len(errors), errors=errors[:SHOWN_PLACES])
    made_by = provenance.made_by("audit-summary", signed)
    return cast(list[AuditRow], marked("audit-summary", rows, made_by))


def _grouped(cases: Iterable[AuditedImage], is_new: bool) -> list[Places]:
    """The new findings, or those that the baseline knows, the worst first."""
    groups: defaultdict[object, Places] = defaultdict(list)
    for case in cases:
        if found := [one for one in case["findings"] if one.get("new", True) == is_new]:
            key = case["image"], case["description"], *(one["reason"] for one in found)
            groups[key].append({**case, "findings": sorted(found, key=_rank)})
    return sorted(groups.values(), key=lambda places: _urgency(places[0]))


def _tally(groups: Iterable[Places]) -> str:
    counts = Counter(one["severity"] for places in groups for one in places[0]["findings"])
    return ", ".join(counted(counts[name], f"{name}s") for name in SEVERITIES if counts[name])


def _card(places: Places) -> Card:
    first, found = places[0], places[0]["findings"]
    notes = [f"{one['severity'].capitalize()}: {one['reason']} [{one['rule']}]" for one in found]
    at = f"In {len(places):,} places" if places[1:] else "At"
    if places[SHOWN_PLACES:]:
        at += f", of which the first {SHOWN_PLACES} are"
    texts = {"Alt text": first["description"], "Caption": first["caption"]}
    texts[at] = ", ".join(case["location"] for case in places[:SHOWN_PLACES])
    notes += [f"{name}: {text}" for name, text in texts.items() if text]
    return Card(str(first["image"]), notes, str(first["image"]), str(first.get("path") or ""))


def _by_page(groups: Sequence[Places], opened: int) -> list[Gallery]:
    """The page with the worst finding comes first, and of two such the one with more of them."""
    pages: defaultdict[str, list[Places]] = defaultdict(list)
    for places in groups:
        names = {str(case["article"] or case["location"].rpartition(":")[0]) for case in places}
        pages["On several pages" if len(names) > 1 else names.pop() or "Images"].append(places)

    def urgency(page: tuple[str, list[Places]]) -> tuple[tuple[bool, int, int], int]:
        ranks = [_urgency(case)[0] for places in page[1] for case in places]
        return ranks[0], -ranks.count(ranks[0])

    return [
        Gallery(f"{name}: {_tally(found)}", [*map(_card, found)], is_open=at < opened)
        for at, (name, found) in enumerate(sorted(pages.items(), key=urgency))
    ]


def _not_read(count: int, errors: Sequence[str]) -> list[str]:
    what = "1 page or record" if count == 1 else f"{count:,} pages or records"
    return [f"{what} could not be checked, and may hide faults. {errors[0]}"] if count else []


def _shown(name: str, title: str, column: str, rows: Sequence[AuditRow]) -> tuple[Table, Chart]:
    lines, points = list[Line](), []
    for row in rows:
        label, share = SHARES.get(row["measure"], row["measure"]), estimate(row, "share", ".1%")
        lines.append({column: label, "Count": row["count"], "Share": share})
        points.append(point(label, row, "share"))
    chart = Chart("dots", name, f"{title}.", points, "Share of the images", form="~%")
    return Table(title, lines), chart


@Analysis("audit-summary", 40, AuditRow, key=["measure"])
def _document(rows: Sequence[AuditRow]) -> Document:
    first, cases = rows[0], [case for row in rows for case in row.get("worst", ())]
    new, known, errors = _grouped(cases, True), _grouped(cases, False), first.get("errors", [])
    shares = [row for row in rows if row["measure"] in SHARES]
    rules = ranked((row for row in rows if row["measure"] in RULES and row["count"]), "share")
    scope = " on the pages that were read" if errors else ""
    verdict = f"To mend, each image once: {_tally(new)}." if new else f"Nothing to mend{scope}."
    galleries = _by_page(new, OPEN_PAGES)
    if known:
        verdict = f"New{scope}: {_tally(new) or 'nothing'}. In the baseline: {_tally(known)}."
        galleries.append(Gallery("Known from the baseline", inner=_by_page(known, 0)))
    if errors[1:]:
        galleries.insert(0, Gallery("Not checked", [*map(Card, errors)], is_open=True))
    shown, found = sum(len(case["findings"]) for case in cases), sum(row["count"] for row in rules)
    if shown < found:
        verdict = f"A summary holds only the worst {shown:,} of the {found:,} findings. For all, "
        verdict += "give the report the output of `capvar audit` without --summary."
    # An image that is on no page counts as a page of its own.
    unit, whose, pages = "images", "the", ""
    if first["articles"] < first["images"]:
        unit, whose, pages = "pages", "a page's", f" on {counted(first['articles'], 'pages')}"
    useful = f"{estimate(shares[-1], 'share', '.1%')} of {whose} images{scope}"
    intervals = f"Shares are means over {unit}, and their intervals are 95%."
    if first["low"] is None:
        intervals = f"Too few {unit} for intervals, which need {FEWEST_IMAGES}."
    advice = [{"Rule": row["measure"], "What to do": RULES[row["measure"]].help} for row in rules]
    texts, text_chart = _shown("alt-text", "Which texts images have", "Images", shares)
    faults, fault_chart = _shown("findings", "What is wrong", "Finding", rules)
    return Document(
        _TITLE,
        [*_not_read(first.get("unread", 0), errors), verdict, f"With useful alt text: {useful}."],
        tables=[texts, faults, Table("The rules", advice, is_detail=True)],
        notes=[
            f"Of {counted(first['images'], 'images')}{pages}; "
            f"{first['exempt']:,} more are hidden, marked as decoration, or have alt text that a "
            f"template computes. Useful alt text has no error and no warning. {intervals}"
        ],
        method=method_of(rows, "audit", _METHOD),
        charts=[text_chart, fault_chart],
        examples=galleries,
        limits="Alt text that passes the rules can still be poor. Only `mismatch` looks at the "
        "picture, and only with `audit --images`.",
    )


# The report also takes the images' own records, and summarises them.
@Analysis("audit", 41, TextRecord, run_of=lambda row: (file_of(row), row["made_by"]["audit"]))
def _document_of_images(images: Sequence[AuditedImage]) -> Document:
    if rows := summarise_audit(images, defaults.RESAMPLES, 0):
        rows[0]["worst"] = [_case(i) for i in images if not has_error(i) and i["findings"]]
        return _document(rows)
    errors = [_error(image) for image in images if has_error(image)]
    exempt = "Every image that was read is hidden, marked as decoration, or computed."
    return Document(_TITLE, [*_not_read(len(errors), errors), exempt])
