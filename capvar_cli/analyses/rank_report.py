"""The rows of `rank`, as a leaderboard and as a section of the report."""

from collections.abc import Sequence
from typing import NotRequired

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.rows import Difference
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.cells import NOTHING, Lines, estimate, formatted, grids, p_value
from capvar_cli.render.sections import Card, Gallery, Point, Section, figure, point
from capvar_cli.render.tables import cell, page, paragraph

UNCHECKED = (
    "No third group can check what {groups} alone named, so it is taken on trust, and invention "
    "can raise a rank. Run `capvar ground` before `capvar union`, or add a --reference."
)
NAMED_IN_A_TABLE = 5


class RankRow(Row, Difference):
    """Each share also has its `_low` and `_high`."""

    group: str
    group_field: str
    rank: int | None
    tied_with: NotRequired[list[str]]
    is_reference: bool
    images: int
    net_recall: float | None
    recall: float | None
    recall_at_equal_length: float | None
    confirmed: float | None
    supported: float | None
    objects: float
    unique: float | None
    words: float
    texts: float
    most_unique: dict[str, int]
    invented: list[Record]
    unchecked: bool


def unchecked_doubts(rows: Sequence[Record]) -> list[str]:
    groups = [row["group"] for row in rows if row["unchecked"]]
    return [UNCHECKED.format(groups=cell(groups))] if groups else []


def _share(row: Record, name: str) -> str:
    return estimate(row, name, f"{name}_", ".1%")


def _name(row: Record) -> str:
    return cell(row["group"]) + " (reference)" * bool(row["is_reference"])


def _is_grounded(rows: Sequence[Record]) -> bool:
    return any(row["supported"] is not None for row in rows)


def rank_lines(rows: Sequence[Record]) -> Lines:
    ranks = [row["rank"] for row in rows]

    def leaderboard(row: Record) -> dict[str, str]:
        rank, is_tested = row["rank"], "baseline" in row
        return {
            "Group": _name(row),
            "Rank": NOTHING if rank is None else f"{'=' * (ranks.count(rank) > 1)}{rank}",
            "Net recall": _share(row, "net_recall"),
            "Against the first": estimate(row, "difference", "difference_", "+.1%")
            if is_tested
            else "",
            "p": p_value(row["p"]) if is_tested else "",
        }

    def shares(row: Record) -> dict[str, str]:
        line = {"Group": _name(row), "Recall": _share(row, "recall")}
        line["Confirmed"] = _share(row, "confirmed")
        return line | ({"Supported": _share(row, "supported")} if _is_grounded(rows) else {})

    def lengths(row: Record) -> dict[str, str]:
        return {
            "Group": _name(row),
            "Images": f"{row['images']:,}",
            "Words": f"{row['words']:.1f}",
            "Objects": f"{row['objects']:.1f}",
            "Its own": formatted(row["unique"], ".1f"),
            "Recall at equal length": _share(row, "recall_at_equal_length"),
        }

    tables = {"Leaderboard": leaderboard, "What is borne out": shares, "Length": lengths}
    return {title: list(map(line, rows)) for title, line in tables.items()}


def _note(rows: Sequence[Record]) -> str:
    reference = next((cell(row["group"]) for row in rows if row["is_reference"]), None)
    named = f"{reference} names" if reference else "the other groups name"
    return (
        f"Recall is the share of what {named}. Ranks go by net recall, in which guessing and "
        "repeating earn nothing, and are shared (=) unless a paired test tells groups apart "
        "(Holm-corrected). Confirmed objects are named by another group"
        + ", and supported ones are seen in the image by a model" * _is_grounded(rows)
        + "."
    )


def _alone(row: Record, most: int) -> str:
    return ", ".join(f"{cell(n)} ({c:,})" for n, c in list(row["most_unique"].items())[:most])


