"""`pos`: parts of speech, for each text or as shares of each group's words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from capvar_cli.analyses import (
    Analysis,
    Difference,
    Interval,
    method_of,
    ranked,
    split_by,
)
from capvar_cli.analyses.inputs import Corpus, Tally, difference_fields, field_language
from capvar_cli.engine.stage import Stage
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.measures.word_classes import function_words
from capvar_cli.models.hub import check_model_name
from capvar_cli.models.tagger import fetch_tagger
from capvar_cli.records import log
from capvar_cli.records.fields import english_text, plain_field
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    PValue,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics.inference import correct_rows
from capvar_cli.text.detection import detect_language, other_language
from capvar_cli.text.english import is_foreign
from capvar_cli.text.languages import primary

UNIVERSAL = "NOUN PROPN ADJ VERB AUX ADV PRON DET ADP NUM CCONJ SCONJ PART INTJ SYM X".split()
# Concadia's groups. A superlative adjective counts in two of them.
PENN_GROUPS = {
    "proper_noun": {"NNP", "NNPS"},
    "noun": {"NN", "NNS"},
    "adjective": {"JJ", "JJR", "JJS"},
    "verb": {"VB", "VBD", "VBG", "VBN", "VBP", "VBZ"},
    "pronoun": {"PRP", "PRP$"},
    "superlative": {"JJS", "RBS"},
    "determiner": {"DT"},
}
TAGS = {"universal": UNIVERSAL, "penn": list(PENN_GROUPS)}
TITLE_WORDS = 4
MOST_SERIES, MOST_TAGS = 4, 12  # in a chart
# No tag depends on these. The parser stays: universal tags such as AUX are mapped from its output.
UNUSED_COMPONENTS = ["ner", "lemmatizer", "trainable_lemmatizer", "senter", "textcat"]


class TagRow(Interval, Difference):
    group: str
    tag: str
    count: int
    share: float | None


def is_title_case(text: str) -> bool:
    """Names alone, as in `Church of St Mary in York`, do not make it so."""
    words = re.findall(r"[^\W\d_][\w'’]*", text)
    grammar = [word for word in words[1:] if word.lower() in function_words()]
    if len(words) < TITLE_WORDS or any(word.islower() for word in {*words} - {*grammar}):
        return False
    is_all_capitalised = bool(grammar) and not any(map(str.islower, grammar))
    return text.isupper() or is_all_capitalised or words[0] in ("A", "An")


class PosStage(Stage[str]):
    name = "pos"
    batch_size = 1024

    def __init__(self, tagset: str, model: str | None, field: str | None) -> None:
        if model:
            check_model_name(model)
        self._tagset, self._model, self._field = tagset, model, field

    @cached_property
    def _nlp(self) -> Any:
        model = self._model or fetch_tagger()
        import spacy

        try:
            nlp = spacy.load(model, exclude=UNUSED_COMPONENTS)
        except Exception as error:  # a pipeline's components have errors of their own
            raise CapvarError(
                f"cannot load the spaCy pipeline {model}: {str(error).splitlines()[0]} "
                f"Install it with `python -m spacy download NAME`, or give its folder."
            ) from error
        if self._tagset == "penn" and nlp.lang != "en":
            raise CapvarError(f"Penn tags are for English, and {model} is not. Leave out --tagset.")
        return nlp

    def signature(self, task: str, result: Record) -> str:
        meta = self._nlp.meta
        name = f"{meta['lang']}_{meta['name']}@{meta['version']}"
        return signature(model=name, tagset=self._tagset, text=self._field)

    def _text(self, record: Record) -> str:
        """One in the tagger's language, since any tagger gives tags for any text."""
        wanted = self._nlp.lang
        if wanted == "en" and not self._field:
            return english_text(record)
        field = self._field or "text"
        text, stated = plain_field(record, field), field_language(record, field)
        if wanted == "xx" or not text.strip():
            return text
        language = stated and {"no": "nb"}.get(primary(stated), primary(stated))
        # `lang` is that of `text`, but a field of the user's own may hold a translation.
        if field != "text" and language not in (None, wanted) and detect_language(text) == wanted:
            language = None
        if language not in (None, wanted):
            fault = f"is in `{language}`"
        elif wanted == "en" and is_foreign(text, said_to_be_english=bool(language)):
            fault = "does not look English"
        elif wanted == "en" or language:
            return text
        elif other_language(text, wanted, detect_language(text) or "en"):
            fault = "seems to be in another language"
        else:
            return text
        raise BadRecordError(
            f"`{field}` {fault}, and {self._model or 'the tagger'} tags `{wanted}`. Check its "
            "`lang`. Give --model a pipeline for that language, or run `capvar translate` first."
        )

    def task(self, record: Record) -> str:
        text = " ".join(self._text(record).split())
        if self._nlp.lang == "en" and is_title_case(text):
            log.count("in title case or capitals")
            log.warn(
                "some texts are in title case or capitals, where nearly every word looks like a "
                "proper noun. They are tagged as in lower case, which misses some real names."
            )
            return text.capitalize()
        return text

    def run(self, tasks: Sequence[str]) -> Iterator[tuple[str, Record]]:
        for text, doc in zip(tasks, self._nlp.pipe(tasks, batch_size=128), strict=True):
            if len(doc) and not doc.has_annotation("TAG" if self._tagset == "penn" else "POS"):
                raise CapvarError(f"{self._model} gives no such tags. Choose a pipeline that does.")
            words = [token for token in doc if token.pos_ not in ("PUNCT", "SPACE")]
            if self._tagset == "universal":
                counts = Counter(token.pos_ or "X" for token in words)
            else:
                counts = Counter(
                    name for w in words for name, tags in PENN_GROUPS.items() if w.tag_ in tags
                )
            yield text, {"pos": dict(sorted(counts.items())), "pos_words": len(words)}


