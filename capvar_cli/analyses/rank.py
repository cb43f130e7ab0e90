"""`rank`: which group says most about its images, and how much of that is borne out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from capvar_cli import defaults
from capvar_cli.analyses.rank_image import Habits, Mention, Scene, head_of, parsed_text
from capvar_cli.analyses.rank_report import unchecked_doubts
from capvar_cli.analyses.shared.unions import ContentSettings, require_two_groups, signed
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.graph import bare_name
from capvar_cli.graphs.names import object_lemma
from capvar_cli.graphs.store import ImageStore, read_unions
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.statistics.inference import (
    CONFIDENCE,
    Array,
    corrected,
    divide,
    mean_rows,
    paired_t_test,
    present_mean,
    too_few,
)
from capvar_cli.text.sentences import split_sentences
from capvar_cli.text.words import words_of

LISTED = 10
LONGEST_QUOTE = 300
# A group with this recall has all that the others say, so they cannot check the rest of it.
COVERS_ALL = 0.9
SHARES = ("recall", "recall_at_equal_length", "confirmed", "supported")
COUNTS = ("objects", "unique", "words", "texts")


@dataclass(frozen=True)
class RankSettings(ContentSettings):
    group: str = "source"
    reference: str | None = None
    min_support: float = defaults.MIN_SUPPORT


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
        has_others = 1 if len(scene.image.members) > 1 else np.nan
        supports = np.array([m.support for row in rows for m in scene.mentions[row]], float)
        found = {
            "recall": divide((said * weights).sum(1), weights.sum(1)),
            "recall_at_equal_length": divide((early * weights).sum(1), weights.sum(1)),
            "confirmed": divide(said @ is_confirmed, objects) * has_others,
            "supported": np.where(np.isnan(supports), np.nan, supports >= self._min_support),
            "objects": objects,
            "unique": said @ ~is_confirmed * has_others,
            "words": np.array([len(scene.words[row]) for row in rows]),
            "texts": np.array([len(rows)]),
        }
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

    def row(self, settings: RankSettings) -> Record:
        row: Record = {"group": self.group, "rank": None}
        row["images"] = int(np.isfinite(self.figures["texts"]).sum())
        names = ("net_recall", *SHARES)
        columns = np.column_stack([self.figures[name] for name in names])
        means = mean_rows(columns, settings.resamples, settings.seed)
        for name, mean in zip(names, means, strict=True):
            high = mean["high"] and min(mean["high"], 1.0)
            row |= {name: mean["mean"], f"{name}_low": mean["low"], f"{name}_high": high}
        row |= {name: present_mean(self.figures[name]) for name in COUNTS}
        alone = sorted(self._habits.alone.items(), key=lambda pair: (-pair[1], pair[0]))
        row |= {"most_unique": dict(alone[:LISTED]), "invented": list(self._invented())}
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


def _with_ranks(rows: list[Record], scores: dict[str, Array], settings: RankSettings) -> None:
    """A group's rank is 1, plus the groups that beat it on the images that both have."""
    ranked = [row for row in rows if row["net_recall"] is not None and not row["is_reference"]]
    pairs = list(combinations([row["group"] for row in rows], 2))
    leads, tests = {}, []
    for first, second in pairs:
        gaps = _gaps(scores[first], scores[second])
        leads[first, second] = present_mean(gaps) or 0
        leads[second, first] = -leads[first, second]
        tests.append(paired_t_test(gaps[~np.isnan(gaps)]))
    p = {}
    for pair, value in zip(pairs, corrected(tests, "holm"), strict=True):
        p[pair] = p[pair[::-1]] = value
    apart = {pair for pair, value in p.items() if value is not None and value < 1 - CONFIDENCE}
    for row in ranked:
        against = [(other["group"], row["group"]) for other in ranked if other is not row]
        row["rank"] = 1 + sum(pair in apart and leads[pair] > 0 for pair in against)
        row["tied_with"] = [pair[0] for pair in against if pair not in apart]
    rows.sort(
        key=lambda r: (r["rank"] or np.inf, r["is_reference"], -round(r["net_recall"] or 0, 9))
    )
    leader = rows[0]["group"]
    if others := [row for row in rows[1:] if row["net_recall"] is not None]:
        columns = np.column_stack([_gaps(scores[row["group"]], scores[leader]) for row in others])
        means = mean_rows(columns, settings.resamples, settings.seed, len(pairs))
        for row, mean in zip(others, means, strict=True):
            row |= {"baseline": leader, "difference": mean["mean"], "paired_images": mean["images"]}
            row |= {"difference_low": mean["low"], "difference_high": mean["high"]}
            row["p"] = p[leader, row["group"]]


def _warn(rows: list[Record], store: ImageStore, counted: int) -> None:
    if (reason := too_few(counted)) and counted < len(store.ids):
        log.warn(f"only some images have anything to recall. {reason}")
    for doubt in unchecked_doubts(rows):
        log.warn(doubt)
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


def rank_groups(records: Iterable[Record], settings: RankSettings = RankSettings()) -> list[Record]:
    """A row for each group: the best first, and the reference last."""
    with read_unions(records, settings.group) as store:
        if not store.ids:
            return []
        require_two_groups(store)
        reference = store.resolve(settings.reference, "--reference") if settings.reference else None
        entrants = _measure(store, reference, settings.min_support)
    scores = {group: entrant.figures["net_recall"] for group, entrant in entrants.items()}
    counted = int(np.isfinite([s for g, s in scores.items() if g != reference]).any(0).sum())
    if not counted:
        raise CapvarError(
            f"no image has objects from {reference or 'one group'} and a text of another group, so "
            "there is nothing to rank. Check that all files use the same image ids."
        )
    log.count("of them with nothing to recall", len(store.ids) - counted)
    rows = [
        {**entrant.row(settings), "is_reference": group == reference}
        for group, entrant in entrants.items()
    ]
    _with_ranks(rows, scores, settings)
    _warn(rows, store, counted)
    support = settings.min_support if any(r["supported"] is not None for r in rows) else None
    return signed("rank", rows, store, settings, reference=reference, supported=support)