def rank_table(rows: Sequence[Record]) -> str:
    lists = [
        paragraph(f"Only {cell(row['group'])} names: {_alone(row, NAMED_IN_A_TABLE)}.", "    ")
        for row in rows
        if row["most_unique"]
    ]
    blocks = [*grids(rank_lines(rows)), *filter(None, ["".join(lists)])]
    return page(blocks, f"{_note(rows)} In brackets: 95% intervals, resampling images.", rows)


def _findings(rows: Sequence[Record]) -> list[str]:
    ranked = [row for row in rows if row["rank"]]
    first, firsts = ranked[0], [row["group"] for row in ranked if row["rank"] == ranked[0]["rank"]]
    scope = f"on {first['images']:,} images"
    if len(ranked) == 1:
        findings = [f"{_name(first)} has a recall of {_share(first, 'recall')}, {scope}."]
    elif len(firsts) > 1:
        findings = [f"{cell(firsts)} share the first rank: {scope}, no test tells them apart."]
    else:
        findings = [
            f"{_name(first)} says most, {scope}: its recall is {_share(first, 'recall')}, and that "
            f"of the next, {_name(ranked[1])}, is {_share(ranked[1], 'recall')}."
        ]
    findings += [
        f"Each text of {_name(row)} recalls {_share(row, 'recall')} of the other references."
        for row in rows
        if row["is_reference"] and row["recall"] is not None
    ]
    for name, sentence in {
        "supported": "The image supports {} of the objects of {}, and {} of those of {}.",
        "recall_at_equal_length": "At equal length, recall runs from {} for {} to {} for {}.",
    }.items():
        known = sorted((row for row in rows if row[name] is not None), key=lambda row: -row[name])
        if len(known) > 1:
            ends = [
                part for row in (known[0], known[-1]) for part in (_share(row, name), _name(row))
            ]
            findings.append(sentence.format(*ends))
    return findings


def _inventions(row: Record) -> Gallery:
    cards = [
        Card(
            cell(found["name"]),
            [f"Support {found['support']:.2f}, and no other group names it.", cell(found["text"])],
            found["image"],
            found.get("path", ""),
        )
        for found in row["invented"]
    ]
    note = "These are the least supported. Look for yourself: the model misses small things."
    return Gallery(f"What {cell(row['group'])} most likely invented", cards, note)


def rank_section(rows: Sequence[Record]) -> Section:
    check = "supported" if _is_grounded(rows) else "confirmed"
    title = {"supported": "Supported by the image", "confirmed": "Named by another group"}[check]
    scores = [point(_name(row), row, "net_recall", "net_recall_") for row in rows]
    marks = [
        Point(row["recall"], row[check], row[f"{check}_low"], row[f"{check}_high"], _name(row))
        for row in rows
        if row["recall"] is not None
    ]
    caption = f"Recall against the share of objects that are {check}. Up and right is better."
    alone = [{"Group": _name(row), "Names (images)": _alone(row, 10)} for row in rows]
    return Section(
        "Which says most, and how much of it is true?",
        _findings(rows),
        [
            *figure(
                "rank", "Net recall, which gives the rank.", scores, "dots", "Net recall", "~%"
            ),
            *figure(f"recall-{check}", caption, marks, "scatter", "Recall", title, "~%"),
        ],
        {**rank_lines(rows), "What it alone names": alone},
        f"{_note(rows)} Only objects count, and not their attributes or relations. What no other "
        "group names may well be true. "
        + (
            "Support misses small things, and cannot count."
            if _is_grounded(rows)
            else "`capvar ground` asks the image, and finds what was most likely invented."
        ),
        has_open_tables=True,
        galleries=[_inventions(row) for row in rows if row["invented"]],
        doubts=unchecked_doubts(rows),
    )


_METHOD = (
    "Groups were ranked by their recall of objects, corrected for guessing, with paired t-tests "
    "over images and Holm's correction."
)
ANALYSES.add(Analysis("rank", 5, RankRow, rank_table, rank_section, _METHOD, key=["group"]))
