"""`rank`: which group says most about its images, and how much of that is true."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NotRequired

import numpy as np

from capvar_cli.analyses import Analysis, Difference, ranked
from capvar_cli.analyses.inputs import (
    Bootstrap,
    most_common,
    require_two_groups,
    signed,
)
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
from capvar_cli.graphs.store import ImageStore, read_unions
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
    PValue,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics import inference
from capvar_cli.statistics.inference import Array, mean_rows, present_mean, too_few

LISTED, SHOWN = 10, 6  # a group's inventions, in its row and in the table
WITNESSES = {"reference": "the references", "image": "the image", "facts": "the facts"}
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


def _image_row(entry: Entry, judge: Judge) -> list[ImageRow]:
    if not entry.witnesses and entry.group != judge.reference:
        log.warn(f"some rows have no score. {NO_WITNESS}")
    row: Record = {"image": entry.image, "group": entry.group, **entry.figures}
    row |= {"is_reference": entry.group == judge.reference, "witnesses": sorted(entry.witnesses)}
    row["missed"] = list(dict.fromkeys(entry.missed))
    row["not_borne_out"] = [claim_of(*doubt) for doubt in entry.doubts]
    return signed("rank-image", [row], judge.store, "rank", **judge.settings(entry.witnesses))


def rank_images(
    records: Iterable[Record], group: str, make_judge: Callable[[ImageStore], Judge]
) -> Iterator[ImageRow]:
    with read_unions(records, group) as store:
        store.provenance.require_uniform()
        if store.ids:
            judge = make_judge(store)
            yield from (row for entry in judge.entries() for row in _image_row(entry, judge))


class _Entrant:
    """One group's figures, image by image."""

    def __init__(self, images: int) -> None:
        self.figures = {name: np.full(images, np.nan) for name in (*SHARES, *COUNTS)}
        self.witnesses: set[str] = set()
        self._alone: Counter[str] = Counter()
        self._suspects: dict[str, tuple[tuple[bool, float, str, str], Doubt, Record]] = {}

    def add(self, entry: Entry, at: int) -> None:
        for name, value in entry.figures.items():
            self.figures[name][at] = np.nan if value is None else value
        self.witnesses |= entry.witnesses
        self._alone.update(entry.alone)
        only_facts = entry.witnesses == {"facts"}
        for doubt, caption in entry.doubts:
            hedged = caption.get("hedged")  # a stated guess is no invention
            is_guess = isinstance(hedged, list) and doubt.thing in hedged
            is_silence = doubt.reason == UNSAID or (doubt.reason == UNNAMED and only_facts)
            if not is_silence and not is_guess:
                self._suspect(doubt, caption, entry)

    def _suspect(self, doubt: Doubt, caption: Record, entry: Entry) -> None:
        """Keeps the least likely use of each of a few claims. The image is the surest witness."""
        chance = entry.figures["score"] if doubt.support is None else doubt.support
        key = doubt.reason != UNSEEN, chance or 0, entry.image, doubt.name
        suspects = self._suspects
        if doubt.name not in suspects or key < suspects[doubt.name][0]:
            suspects[doubt.name] = key, doubt, caption
        if len(suspects) > LISTED:
            del suspects[max(suspects, key=lambda name: suspects[name][0])]

    def _invented(self) -> Iterator[Record]:
        for (_, _, image, _), doubt, caption in sorted(self._suspects.values(), key=lambda s: s[0]):
            path = {"path": caption["path"]} if isinstance(caption.get("path"), str) else {}
            yield {**claim_of(doubt, caption), "image": image, **path}

    def row(self, bootstrap: Bootstrap) -> Record:
        row: Record = {"rank": None, "images": int(np.isfinite(self.figures["texts"]).sum())}
        means = mean_rows(np.column_stack([self.figures[name] for name in SHARES]), *bootstrap)
        for name, mean in zip(SHARES, means, strict=True):
            high = mean["high"] and min(mean["high"], 1.0)
            row |= {name: mean["mean"], f"{name}_low": mean["low"], f"{name}_high": high}
        row |= {name: present_mean(self.figures[name]) for name in COUNTS}
        row |= {"most_unique": most_common(self._alone), "invented": list(self._invented())}
        return row | {"witnesses": sorted(self.witnesses)}


