"""`rank`: which group says most about its images, and how much of that is true."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, starmap
from typing import NotRequired

import numpy as np

from capvar_cli.analyses import Analysis, Difference, ranked
from capvar_cli.analyses.inputs import Bootstrap, most_common, require_two_groups, signed
from capvar_cli.analyses.rank_image import HALF_RECALL, UNNAMED, UNSAID, UNSEEN, Doubt
from capvar_cli.analyses.rank_rows import (
    COUNTS,
    SHARES,
    Claim,
    Entry,
    Figures,
    ImageRow,
    Judge,
    claim_of,
)
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.render.document import (
    INTERVALS,
    Card,
    Chart,
    Document,
    Gallery,
    Line,
    Link,
    Number,
    Table,
    difference_cells,
    estimate,
    point,
)
from capvar_cli.statistics import inference
from capvar_cli.statistics.inference import Array, mean_rows, present_mean, too_few

LISTED, SHOWN = 10, 6  # a group's inventions, in its row and in the table
WITNESSES = {"reference": "the references", "image": "the image", "facts": "the facts"}
CHECKS = {
    "Recall at equal length": "recall_at_equal_length",
    "Objects seen in the image": "supported",
    "Named by another group": "confirmed",
}
NO_WITNESS = (
    "Without a witness, nothing tells what is true from what is invented, so there are no ranks. "
    "Name people's captions with `--reference GROUP`, run `capvar ground` before `capvar union`, "
    "or give `--facts FILE`."
)


class RankRow(Figures, Difference):
    """Each share also has its `_low` and `_high`. Rows that were stored before `score` lack it."""

    rank: int | None
    tied_with: NotRequired[list[str]]
    images: int
    most_unique: dict[str, int]
    invented: list[Claim]


def rank_images(judge: Judge) -> Iterator[ImageRow]:
    for entry in judge.entries():
        if not entry.witnesses and entry.group != judge.reference:
            log.warn(f"some rows have no score. {NO_WITNESS}")
        row: Record = {"image": entry.image, "group": entry.group, **entry.figures()}
        row.update(is_reference=entry.group == judge.reference, witnesses=sorted(entry.witnesses))
        row["missed"] = list(dict.fromkeys(entry.missed))
        row["not_borne_out"] = [claim_of(*doubt) for doubt in entry.doubts]
        yield from signed(
            "rank-image", [row], judge.store, "rank", **judge.settings(entry.witnesses)
        )


class _Entrant:
    """One group's figures, image by image."""

    def __init__(self, images: int) -> None:
        self.figures = {name: np.full(images, np.nan) for name in (*SHARES, *COUNTS)}
        self.witnesses: set[str] = set()
        self._alone: Counter[str] = Counter()
        self._suspects: dict[str, tuple[tuple[bool, float, str, str], Doubt, Record]] = {}

    def add(self, entry: Entry, at: int) -> None:
        figures, suspects = entry.figures(), self._suspects
        for name, value in figures.items():
            self.figures[name][at] = value
        self.witnesses |= entry.witnesses
        self._alone.update(entry.alone)
        silence = {UNSAID, UNNAMED} if entry.witnesses == {"facts"} else {UNSAID}
        for doubt, caption in entry.doubts:
            hedged = caption.get("hedged")  # a stated guess is no invention
            if doubt.reason in silence or (isinstance(hedged, list) and doubt.thing in hedged):
                continue
            # The least likely use of each of a few claims is kept. The image is the surest witness.
            chance = figures["score"] if doubt.support is None else doubt.support
            key = doubt.reason != UNSEEN, chance or 0, entry.image, doubt.name
            if doubt.name not in suspects or key < suspects[doubt.name][0]:
                suspects[doubt.name] = key, doubt, caption
            if len(suspects) > LISTED:
                del suspects[max(suspects, key=lambda name: suspects[name][0])]

    def row(self, bootstrap: Bootstrap) -> Record:
        row: Record = {"rank": None, "images": int(np.isfinite(self.figures["texts"]).sum())}
        means = mean_rows(np.column_stack([self.figures[name] for name in SHARES]), *bootstrap)
        for name, mean in zip(SHARES, means, strict=True):
            high = mean["high"] and min(mean["high"], 1.0)
            row |= {name: mean["mean"], f"{name}_low": mean["low"], f"{name}_high": high}
        row |= {name: present_mean(self.figures[name]) for name in COUNTS}
        row.update(most_unique=most_common(self._alone), invented=[])
        for (_, _, image, _), doubt, caption in sorted(self._suspects.values()):
            path = {"path": caption["path"]} if isinstance(caption.get("path"), str) else {}
            row["invented"].append({**claim_of(doubt, caption), "image": image, **path})
        return row | {"witnesses": sorted(self.witnesses)}


