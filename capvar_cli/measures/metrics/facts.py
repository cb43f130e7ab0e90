"""`stated`: which of an image's facts a text states."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse

import numpy as np

from capvar_cli import defaults, limits
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.measures import listed_texts
from capvar_cli.measures.metrics import METRICS, Case, ModelMetric
from capvar_cli.models import hub
from capvar_cli.models.embedders import load_embedder
from capvar_cli.records import fields, log
from capvar_cli.records.kinds import Verdict
from capvar_cli.records.record import Record
from capvar_cli.text.english import is_foreign
from capvar_cli.text.words import split_sentences

Facts = dict[str, tuple[str, ...]]  # by image

# So many of a text's sentences are asked, the nearest to the fact first.
NEAREST = 3
# Below this cosine, a further sentence is as often entailed wrongly as rightly.
LEAST_COSINE = 0.25
# A longer sentence is read in pieces that overlap, since the model learnt from short ones.
SENTENCE_WORDS = 80
LEAST_PROBABILITY = 0.5
EDITION = 1  # of the method


def own_facts(record: Record) -> tuple[str, ...]:
    texts = map(str.split, listed_texts(record, "facts"))
    facts = tuple(dict.fromkeys(map(" ".join, texts)))
    if len(facts) > limits.FACTS or any(len(fact) > limits.FACT_CHARACTERS for fact in facts):
        raise BadRecordError(
            f"`facts` is over the limit of {limits.FACTS:,} facts, of {limits.FACT_CHARACTERS} "
            "characters each. Make it a list with one short sentence for each fact."
        )
    if is_foreign(" ".join(facts), said_to_be_english=True):
        raise BadRecordError("`facts` are not in English. Translate them.")
    return facts


def read_facts(records: Iterable[Record]) -> Facts:
    """Those of --facts. An image's facts may stand in several records."""
    found: Facts = {}
    for record in filterfalse(fields.has_failed, records):
        try:
            if facts := own_facts(record):
                image = fields.image_of(record)
                found[image] = tuple(dict.fromkeys([*found.get(image, ()), *facts]))
        except BadRecordError as error:
            log.failed(record, error)
    if not found:
        raise CapvarError("--facts: no record has an `image` and `facts`, a list of sentences.")
    return found


def facts_of(record: Record, given: Facts | None) -> tuple[str, ...]:
    if given is None:
        if facts := own_facts(record):
            return facts
        raise fields.missing_field(record, "facts", "Add a list of sentences, or use --facts FILE.")
    if (image := fields.image_of(record)) not in given:
        raise BadRecordError(
            f"the image {image} has no facts. Check that both files use the same image ids."
        )
    return given[image]


def _passages(text: str) -> list[str]:
    passages = []
    for words in map(str.split, split_sentences(text)):
        starts = range(0, max(1, len(words) - SENTENCE_WORDS // 2), SENTENCE_WORDS // 2)
        passages += [" ".join(words[start : start + SENTENCE_WORDS]) for start in starts]
    return list(dict.fromkeys(passages))


def _unstated(fact: str) -> Verdict:
    return {"fact": fact, "stated": False, "probability": 0, "sentence": None}


@METRICS.add
class Stated(ModelMetric):
    """A fact is stated if one of the text's nearest sentences, asked in turn, entails it."""

    name, label, order = "stated", "Facts stated", 8
    needs, needs_references, needs_facts = "english", False, True
    batch_size = 16

    def signature(self) -> dict[str, object]:
        return {"entailment": hub.signed_name(defaults.ENTAILMENT_MODEL), "stated": EDITION}

    def _nearest(self, case: Case) -> list[list[str]]:
        """For each fact, the sentences to ask."""
        if not (passages := _passages(case.text)):
            return [[] for _ in case.facts]
        run = self.context
        load = partial(load_embedder, defaults.ENGLISH_ENCODER, run.device, run.use_cache)
        vectors = run.once("sentence embedder", load).embed([*case.facts, *passages])
        cosines = vectors[: len(case.facts)] @ vectors[len(case.facts) :].T
        counts = (cosines >= LEAST_COSINE).sum(1).clip(1, NEAREST)
        orders = zip(np.argsort(-cosines), counts, strict=True)
        return [[passages[at] for at in order[:count]] for order, count in orders]

    def compute(self, cases: Sequence[Case]) -> Iterator[Record]:
        from capvar_cli.models.entailment import Entailer

        entailer = self.context.once("entailer", partial(Entailer, self.context.device))
        verdicts = [list(map(_unstated, case.facts)) for case in cases]
        questions = list(zip(chain(*verdicts), chain(*map(self._nearest, cases)), strict=True))
        for turn in range(NEAREST):
            asked = [(v, near[turn]) for v, near in questions if near[turn:] and not v["stated"]]
            chances = entailer.entails([(sentence, v["fact"]) for v, sentence in asked])
            for (verdict, sentence), chance in zip(asked, chances, strict=True):
                if chance > verdict["probability"] or not turn:
                    verdict["probability"], verdict["sentence"] = chance, sentence
                    verdict["stated"] = chance > LEAST_PROBABILITY
        for own in verdicts:
            yield {self.name: sum(v["stated"] for v in own) / len(own), "verdicts": own}
