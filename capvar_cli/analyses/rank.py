"""`rank`: which group says most about its images, and how much of that is borne out."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NotRequired

import numpy as np

from capvar_cli.analyses import ANALYSES, Analysis, Difference, ranked
from capvar_cli.analyses.inputs import (
    Bootstrap,
    most_common,
    require_two_groups,
    signed,
    with_counts,
)
from capvar_cli.analyses.rank_image import Habits, Mention, Scene, head_of, parsed_text
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.graph import bare_name
from capvar_cli.graphs.names import object_lemma
from capvar_cli.graphs.store import ImageStore
from capvar_cli.records import log
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.document import (
    INTERVALS,
    Card,
    Chart,
    Document,
    Gallery,
    Line,
    Number,
    PValue,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics import inference
from capvar_cli.statistics.inference import Array, divide, mean_rows, present_mean, too_few
from capvar_cli.text.words import split_sentences, words_of

LISTED = 10
LONGEST_QUOTE = 300
# A group with this recall has all that the others say, so they cannot check the rest of it.
COVERS_ALL = 0.9
SHARES = ("recall", "recall_at_equal_length", "confirmed", "supported")
COUNTS = ("objects", "unique", "words", "texts")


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


def _sentence_with(mention: Mention, text: str) -> str:
    head, sentences = head_of(mention.lemma), split_sentences(text)
    found = next((s for s in sentences if head in map(object_lemma, words_of(s))), text)
    return found if len(found) <= LONGEST_QUOTE else f"{found[:LONGEST_QUOTE]}…"


class _Entrant:
    """One group's figures, image by image."""

    def __init__(self, group: str, images: int, min_support: float) -> None:
        self.group, self._min_support, self._habits = group, min_support, Habits()
        self.figures = {name: np.full(images, np.nan) for name in ("net_recall", *SHARES, *COUNTS)}
        self.is_unchecked = False
        self._suspects: dict[str, Record] = {}

    def add(self, scene: Scene, at: int) -> None:
        rows, weights = scene.image.members[self.group], scene.weights(self.group)
        said, early = scene.said[rows], np.array([scene.said_early(row) for row in rows])
        is_confirmed, objects = scene.is_confirmed(self.group), said.sum(1)
        supports = np.array([m.support for row in rows for m in scene.mentions[row]], float)
        found = {
            "recall": divide((said * weights).sum(1), weights.sum(1)),
            "recall_at_equal_length": divide((early * weights).sum(1), weights.sum(1)),
            "confirmed": divide(said @ is_confirmed, objects),
            "supported": np.where(np.isnan(supports), np.nan, supports >= self._min_support),
            "objects": objects,
            "unique": said @ ~is_confirmed,
            "words": np.array([len(scene.words[row]) for row in rows]),
            "texts": np.array([len(rows)]),
        }
        if len(scene.image.members) == 1:
            del found["confirmed"], found["unique"]
        for name, values in found.items():
            self.figures[name][at] = present_mean(values)
        self._habits.add(scene, self.group)
        for row in rows:
            for mention in scene.mentions[row]:
                if not is_confirmed[mention.thing]:
                    self._suspect(mention, scene.image.id, scene.image.captions[row])

    def _suspect(self, mention: Mention, image: str, caption: Record) -> None:
        """Keeps the least supported use of each of a few names. A stated guess is no invention."""
        hedged, suspects = caption.get("hedged"), self._suspects
        if mention.support is None or mention.support >= self._min_support:
            return
        if isinstance(hedged, list) and mention.name in hedged:
            return
        key = mention.support, image, mention.lemma
        if mention.lemma not in suspects or key < suspects[mention.lemma]["key"]:
            suspects[mention.lemma] = {"key": key, "mention": mention, "caption": caption}
        if len(suspects) > LISTED:
            del suspects[max(suspects, key=lambda lemma: suspects[lemma]["key"])]

    def _invented(self) -> Iterator[Record]:
        for suspect in sorted(self._suspects.values(), key=lambda suspect: suspect["key"]):
            (support, image, _), mention, caption = suspect.values()
            path = {"path": caption["path"]} if isinstance(caption.get("path"), str) else {}
            text = _sentence_with(mention, parsed_text(caption))
            name = bare_name(mention.name)
            yield {"name": name, "support": support, "image": image, **path, "text": text}

    def _miss(self, mention: Mention, whole: float) -> float:
        """What an object earns that the references, or the other groups, lack."""
        cost = self._habits.cost(mention.lemma)
        if not self.is_unchecked:
            return -cost
        is_refuted = mention.support is not None and mention.support < self._min_support
        rate = self._habits.rate(mention.lemma)
        return (1 - rate) * (-1 if is_refuted else 1) / whole - rate * cost

    def add_net_recall(self, scene: Scene, at: int) -> None:
        """After `add` has seen all images."""
        texts = (
            text
            for dealt in scene.rounds
            for text in zip(dealt.members[self.group], *dealt.worths(self.group), strict=True)
        )
        earned = [
            sum(worth[m.thing] or self._miss(m, whole) for m in scene.mentions[row])
            for row, worth, whole in texts
            if whole
        ]
        self.figures["net_recall"][at] = np.mean(earned) if earned else np.nan

    def row(self, bootstrap: Bootstrap) -> Record:
        row: Record = {"group": self.group, "rank": None}
        row["images"] = int(np.isfinite(self.figures["texts"]).sum())
        names = ("net_recall", *SHARES)
        columns = np.column_stack([self.figures[name] for name in names])
        means = mean_rows(columns, *bootstrap)
        for name, mean in zip(names, means, strict=True):
            high = mean["high"] and min(mean["high"], 1.0)
            row |= {name: mean["mean"], f"{name}_low": mean["low"], f"{name}_high": high}
        row |= {name: present_mean(self.figures[name]) for name in COUNTS}
        row |= {"most_unique": most_common(self._habits.alone), "invented": list(self._invented())}
        is_trusted = self.is_unchecked and row["supported"] is None and bool(row["unique"])
        return row | {"unchecked": is_trusted}