def _gaps(first: Array, second: Array) -> Array:
    return np.asarray((first - second).round(9))


def _with_ranks(rows: list[Record], scores: dict[str, Array], bootstrap: Bootstrap) -> None:
    """A group's rank is 1, plus the groups that beat it on the images that both have."""
    entered = [row for row in rows if row["score"] is not None and not row["is_reference"]]
    pairs = list(combinations([row["group"] for row in rows], 2))
    leads, tests = {}, []
    for first, second in pairs:
        gaps = _gaps(scores[first], scores[second])
        leads[first, second] = present_mean(gaps) or 0
        leads[second, first] = -leads[first, second]
        tests.append(inference.paired_t_test(gaps[~np.isnan(gaps)]))
    p = {}
    for pair, value in zip(pairs, inference.corrected(tests, "holm"), strict=True):
        p[pair] = p[pair[::-1]] = value
    apart = {
        pair for pair, value in p.items() if value is not None and value < 1 - inference.CONFIDENCE
    }
    for row in entered:
        against = [(other["group"], row["group"]) for other in entered if other is not row]
        row["rank"] = 1 + sum(pair in apart and leads[pair] > 0 for pair in against)
        row["tied_with"] = [pair[0] for pair in against if pair not in apart]
    rows.sort(key=lambda r: (r["rank"] or np.inf, r["is_reference"], -round(r["score"] or 0, 9)))
    leader = rows[0]["group"]
    if others := [row for row in rows[1:] if row["score"] is not None]:
        columns = np.column_stack([_gaps(scores[row["group"]], scores[leader]) for row in others])
        means = mean_rows(columns, *bootstrap, len(pairs))
        for row, mean in zip(others, means, strict=True):
            row |= {"baseline": leader, "difference": mean["mean"], "paired_images": mean["images"]}
            row |= {"difference_low": mean["low"], "difference_high": mean["high"]}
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
    counted = int(np.isfinite([s for g, s in scores.items() if g != reference]).any(0).sum())
    rows = [
        {"group": group, **entrant.row(bootstrap), "is_reference": group == reference}
        for group, entrant in entrants.items()
    ]
    if counted:
        _with_ranks(rows, scores, bootstrap)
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


def _share(row: RankRow, name: str) -> Number:
    return estimate(row, name, ".1%")


def _name(row: RankRow) -> str:
    return f"{row['group']} (reference)" if row["is_reference"] else row["group"]


def _leaderboard(rows: Sequence[RankRow], score: str, *parts: str) -> list[Table]:
    ranks = [row["rank"] for row in rows]
    board, invented, gaps = (list[Line]() for _ in range(3))
    for row in rows:
        name: Line = {"Group": Link(_name(row), group=row["group"])}
        rank = f"={row['rank']}" if row["rank"] and ranks.count(row["rank"]) > 1 else row["rank"]
        board.append(name | {"Rank": rank, "Score": _share(row, score)})
        board[-1] |= {part.capitalize(): Number(_share(row, part).value, ".1%") for part in parts}
        if row["invented"] and not row["is_reference"]:
            claims = [Link(c["name"], image=c.get("image", "")) for c in row["invented"][:SHOWN]]
            invented.append(name | {"The least likely": claims})
        if "p" in row:
            gap = estimate(row, "difference", "+.1%")
            gaps.append(name | {"Difference": gap, "p": PValue(row["p"])})
    return [
        Table("Leaderboard", board),
        Table("What it most likely invented", invented),
        Table("Against the first", gaps, is_detail=True),
    ]


