"""Choose each image's captions, say what each added, and compare the choice with chance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from capvar_cli.datasets.selection.balance import Balance
from capvar_cli.datasets.selection.search import Numbers, Problem, best_choice, random_value
from capvar_cli.engine.cache import content_key
from capvar_cli.errors import UsageError, check_choice
from capvar_cli.graphs.graph import PARTS
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.records import fields, log
from capvar_cli.records.record import Record, updated
from capvar_cli.records.signatures import signature
from capvar_cli.records.spool import Spool

RANDOM_DRAWS = 16
# Of an object that was not grounded, beside others that were.
UNKNOWN_SUPPORT = 0.5


@dataclass(frozen=True)
class SelectSettings:
    count: int | None = None
    words: int | None = None
    balance: str | None = None
    parts: Sequence[str] = PARTS
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.count or self.words):
            raise UsageError("say how much to choose for each image: -n N, --words N, or both.")
        for part in self.parts:
            check_choice(part, PARTS, "--measure")


def _text(caption: Record) -> str:
    """In English where there is a translation, so that words compare between languages."""
    return fields.string_field(caption, "text_en" if fields.is_translated(caption) else "text")


def _weights(image: Image, rows: list[int], parts: Sequence[str]) -> Numbers:
    """1 each, or the image's support: an attribute's is its owner's, a relation's the lesser."""
    known = ~np.isnan(image.support[rows])
    support = np.where(known, image.support[rows], 0).clip(0, 1).max(0, initial=0)
    support = np.where(known.any(0), support, UNKNOWN_SUPPORT if known.any() else 1)
    of = {name: value for (name,), value in zip(image.elements("objects"), support, strict=True)}
    things = (element[::2] for part in parts for element in image.elements(part))
    return np.array([min(of.get(name, 1) for name in names) for names in things], float)


def _is_candidate(caption: Record) -> bool:
    """A text that loops is long, and so would be chosen before any other."""
    is_loop = "loop" in fields.flags_of(caption)
    log.count("loops left out", is_loop)
    return not is_loop and bool(_text(caption).strip())


def _filled(problem: Problem, chosen: list[int], texts: list[str]) -> list[int]:
    """Up to the count with captions that add nothing: other wordings first, and short ones."""
    wanted, seen = problem.count or 1, {texts[at] for at in chosen}
    left = np.setdiff1d(np.arange(len(texts)), chosen)
    while len(chosen) < wanted and len(left := problem.that_fit(chosen, left)):
        best = min(left.tolist(), key=lambda at: (texts[at] in seen, problem.lengths[at]))
        chosen, left = [*chosen, best], left[left != best]
        seen.add(texts[best])
    return chosen


class _Selector:
    def __init__(self, settings: SelectSettings) -> None:
        self._settings, self._balance = settings, Balance()
        self._parts = [part for part in PARTS if part in settings.parts]
        self._words, self._covered, self._by_chance, self._is_grounded = 0, 0.0, 0.0, False

    def signature(self) -> str:
        settings = self._settings
        return signature(
            n=settings.count,
            words=settings.words,
            balance=settings.balance,
            measure=",".join(self._parts),
        )

    def _choice(self, problem: Problem, texts: list[str], groups: list[str]) -> list[int]:
        # Of choices that cover as much, the one whose elements more captions bear out wins.
        agreement = problem.mentions.mean(0) / (2 * len(problem.weights) + 2)
        problem = replace(problem, weights=problem.weights * (1 + agreement))
        if self._settings.balance:
            count = problem.count or max(1, len(best_choice(problem)[0]))
            problem = replace(problem, count=count, quota=self._balance.quota(groups, count))
        chosen, is_best = best_choice(problem)
        log.count("images where the search ended early", not is_best)
        chosen = _filled(problem, chosen, texts)
        self._balance.add(groups[at] for at in chosen)
        return chosen

    def select(self, image: Image) -> Iterator[Record]:
        settings = self._settings
        rows = [at for at, caption in enumerate(image.captions) if _is_candidate(caption)]
        captions = [image.captions[at] for at in rows]
        texts = [" ".join(_text(caption).casefold().split()) for caption in captions]
        problem = Problem(
            np.hstack([image.mentions[part][rows] for part in self._parts]),
            _weights(image, rows, self._parts),
            np.array([text.count(" ") + 1 for text in texts], np.intp),
            settings.count,
            settings.words,
        )
        group_of = {at: group for group, members in image.members.items() for at in members}
        chosen = self._choice(problem, texts, [group_of[at] for at in rows]) if rows else []
        if not chosen:
            log.count("images without a caption that fits")
            return
        log.count("captions chosen", len(chosen))
        log.count("images with fewer than asked", len(chosen) < (settings.count or 0))
        self._compare(problem, chosen, image)
        elements = [(part, element) for part in self._parts for element in image.elements(part)]
        missing = np.ones(len(elements), bool)
        for pick in range(1, len(chosen) + 1):
            gains = (problem.mentions[chosen] & missing) @ problem.weights
            at = chosen.pop(int(gains.argmax()))
            added: dict[str, list[object]] = {part: [] for part in self._parts}
            for column in np.flatnonzero(problem.mentions[at] & missing):
                part, element = elements[column]
                added[part].append(element[0] if part == "objects" else list(element))
            missing &= ~problem.mentions[at]
            yield updated(captions[at], pick=pick, added=added)

    def _compare(self, problem: Problem, chosen: list[int], image: Image) -> None:
        words = int(problem.lengths[chosen].sum())
        rng = np.random.default_rng(int(content_key(self._settings.seed, image.id)[:16], 16))
        self._words += words
        self._covered += problem.value(chosen)
        self._by_chance += random_value(problem, words, RANDOM_DRAWS, rng)
        self._is_grounded |= bool((problem.weights != 1).any())

    def close(self) -> None:
        for group, count in sorted(self._balance.totals.items()) if self._settings.balance else ():
            log.count(f"from {group}", count)
        if self._by_chance:
            what = "supported elements" if self._is_grounded else "elements"
            log.count(
                f"words cover {self._covered:,.0f} {what}, against {self._by_chance:,.0f} for a "
                f"random choice of equal words ({self._covered / self._by_chance - 1:+.1%})",
                self._words,
            )


def _check_caption(caption: Record) -> None:
    _text(caption)
    fields.made_by_of(caption)


def select_captions(unions: Iterable[Record], settings: SelectSettings) -> Iterator[Record]:
    """Each image's chosen captions together, the one that adds most first."""
    selector = _Selector(settings)
    with Spool() as spool:
        store = ImageStore(spool, settings.balance or "lang", _check_caption)
        store.read(unions, needs_graphs=True)
        log.count("images", len(store.ids))
        merged = {"union": stage} if (stage := store.provenance.stages().get("union")) else {}
        signed = {**merged, "select": selector.signature()}
        for image in log.progress(store, "select", "images"):
            for record in selector.select(image):
                record["made_by"] = {**fields.made_by_of(record), **signed}
                yield record
    selector.close()
