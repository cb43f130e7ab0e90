"""`rank --per-image`: the figures of each image and group, which the leaderboard averages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NotRequired, TypedDict

from capvar_cli import defaults
from capvar_cli.analyses.rank_image import (
    Doubt,
    Judgement,
    Witnesses,
    head_of,
    parsed_text,
    said_once,
)
from capvar_cli.engine.engines import LOCAL
from capvar_cli.engine.stage import run_on
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.graph import Graph, graph_of, join_graphs, without_objects
from capvar_cli.graphs.ground import support_of
from capvar_cli.graphs.merger import Merger, MergeSettings
from capvar_cli.graphs.names import NO_THINGS, object_lemma
from capvar_cli.graphs.parse import ParseStage
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.measures.metrics import Case, Context
from capvar_cli.measures.metrics.facts import Facts, Stated, own_facts
from capvar_cli.records import log
from capvar_cli.records.kinds import Row, Verdict
from capvar_cli.records.record import Record, where
from capvar_cli.records.signatures import Signature
from capvar_cli.text.words import count_words, split_sentences, words_of

LONGEST_QUOTE = 300
SHARES = ("score", "precision", "recall", "recall_at_equal_length", "confirmed", "supported")
COUNTS = ("objects", "unique", "words", "texts")


class Claim(TypedDict):
    """What a text says that is not borne out."""

    name: str
    reason: str
    support: float | None
    text: str  # its sentence
    image: NotRequired[str]
    path: NotRequired[str]


class Figures(Row):
    group: str
    group_field: str
    is_reference: bool
    witnesses: NotRequired[list[str]]
    score: NotRequired[float | None]
    precision: NotRequired[float | None]
    recall: float | None
    recall_at_equal_length: float | None
    confirmed: float | None
    supported: float | None
    objects: float
    unique: float | None
    words: float
    texts: float


class ImageRow(Figures):
    image: str
    missed: list[str]
    not_borne_out: list[Claim]


@dataclass
class Entry:
    """A group's texts of one image."""

    image: str
    group: str
    figures: dict[str, float | None] = field(default_factory=dict)
    witnesses: set[str] = field(default_factory=set)
    alone: set[str] = field(default_factory=set)  # the objects that no other group names
    missed: list[str] = field(default_factory=list)
    doubts: list[tuple[Doubt, Record]] = field(default_factory=list)  # each with its text's record


def claim_of(doubt: Doubt, caption: Record) -> Claim:
    head, text = head_of(doubt.thing), parsed_text(caption)
    words = {head, *map(object_lemma, words_of(doubt.name))}

    def likeness(sentence: str) -> tuple[bool, int]:
        shared = words.intersection(map(object_lemma, words_of(sentence)))
        return head in shared, len(shared)

    found = max(split_sentences(text), key=likeness, default=text)
    quote = found if len(found) <= LONGEST_QUOTE else f"{found[:LONGEST_QUOTE]}…"
    return Claim(name=doubt.name, reason=doubt.reason, support=doubt.support, text=quote)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _merge_settings(store: ImageStore) -> MergeSettings:
    """Those that made the unions."""
    stated = next(iter(store.provenance.signatures("union")), Signature())
    return MergeSettings(
        stated.get("merge", "linked"),  # type: ignore[arg-type]
        float(stated.get("path", defaults.PATH_THRESHOLD)),
        float(stated.get("cosine", defaults.EMBEDDING_THRESHOLD)),
        ignore=[*NO_THINGS, *stated.get("ignore", "").split(",")],
    )


class Judge:
    """Puts every text of the unions before the witnesses that its image has."""

    def __init__(
        self,
        store: ImageStore,
        reference: str | None,
        min_support: float,
        facts: Facts | None,
        use_cache: bool,
    ) -> None:
        if facts and store.ids.isdisjoint(facts):
            raise CapvarError("--facts has none of these images. Give both files the same ids.")
        self.store, self.min_support, self._facts = store, min_support, facts
        self.reference = store.resolve(reference, "--reference") if reference else None
        self.merger = Merger(_merge_settings(store), "cpu")
        self._stated = Stated(Context("ptb", None, "auto", defaults.GROUNDING_MODEL, use_cache))
        self._parser, self._use_cache = ParseStage(), use_cache

    def graph(self, record: Record) -> Graph:
        """Whole, so that `union --min-support` hides no invention."""
        graph, ungrounded = graph_of(record), record.get("ungrounded")
        ignored = [n for n in graph["objects"] if object_lemma(n) in self.merger.settings.ignored]
        ignored += ungrounded if isinstance(ungrounded, list) else []
        return said_once(without_objects(graph, ignored))

    def facts(self, image: Image) -> tuple[str, ...]:
        if self._facts is not None:
            return self._facts.get(image.id, ())
        return tuple(dict.fromkeys(fact for text in image.captions for fact in own_facts(text)))

    def verdicts(self, image: Image, facts: tuple[str, ...]) -> list[list[Verdict]]:
        """For each text. Those that `score` has left in its record are not made again."""
        found = [_stored_verdicts(caption, facts) for caption in image.captions]
        rows = [row for row, stored in enumerate(found) if facts and not stored]
        cases = [Case(image.id, parsed_text(image.captions[row]), (), facts=facts) for row in rows]
        for row, result in zip(rows, self._stated.results(cases) if rows else (), strict=True):
            found[row] = result["verdicts"]
        return found

    def fact_graph(self, facts: tuple[str, ...]) -> Graph:
        records = ({"text": "", "text_en": fact} for fact in facts)
        with log.muted():
            parsed = list(run_on(LOCAL, lambda: self._parser, records, self._use_cache))
        return self.graph({"graph": join_graphs([r["graph"] for r in parsed if "graph" in r])})

    def entries(self) -> Iterator[Entry]:
        for image in log.progress((i for i in self.store if i.captions), "rank", "images"):
            try:
                scene = _Scene(image, self)
            except BadRecordError as error:
                raise CapvarError(f"{where(image.captions[0])}: {error}") from error
            yield from map(scene.entry, image.members)

    def settings(self, witnesses: set[str]) -> Record:
        """For the signature."""
        support = self.min_support if "image" in witnesses else None
        stated = self._stated.signature() if "facts" in witnesses else {}
        return {"reference": self.reference, "supported": support, **stated}