def _descriptions(rows: Sequence[RankRow], has_ranks: bool) -> list[Table]:
    shares = {
        "Recall at equal length": "recall_at_equal_length",
        "Objects seen in the image": "supported",
        "Named by another group": "confirmed",
    }
    shares = {title: name for title, name in shares.items() if ranked(rows, name)}
    lengths, checks, alone = (list[Line]() for _ in range(3))
    for row in rows:
        name: Line = {"Group": Link(_name(row), group=row["group"])}
        means = {"Words": row["words"], "Objects": row["objects"], "Only its own": row["unique"]}
        lengths.append(name | {"Images": row["images"]})
        lengths[-1] |= {title: Number(mean, ".1f") for title, mean in means.items()}
        checks.append(name | {title: _share(row, share) for title, share in shares.items()})
        if row["most_unique"]:
            links = [
                Link(f"{thing} ({count:,})", concept=thing, group=row["group"], alone=True)
                for thing, count in row["most_unique"].items()
            ]
            alone.append(name | {"Names (images)": links})
    return [
        Table("How much a text says", lengths),
        Table("Other checks", checks, is_detail=True),
        Table("What it alone names", alone, is_detail=has_ranks),
    ]


def _headline(rows: Sequence[RankRow], score: str) -> str:
    first, *others = (row for row in rows if row["rank"])
    value, scope = _share(first, score), f"on {log.counted(first['images'], 'images')}"
    if not others:
        return f"{_name(first)} scores {value}, {scope}."
    if tied := [row["group"] for row in others if row["rank"] == first["rank"]]:
        names = ", ".join([first["group"], *tied])
        return f"{names} share the first rank: {scope}, no test tells them apart."
    return (
        f"{_name(first)} is first, {scope}: it scores {value}, and the next, {_name(others[0])}, "
        f"{_share(others[0], score)}."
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


def _charts(rows: Sequence[RankRow]) -> Iterator[Chart]:
    points = [point(_name(row), row, "score") for row in rows]
    yield Chart("dots", "rank", "The score, which gives the rank.", points, "Score", form="~%")
    known = ranked(rows, "precision")
    points = [point(r["recall"] or 0, r, "precision", _name(r)) for r in known]
    caption = "How much is said against how much of it is true. Up and right is better."
    yield Chart("scatter", "recall-precision", caption, points, "Recall", "Precision", form="~%")


@Analysis("rank", 5, RankRow, key=["group"])
def rank_document(rows: Sequence[RankRow]) -> Document:
    has_ranks = any(row["rank"] for row in rows)
    shown = Document("Which says most, and how much of it is true?", is_short=True)
    shown.tables = _descriptions(rows, has_ranks)
    shown.examples = [_inventions(row) for row in rows if row["invented"]]
    if not has_ranks:
        most = ranked(rows, "objects")[0]
        shown.headline = [f"{most['group']} names most objects, {most['objects']:.1f} in a text."]
        shown.warnings = [NO_WITNESS]
        return shown
    if "score" not in rows[0]:
        columns = ["net_recall", "recall"]
        shown.warnings = [
            "An earlier version made these rows. Its score is the recall of objects, corrected for "
            "guessing, which inventing can raise. Run `capvar rank` again."
        ]
    else:
        columns = ["score", "precision", "recall"]
        used = [w for w in WITNESSES if any(w in r.get("witnesses", ()) for r in rows if r["rank"])]
        named = " and ".join(WITNESSES[witness] for witness in used)
        note = (
            f"Judged by {named}. Precision: how much of what a text says is borne out. Recall: how "
            "much of what there is to say it says"
        )
        if "image" in used:
            note += f" (of an image, {HALF_RECALL} objects count as half)"
        shown.notes = [
            f"{note}. The score joins both, and weighs precision more. Ranks are shared (=) unless "
            f"a paired test tells groups apart. {INTERVALS}"
        ]
        shown.method = (
            f"Groups were ranked by the F0.5 of their precision and recall against {named}, with "
            "paired t-tests over images and Holm's correction."
        )
        shown.charts = [*_charts(rows)]
    shown.headline = [_headline(rows, columns[0])]
    shown.tables = [*_leaderboard(rows, *columns), *shown.tables]
    shown.limits = (
        "The image judges only objects, and misses small ones. References and facts leave out much "
        "that is true, so they catch a wrong colour or count better than an invented object."
    )
    return shown