def _add_ranks(rows: list[Record], scores: dict[str, Array], bootstrap: Bootstrap) -> None:
    """A rank is 1, plus the groups that win on the images that both have. Ties do not chain."""

    def gaps(first: str, second: str) -> Array:
        return np.round(scores[first] - scores[second], 9)

    pairs = list(combinations(scores, 2))
    tests = [inference.paired_t_test(gap[~np.isnan(gap)]) for gap in starmap(gaps, pairs)]
    p = dict(zip(pairs, inference.corrected(tests, "holm"), strict=True))
    p |= {pair[::-1]: value for pair, value in p.items()}
    apart = {pair for pair, value in p.items() if value is not None and value < 0.05}
    entered = [row for row in rows if row["score"] is not None and not row["is_reference"]]
    for row in entered:
        against = [(other["group"], row["group"]) for other in entered if other is not row]
        row["rank"] = 1 + sum(1 for pair in against if pair in apart and np.nansum(gaps(*pair)) > 0)
        row["tied_with"] = [pair[0] for pair in against if pair not in apart]
    rows.sort(key=lambda r: (r["rank"] or np.inf, r["is_reference"], -round(r["score"] or 0, 9)))
    leader = rows[0]["group"]
    if others := [row for row in rows[1:] if row["score"] is not None]:
        columns = np.column_stack([gaps(row["group"], leader) for row in others])
        for row, mean in zip(others, mean_rows(columns, *bootstrap, len(pairs)), strict=True):
            row.update(baseline=leader, difference=mean["mean"], paired_images=mean["images"])
            row.update(difference_low=mean["low"], difference_high=mean["high"])
            row["p"] = p[leader, row["group"]]


def rank_groups(judge: Judge, bootstrap: Bootstrap) -> list[RankRow]:
    """A row for each group: the best first, and the reference last."""
    store, reference = judge.store, judge.reference
    # In the order of their ids, so that the order of the input changes no interval.
    places = {image: at for at, image in enumerate(sorted(store.ids))}
    entrants = {group: _Entrant(len(places)) for group in store.groups}
    for entry in judge.entries():
        entrants[entry.group].add(entry, places[entry.image])
    scores = {group: entrant.figures["score"] for group, entrant in entrants.items()}
    entered = [scores[group] for group in scores if group != reference]
    counted = int(np.isfinite(entered).any(0).sum())
    rows = [
        {"group": group, **entrant.row(bootstrap), "is_reference": group == reference}
        for group, entrant in entrants.items()
    ]
    if counted:
        _add_ranks(rows, scores, bootstrap)
        log.count("of them without a witness", len(places) - counted)
    else:
        require_two_groups(store)
        if reference or all(row["unique"] is None for row in rows):
            raise CapvarError(
                f"no image has objects from {reference or 'one group'} and a text of another "
                "group, so there is nothing to rank. Check that all files use the same image ids."
            )
    if 0 < counted < len(places) and (reason := too_few(counted)):
        log.warn(f"only some images have a witness. {reason}")
    if partial := [row["group"] for row in rows if row["images"] < 0.9 * len(places)]:
        log.warn(
            f"many images lack a text of {', '.join(partial)}. Each row's figures are of its own "
            "images; ranks and differences are of those that two groups share."
        )
    settings = judge.settings({name for row in rows for name in row["witnesses"]})
    return signed("rank", rows, store, "rank", **settings, **bootstrap._asdict())


def _name(row: RankRow) -> str:
    return f"{row['group']} (reference)" if row["is_reference"] else row["group"]


def _line(row: RankRow, score: str, is_tied: bool) -> Line:
    """All that any table shows of a group."""
    claims = [] if row["is_reference"] else row["invented"][:SHOWN]
    line: Line = {
        "Group": Link(_name(row), group=row["group"]),
        "Rank": f"={row['rank']}" if is_tied else row["rank"],
        "Score": estimate(row, score, ".1%"),
        "Recall": Number(row["recall"], ".1%"),
        "The least likely": [Link(c["name"], image=c.get("image", "")) for c in claims],
        "Images": row["images"],
        "Words": Number(row["words"], ".1f"),
        "Objects": Number(row["objects"], ".1f"),
        "Only its own": Number(row["unique"], ".1f"),
        "Names (images)": [
            Link(f"{thing} ({count:,})", concept=thing, group=row["group"], alone=True)
            for thing, count in row["most_unique"].items()
        ],
    }
    if "precision" in row:
        line["Precision"] = Number(row["precision"], ".1%")
    line |= {title: estimate(row, name, ".1%") for title, name in CHECKS.items()}
    return line | difference_cells(row, "+.1%")


