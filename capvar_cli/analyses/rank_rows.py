"""`rank --per-image`: the figures of each image and group, which the leaderboard averages."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from statistics import fmean
from typing import NotRequired, TypedDict

from capvar_cli import defaults
from capvar_cli.analyses.rank_image import Doubt, Judgement, Witnesses, head_of, said_once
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
from capvar_cli.models.hub import check_model_name, short_name
from capvar_cli.records import log
from capvar_cli.records.fields import parsed_text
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


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


class Entry:
    """A group's texts of one image."""

    def __init__(self, image: str, group: str) -> None:
        self.image, self.group = image, group
        self.witnesses: set[str] = set()
        self.alone: set[str] = set()  # the objects that no other group names
        self.missed: list[str] = []
        self.doubts: list[tuple[Doubt, Record]] = []  # each with its text's record
        self._values: dict[str, list[float | None]] = {name: [] for name in (*SHARES, *COUNTS)}

    def add(self, **of_a_text: float | None) -> None:
        for name, value in of_a_text.items():
            self._values[name].append(value)

    def figures(self) -> dict[str, float | None]:
        return {name: _mean(values) for name, values in self._values.items()}


def claim_of(doubt: Doubt, caption: Record) -> Claim:
    head, text = head_of(doubt.thing), parsed_text(caption)
    words = {head, *map(object_lemma, words_of(doubt.name))}

    def likeness(sentence: str) -> tuple[bool, int]:
        shared = words.intersection(map(object_lemma, words_of(sentence)))
        return head in shared, len(shared)

    found = max(split_sentences(text), key=likeness, default=text)
    quote = found if len(found) <= LONGEST_QUOTE else f"{found[:LONGEST_QUOTE]}…"
    return Claim(name=doubt.name, reason=doubt.reason, support=doubt.support, text=quote)


def _things(image: Image, graphs: list[Graph]) -> Iterator[dict[str, str]]:
    """For each text, what the union of all groups calls each of its objects."""
    merged = [object_lemma(name) for name, *_ in image.elements("objects")]
    for graph, names in zip(graphs, image.names, strict=True):
        into = {object_lemma(name): merged[column] for column, name in names.items()}
        yield {n: into.get(object_lemma(n), object_lemma(n)) for n in graph["objects"]}


def _stored_verdicts(caption: Record, facts: tuple[str, ...]) -> list[Verdict]:
    stored = caption.get("verdicts")
    if not isinstance(stored, list):
        return []
    whole = [v for v in stored if isinstance(v, dict) and v.keys() >= Verdict.__required_keys__]
    return stored if [v["fact"] for v in whole] == [*facts] and whole == stored else []


def _merge_settings(store: ImageStore, model: str) -> MergeSettings:
    """Texts are matched with their witnesses in the way that `union` merged them."""
    union = next(iter(store.provenance.signatures("union")), Signature())
    check_model_name(model)
    # A signature cannot lead to the model: it has no path, and its file may be a stranger's.
    used, given = (
        Signature(encoder=name).bare("encoder").rpartition("/")[2]
        for name in (union.get("encoder", ""), short_name(model))
    )
    if used and used != given:
        raise CapvarError(
            f"these unions were merged with the encoder {used}, not {given}. Give `capvar rank` "
            "the --model that `capvar union` had."
        )
    if union.get("ignore", "").startswith("own@") and not store.ignored:
        raise CapvarError(
            "these unions do not hold their --ignore list, so its objects would count as "
            "inventions. Run `capvar union` again."
        )
    return MergeSettings(
        union.get("merge", "linked"),  # type: ignore[arg-type]
        float(union.get("path", defaults.PATH_THRESHOLD)),
        float(union.get("cosine", defaults.EMBEDDING_THRESHOLD)),
        model,
        ignore=[*NO_THINGS, *store.ignored, *union.listed("ignore")],
    )