def tag_shares(corpus: Corpus, tags: Sequence[str]) -> list[TagRow]:
    """One row for each group and tag, from records that are tagged."""
    tally, count = Tally(), len(tags)
    for group, unit, _, record in corpus.texts(read=lambda record: str(record["pos"])):
        tally.add(group, unit, [*(record["pos"].get(tag, 0) for tag in tags), record["pos_words"]])
    rows: list[Record] = []
    for group, sums, shares, differences in tally.ratios(corpus, range(count), [count] * count):
        for at, tag in enumerate(tags):
            row: Record = {"group": group, "tag": tag, "count": int(sums[:, at].sum())}
            row["images"] = int(np.count_nonzero(sums[:, count]))
            row.update(shares[at].fields("share"))
            rows.append(row | (difference_fields(differences[at]) if differences else {}))
        if differences:
            correct_rows(rows[-count:], "holm")
    return corpus.signed("pos", rows, "pos-shares", correction="holm")


def _line(of_tag: Sequence[TagRow]) -> Line:
    line: Line = {"Tag": of_tag[0]["tag"]}
    line |= {f"In {row['group']}": estimate(row, "share", ".1%") for row in of_tag}
    if "p" in (last := of_tag[-1]):
        line["Second - first"] = estimate(last, "difference", "+.1%")
        line["p"] = PValue(last["p"])
    return line


def _finding(of_tag: Sequence[TagRow]) -> str:
    most, least = (estimate(row, "share", ".1%") for row in (of_tag[0], of_tag[-1]))
    sentence = f"{of_tag[0]['tag']} makes up {most} of the words in {of_tag[0]['group']}"
    return f"{sentence}, and {least} in {of_tag[-1]['group']}." if of_tag[1:] else f"{sentence}."


@Analysis("pos", 51, TagRow, key=["group", "tag"])
def pos_document(rows: Sequence[TagRow]) -> Document:
    by_tag = split_by(rows, "tag")
    known = split_by(ranked(rows, "share"), "tag")  # the most common tag comes first
    shares = {tag: [row["share"] or 0 for row in own] for tag, own in known.items()}
    widest = sorted(known, key=lambda tag: min(shares[tag]) - max(shares[tag]))
    shown = [row for tag in list(known)[:MOST_TAGS] for row in by_tag[tag]]
    points = [point(row["tag"], row, "share", series=row["group"]) for row in shown]
    caption = "The most common parts of speech, as shares of all words."
    chart = Chart("dots", "tag-shares", caption, points, "Share of words", form="~%")
    if len(split_by(rows, "group")) > MOST_SERIES:
        chart = Chart("matrix", "tag-shares", caption, points, form=".0%")
    return Document(
        "Which parts of speech?",
        tables=[Table("Shares of words", [*map(_line, by_tag.values())])],
        notes=[f"{INTERVALS} p is Holm-corrected over the tags." if "p" in rows[0] else INTERVALS],
        method=method_of(rows, "pos", "Parts of speech ({tagset} tags) are from spaCy's {model}."),
        limits="Tags come from a model. In a translation, they also show the translator's grammar.",
    ).add(*(_finding(known[tag]) for tag in widest[:3]), chart)