def _measure(store: ImageStore, reference: str | None, min_support: float) -> dict[str, _Entrant]:
    # In the order of their ids, so that the order of the input changes no interval.
    places = {image: at for at, image in enumerate(sorted(store.ids))}
    entrants = {group: _Entrant(group, len(places), min_support) for group in store.groups}

    def entries(title: str) -> Iterator[tuple[_Entrant, Scene, int]]:
        for image in log.progress((i for i in store if i.captions), title, "images"):
            scene = Scene(image, reference)
            yield from ((entrants[group], scene, places[image.id]) for group in image.members)

    for entrant, scene, at in entries("rank: counting"):
        entrant.add(scene, at)
    for entrant in entrants.values() if reference is None else ():
        recall = present_mean(entrant.figures["recall"]) or 0
        entrant.is_unchecked = len(entrants) == 2 or recall >= COVERS_ALL
    for entrant, scene, at in entries("rank: scoring"):
        entrant.add_net_recall(scene, at)
    return entrants


def _gaps(first: Array, second: Array) -> Array:
    return np.asarray((first - second).round(9))


def _with_ranks(rows: list[Record], scores: dict[str, Array], bootstrap: Bootstrap) -> None:
    """A group's rank is 1, plus the groups that beat it on the images that both have."""
    entered = [row for row in rows if row["net_recall"] is not None and not row["is_reference"]]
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
    rows.sort(
        key=lambda r: (r["rank"] or np.inf, r["is_reference"], -round(r["net_recall"] or 0, 9))
    )
    leader = rows[0]["group"]
    if others := [row for row in rows[1:] if row["net_recall"] is not None]:
        columns = np.column_stack([_gaps(scores[row["group"]], scores[leader]) for row in others])
        means = mean_rows(columns, *bootstrap, len(pairs))
        for row, mean in zip(others, means, strict=True):
            row |= {"baseline": leader, "difference": mean["mean"], "paired_images": mean["images"]}
            row |= {"difference_low": mean["low"], "difference_high": mean["high"]}
            row["p"] = p[leader, row["group"]]