class _Scene:
    """One image's texts and witnesses."""

    def __init__(self, image: Image, judge: Judge) -> None:
        self._image, self._judge = image, judge
        self._graphs = list(map(judge.graph, image.captions))
        self._things = _things(image, self._graphs)
        self._words = [count_words(parsed_text(caption)) for caption in image.captions]
        self._references = image.members.get(judge.reference or "", [])
        ranked = [rows for group, rows in image.members.items() if group != judge.reference]
        lengths = (fmean(self._words[row] for row in rows) for rows in ranked)
        self._shortest = round(min(filter(None, lengths), default=1))
        self._is_grounded = self._have_support([row for rows in ranked for row in rows])
        facts = judge.facts(image)
        self._verdicts = judge.verdicts(image, facts)
        self._facts = judge.fact_graph(facts) if facts else None
        if self._references or self._facts:
            judge.merger.prepare([*self._graphs, *filter(None, [self._facts])])

    def _have_support(self, rows: Sequence[int]) -> bool:
        """All of those texts or none, since one that escapes the image would gain by it."""
        captions = self._image.captions
        if not any(isinstance(captions[row].get("support"), dict) for row in rows):
            return False
        if any(support_of(captions[row], n) is None for row in rows for n in self._things[row]):
            raise BadRecordError(
                f"only some texts of the image {self._image.id} have `support`. Run `capvar "
                "ground` on all of them, before `capvar union`."
            )
        return True

    def _witnesses(self, row: int) -> Witnesses:
        """A reference is judged by the other references."""
        others = [self._graphs[at] for at in self._references if at != row and self._things[at]]
        is_seen = self._have_support([row]) if row in self._references else self._is_grounded
        return Witnesses(others, self._facts, self._judge.min_support if is_seen else None)

    def _text_figures(self, row: int, rivals: set[str], entry: Entry) -> dict[str, float | None]:
        """Its lists are added to the entry."""
        caption, things, least = (
            self._image.captions[row],
            self._things[row],
            self._judge.min_support,
        )
        supports = (support_of(caption, name) for name in things)
        figures = {"supported": _mean(s >= least for s in supports if s is not None)}
        figures |= {"objects": len(things), "words": self._words[row]}
        if len(self._image.members) > 1:
            alone = [name for name, thing in things.items() if thing not in rivals]
            figures |= {"confirmed": _mean(n not in alone for n in things), "unique": len(alone)}
            entry.alone.update(map(object_lemma, alone))
        if (witnesses := self._witnesses(row)).names:
            graph, verdicts = self._graphs[row], self._verdicts[row]
            found = Judgement(caption, graph, verdicts, witnesses, self._judge.merger)
            figures |= {
                "score": found.score,
                "precision": found.precision,
                "recall": found.recall(),
            }
            figures["recall_at_equal_length"] = found.recall(self._shortest)
            entry.witnesses.update(witnesses.names)
            entry.missed.extend(found.missed())
            entry.doubts.extend((doubt, caption) for doubt in found.doubts)
        return figures

    def _seen(self) -> Iterator[str]:
        """What any text names and the image supports. No figure rests on it."""
        for caption, things in zip(self._image.captions, self._things, strict=True):
            for name, thing in things.items():
                if (support_of(caption, name) or 0) >= self._judge.min_support:
                    yield thing

    def entry(self, group: str) -> Entry:
        rows, entry = self._image.members[group], Entry(self._image.id, group)
        rivals = {
            t for row, own in enumerate(self._things) if row not in rows for t in own.values()
        }
        texts = [self._text_figures(row, rivals, entry) | {"texts": len(rows)} for row in rows]
        entry.figures = {name: _mean(t.get(name) for t in texts) for name in (*SHARES, *COUNTS)}
        if entry.witnesses == {"image"}:
            said = {thing for row in rows for thing in self._things[row].values()}
            entry.missed = [thing for thing in self._seen() if thing not in said]
        return entry


def _stored_verdicts(caption: Record, facts: tuple[str, ...]) -> list[Verdict]:
    stored = caption.get("verdicts")
    if not isinstance(stored, list):
        return []
    whole = [v for v in stored if isinstance(v, dict) and v.keys() >= Verdict.__required_keys__]
    return stored if [v["fact"] for v in whole] == [*facts] and whole == stored else []


def _things(image: Image, graphs: list[Graph]) -> list[dict[str, str]]:
    """For each text, what the union of all groups calls each of its objects."""
    merged, found = [object_lemma(name) for name, *_ in image.elements("objects")], []
    for graph, names in zip(graphs, image.names, strict=True):
        into = {object_lemma(name): merged[column] for column, name in names.items()}
        found.append({n: into.get(object_lemma(n), object_lemma(n)) for n in graph["objects"]})
    return found