class Judge:
    """Puts every text of the unions before the witnesses that its image has."""

    def __init__(
        self,
        store: ImageStore,
        reference: str | None,
        min_support: float,
        facts: Facts | None,
        model: str,
        use_cache: bool,
    ) -> None:
        if facts and store.ids.isdisjoint(facts):
            raise CapvarError("--facts has none of these images. Give both files the same ids.")
        self.store, self._least, self._facts = store, min_support, facts
        self.reference = store.resolve(reference, "--reference") if reference else None
        self._merger = Merger(_merge_settings(store, model), "cpu")
        self._stated = Stated(Context("ptb", None, "auto", defaults.GROUNDING_MODEL, use_cache))
        self._parser, self._use_cache = ParseStage(), use_cache

    def settings(self, witnesses: set[str]) -> Record:
        """For the signature."""
        support = self._least if "image" in witnesses else None
        stated = self._stated.signature() if "facts" in witnesses else {}
        return {"reference": self.reference, "supported": support, **stated}

    def entries(self) -> Iterator[Entry]:
        for image in log.progress((i for i in self.store if i.captions), "rank", "images"):
            try:
                yield from self._entries(image)
            except BadRecordError as error:
                raise CapvarError(f"{where(image.captions[0])}: {error}") from error

    def _graph(self, record: Record) -> Graph:
        """Whole, so that `union --min-support` hides no invention."""
        graph, ungrounded = graph_of(record), record.get("ungrounded")
        ignored = [n for n in graph["objects"] if object_lemma(n) in self._merger.settings.ignored]
        ignored += ungrounded if isinstance(ungrounded, list) else []
        return said_once(without_objects(graph, ignored))

    def _checklist(self, image: Image) -> tuple[Graph | None, list[list[Verdict]]]:
        """The image's facts, and each text's verdicts. Those of `score` are not made again."""
        if self._facts is None:
            facts = tuple(dict.fromkeys(fact for c in image.captions for fact in own_facts(c)))
        else:
            facts = self._facts.get(image.id, ())
        verdicts = [_stored_verdicts(caption, facts) for caption in image.captions]
        if not facts:
            return None, verdicts
        rows = [row for row, stored in enumerate(verdicts) if not stored]
        cases = [Case(image.id, parsed_text(image.captions[row]), (), facts=facts) for row in rows]
        for row, result in zip(rows, self._stated.results(cases) if rows else (), strict=True):
            verdicts[row] = result["verdicts"]
        records = ({"text": "", "text_en": fact} for fact in facts)
        with log.muted():
            parsed = list(run_on(LOCAL, lambda: self._parser, records, self._use_cache))
        graph = join_graphs([record["graph"] for record in parsed if "graph" in record])
        return self._graph({"graph": graph}), verdicts

    def _entries(self, image: Image) -> Iterator[Entry]:
        captions, least = image.captions, self._least
        graphs = list(map(self._graph, captions))
        things = list(_things(image, graphs))
        supports = [
            [support_of(c, n) for n in own] for c, own in zip(captions, things, strict=True)
        ]
        words = [count_words(parsed_text(caption)) for caption in captions]
        references = image.members.get(self.reference or "", [])
        ranked = [rows for rows in image.members.values() if rows is not references]
        lengths = (fmean(words[row] for row in rows) for rows in ranked)
        shortest = round(min(filter(None, lengths), default=1))

        def least_support(rows: Sequence[int]) -> float | None:
            """For all of those texts or none, since one that escapes the image would gain."""
            if not any(isinstance(captions[row].get("support"), dict) for row in rows):
                return None
            if any(None in supports[row] for row in rows):
                raise BadRecordError(
                    f"only some texts of the image {image.id} have `support`. Run `capvar "
                    "ground` on all of them, before `capvar union`."
                )
            return least

        of_ranked = least_support([row for rows in ranked for row in rows])
        facts, verdicts = self._checklist(image)
        if references or facts:
            self._merger.prepare([*graphs, *filter(None, [facts])])
        for group, rows in image.members.items():
            entry = Entry(image.id, group)
            rivals = {t for at, own in enumerate(things) if at not in rows for t in own.values()}
            for row in rows:
                supported = _mean(s >= least for s in supports[row] if s is not None)
                entry.add(supported=supported, objects=len(things[row]), words=words[row])
                entry.add(texts=len(rows))
                if len(image.members) > 1:
                    alone = [name for name, thing in things[row].items() if thing not in rivals]
                    entry.add(confirmed=_mean(n not in alone for n in things[row]))
                    entry.add(unique=len(alone))
                    entry.alone.update(map(object_lemma, alone))
                # A reference is judged by the other references.
                others = [graphs[at] for at in references if at != row and things[at]]
                seen = least_support([row]) if rows is references else of_ranked
                witnesses = Witnesses(others, seen, facts)
                if witnesses.names:
                    found = Judgement(captions[row], graphs[row], witnesses, self._merger)
                    recall = found.recall(verdicts[row])
                    entry.add(score=found.score(recall), precision=found.precision, recall=recall)
                    entry.add(recall_at_equal_length=found.recall(verdicts[row], shortest))
                    entry.witnesses.update(witnesses.names)
                    entry.missed += found.missed()
                    entry.missed += (v["fact"] for v in verdicts[row] if not v["stated"])
                    entry.doubts += ((doubt, captions[row]) for doubt in found.doubts)
            if entry.witnesses == {"image"}:  # what any text names and the image supports
                said = {thing for row in rows for thing in things[row].values()}
                named = zip(chain(*map(dict.values, things)), chain(*supports), strict=True)
                entry.missed = [t for t, s in named if (s or 0) >= least and t not in said]
            yield entry