def _warn(rows: list[Record], store: ImageStore, counted: int) -> None:
    if (reason := too_few(counted)) and counted < len(store.ids):
        log.warn(f"only some images have anything to recall. {reason}")
    if partial := [row["group"] for row in rows if row["images"] < 0.9 * len(store.ids)]:
        log.warn(
            f"many images lack a text of {', '.join(partial)}. Each row's figures are of its own "
            "images; ranks and differences are of those that two groups share."
        )
    ungrounded = [row["group"] for row in rows if row["supported"] is None and row["objects"]]
    if ungrounded and any(row["supported"] is not None for row in rows):
        log.warn(f"the texts of {', '.join(ungrounded)} have not been through `capvar ground`.")
    if store.provenance.values("support", "union"):
        log.warn("`union --min-support` has left out the objects that `supported` would miss.")


def rank_groups(
    store: ImageStore, reference: str | None, min_support: float, bootstrap: Bootstrap
) -> list[RankRow]:
    """A row for each group: the best first, and the reference last."""
    require_two_groups(store)
    reference = store.resolve(reference, "--reference") if reference else None
    entrants = _measure(store, reference, min_support)
    scores = {group: entrant.figures["net_recall"] for group, entrant in entrants.items()}
    counted = int(np.isfinite([s for g, s in scores.items() if g != reference]).any(0).sum())
    if not counted:
        raise CapvarError(
            f"no image has objects from {reference or 'one group'} and a text of another group, so "
            "there is nothing to rank. Check that all files use the same image ids."
        )
    log.count("of them with nothing to recall", len(store.ids) - counted)
    rows = [
        {**entrant.row(bootstrap), "is_reference": group == reference}
        for group, entrant in entrants.items()
    ]
    _with_ranks(rows, scores, bootstrap)
    _warn(rows, store, counted)
    support = min_support if any(r["supported"] is not None for r in rows) else None
    return signed(
        "rank", rows, store, "rank", reference=reference, supported=support, **bootstrap._asdict()
    )


def _share(row: RankRow, name: str) -> Number:
    return estimate(row, name, f"{name}_", ".1%")


def _name(row: RankRow) -> str:
    return f"{row['group']} (reference)" if row["is_reference"] else row["group"]


def _tables(rows: Sequence[RankRow], is_grounded: bool) -> list[Table]:
    ranks = [row["rank"] for row in rows]
    board, shares, lengths, alone = (list[Line]() for _ in range(4))
    for row in rows:
        name: Line = {"Group": _name(row)}
        rank = f"={row['rank']}" if row["rank"] and ranks.count(row["rank"]) > 1 else row["rank"]
        board.append(name | {"Rank": rank, "Net recall": _share(row, "net_recall")})
        if "p" in row:
            board[-1]["Against the first"] = estimate(row, "difference", "difference_", "+.1%")
            board[-1]["p"] = PValue(row["p"])
        checks = ["recall", "confirmed", "supported"] if is_grounded else ["recall", "confirmed"]
        shares.append(name | {check.capitalize(): _share(row, check) for check in checks})
        means = {"Words": row["words"], "Objects": row["objects"], "Its own": row["unique"]}
        lengths.append(name | {"Images": row["images"]})
        lengths[-1] |= {title: Number(mean, ".1f") for title, mean in means.items()}
        lengths[-1]["Recall at equal length"] = _share(row, "recall_at_equal_length")
        if row["most_unique"]:
            alone.append(name | {"Names (images)": with_counts(row["most_unique"])})
    titles = "Leaderboard", "What is borne out", "Length", "What it alone names"
    return [*map(Table, titles, (board, shares, lengths, alone))]