def _tables(rows: Sequence[RankRow], score: str) -> Iterator[Table]:
    ranks = Counter(row["rank"] for row in rows if row["rank"])
    lines = [_line(row, score, ranks[row["rank"] or 0] > 1) for row in rows]

    def table(title: str, *headings: str, is_detail: bool = False) -> Table:
        """Of the groups that have something under the last heading."""
        filled = [line for line in lines if not headings or line.get(headings[-1])]
        return Table(title, filled, is_detail, ["Group", *headings])

    if ranks:
        yield table("Leaderboard", "Rank", "Score", "Precision", "Recall")
        yield table("What it most likely invented", "The least likely")
        yield table("Against the first", "Difference", "p", is_detail=True)
    yield table("How much a text says", "Images", "Words", "Objects", "Only its own")
    checks = [title for title, name in CHECKS.items() if ranked(rows, name)]
    yield table("Other checks", *checks, is_detail=True)
    yield table("What it alone names", "Names (images)", is_detail=bool(ranks))


def _headline(rows: Sequence[RankRow], score: str) -> str:
    first, *others = rows
    value, scope = estimate(first, score, ".1%"), f"on {log.counted(first['images'], 'images')}"
    if not others:
        return f"{_name(first)} scores {value}, {scope}."
    if tied := [row["group"] for row in others if row["rank"] == first["rank"]]:
        names = ", ".join([first["group"], *tied])
        return f"{names} share the first rank: {scope}, no test tells them apart."
    return (
        f"{_name(first)} is first, {scope}: it scores {value}, and the next, {_name(others[0])}, "
        f"{estimate(others[0], score, '.1%')}."
    )


def _inventions(row: RankRow) -> Gallery:
    cards = []
    for found in row["invented"]:
        reason = found.get("reason", UNSEEN).capitalize()
        support = "" if found["support"] is None else f" (support {found['support']:.2f})"
        notes = [f"{reason}{support}.", found["text"]]
        place = found.get("image", ""), found.get("path", "")
        cards.append(Card(found["name"], notes, *place, [row["group"]], found["name"]))
    note = "These are the least likely. Look for yourself: every witness misses things."
    return Gallery(f"What {row['group']} most likely invented", cards, note)


@Analysis("rank", 5, RankRow, key=["group"])
def rank_document(rows: Sequence[RankRow]) -> Document:
    score = "score" if "score" in rows[0] else "net_recall"
    shown = Document("Which says most, and how much of it is true?", is_short=True)
    shown.add(*_tables(rows, score))
    shown.examples = [_inventions(row) for row in rows if row["invented"]]
    if not (entered := [row for row in rows if row["rank"]]):
        shown.warnings = [NO_WITNESS]
        most = ranked(rows, "objects")[0]
        return shown.add(f"{most['group']} names most objects, {most['objects']:.1f} in a text.")
    shown.add(_headline(entered, score))
    shown.limits = (
        "The image judges only objects, and misses small ones. References and facts leave out much "
        "that is true, so they catch a wrong colour or count better than an invented object."
    )
    if score != "score":
        shown.warnings = [
            "An earlier version made these rows. Its score is the recall of objects, corrected for "
            "guessing, which inventing can raise. Run `capvar rank` again."
        ]
        return shown
    used = {witness for row in entered for witness in row.get("witnesses", ())}
    named = " and ".join(name for witness, name in WITNESSES.items() if witness in used)
    half = f" (of an image, {HALF_RECALL} objects count as half)" if "image" in used else ""
    shown.notes = [
        f"Judged by {named}. Precision: how much of what a text says is borne out. Recall: how "
        f"much of what there is to say it says{half}. The score joins both, and weighs precision "
        f"more. Ranks are shared (=) unless a paired test tells groups apart. {INTERVALS}"
    ]
    shown.method = (
        f"Groups were ranked by the F0.5 of their precision and recall against {named}, with "
        "paired t-tests over images and Holm's correction."
    )
    scores = [point(_name(row), row, "score") for row in rows]
    points = [point(r["recall"] or 0, r, "precision", _name(r)) for r in ranked(rows, "precision")]
    caption = "How much is said against how much of it is true. Up and right is better."
    return shown.add(
        Chart("dots", "rank", "The score, which gives the rank.", scores, "Score", form="~%"),
        Chart("scatter", "recall-precision", caption, points, "Recall", "Precision", form="~%"),
    )