def _headline(rows: Sequence[RankRow]) -> str:
    first, *others = (row for row in rows if row["rank"])
    recall, scope = _share(first, "recall"), f"on {first['images']:,} images"
    if not others:
        return f"{_name(first)} has a recall of {recall}, {scope}."
    if tied := [row["group"] for row in others if row["rank"] == first["rank"]]:
        names = ", ".join([first["group"], *tied])
        return f"{names} share the first rank: {scope}, no test tells them apart."
    return (
        f"{_name(first)} says most, {scope}: its recall is {recall}, and that of the next, "
        f"{_name(others[0])}, is {_share(others[0], 'recall')}."
    )


def _findings(rows: Sequence[RankRow]) -> Iterator[str]:
    for row in (row for row in rows if row["is_reference"] and row["recall"] is not None):
        yield f"Each text of {_name(row)} recalls {_share(row, 'recall')} of the other references."
    for name, sentence in {
        "supported": "The image supports {} of the objects of {}, and {} of those of {}.",
        "recall_at_equal_length": "At equal length, recall runs from {} for {} to {} for {}.",
    }.items():
        if len(known := ranked(rows, name)) > 1:
            best, worst = known[0], known[-1]
            yield sentence.format(
                _share(best, name), _name(best), _share(worst, name), _name(worst)
            )


def _inventions(row: RankRow) -> Gallery:
    cards = []
    for found in row["invented"]:
        notes = [f"Support {found['support']:.2f}, and no other group names it.", found["text"]]
        cards.append(Card(found["name"], notes, found["image"], found.get("path", "")))
    note = "These are the least supported. Look for yourself: the model misses small things."
    return Gallery(f"What {row['group']} most likely invented", cards, note)


def _charts(rows: Sequence[RankRow], is_grounded: bool) -> Iterator[Chart]:
    points = [point(_name(row), row, "net_recall", "net_recall_") for row in rows]
    yield Chart(
        "dots", "rank", "Net recall, which gives the rank.", points, "Net recall", form="~%"
    )
    check = "supported" if is_grounded else "confirmed"
    points = [
        point(r["recall"], r, check, f"{check}_", _name(r)) for r in rows if r["recall"] is not None
    ]
    caption = f"Recall against the share of objects that are {check}. Up and right is better."
    title = "Supported by the image" if is_grounded else "Named by another group"
    yield Chart("scatter", f"recall-{check}", caption, points, "Recall", title, form="~%")


def rank_document(rows: Sequence[RankRow]) -> Document:
    named = next(
        (f"{r['group']} names" for r in rows if r["is_reference"]), "the other groups name"
    )
    notes = [
        f"Recall is the share of what {named}. Ranks go by net recall, in which guessing and "
        "repeating earn nothing, and are shared (=) unless a paired test tells groups apart "
        f"(Holm-corrected). Confirmed objects are named by another group. {INTERVALS}"
    ]
    limit = "`capvar ground` asks the image, and finds what was most likely invented."
    if is_grounded := any(row["supported"] is not None for row in rows):
        notes.append("Supported objects are seen in the image by a model.")
        limit = "Support misses small things, and cannot count."
    warnings = []
    if unchecked := ", ".join(row["group"] for row in rows if row["unchecked"]):
        warnings.append(
            f"No third group can check what {unchecked} alone named, so it is taken on trust, and "
            "invention can raise a rank. Run `capvar ground` before `capvar union`, or add a "
            "--reference."
        )
    return Document(
        "Which says most, and how much of it is true?",
        [_headline(rows)],
        findings=[*_findings(rows)],
        warnings=warnings,
        tables=_tables(rows, is_grounded),
        notes=notes,
        method="Groups were ranked by their recall of objects, corrected for guessing, with paired "
        "t-tests over images and Holm's correction.",
        charts=[*_charts(rows, is_grounded)],
        examples=[_inventions(row) for row in rows if row["invented"]],
        limits="Only objects count, and not their attributes or relations. What no other group "
        f"names may well be true. {limit}",
    )


ANALYSES.add(Analysis("rank", 5, RankRow, rank_document, key=["group"]))
