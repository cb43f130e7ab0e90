"""`pos`: parts of speech, for each text or as shares of each group's words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np

from capvar_cli.analyses import ANALYSES, Analysis
from capvar_cli.analyses.shared.corpus import Corpus, CorpusSettings, Tally, difference_fields
from capvar_cli.analyses.shared.rows import Difference, Interval
from capvar_cli.engine.engines import LOCAL, Engine
from capvar_cli.engine.stage import Stage, run_on
from capvar_cli.errors import BadRecordError, CapvarError, check_choice
from capvar_cli.measures.word_classes import function_words
from capvar_cli.models.names import check_model_name
from capvar_cli.models.tagger import fetch_tagger
from capvar_cli.records import log
from capvar_cli.records.fields import english_text, stated_language, string_field, text_of
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import signature
from capvar_cli.render.cells import INTERVALS, Lines, estimate, grids, p_value, page
from capvar_cli.render.sections import Section, figure, point, ranked, split_by
from capvar_cli.render.tables import cell
from capvar_cli.statistics.inference import correct_rows
from capvar_cli.statistics.ratios import Ratios
from capvar_cli.text.languages import primary

Tagset = Literal["universal", "penn"]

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
TITLE_WORDS = 4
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

    def __init__(
        self, tagset: Tagset = "universal", model: str | None = None, field: str | None = None
    ) -> None:
        check_choice(tagset, get_args(Tagset), "--tagset")
        if model:
            check_model_name(model)
        self._tagset, self._model, self._field = tagset, model, field
        self.tags = UNIVERSAL if tagset == "universal" else list(PENN_GROUPS)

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

    def signature(self, task: str) -> str:
        meta = self._nlp.meta
        name = f"{meta['lang']}_{meta['name']}@{meta['version']}"
        return signature(model=name, tagset=self._tagset, text=self._field)

    def task(self, record: Record) -> str:
        if self._field:
            text = string_field(record, self._field)
        elif not self._model or self._nlp.lang == "en":
            text = english_text(record)
        else:
            text, language = text_of(record), stated_language(record)
            if language and self._nlp.lang not in ("xx", primary(language)):
                raise BadRecordError(
                    f"the text is in `{language}`, and {self._model} tags `{self._nlp.lang}`. "
                    "Tag each language with its own pipeline, or force it with --field text."
                )
        text = " ".join(text.split())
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


def tag_texts(
    records: Iterable[Record],
    *,
    tagset: Tagset = "universal",
    model: str | None = None,
    field: str | None = None,
    engine: Engine = LOCAL,
) -> Iterator[Record]:
    return run_on(engine, partial(PosStage, tagset, model, field), records)


def tag_shares(
    records: Iterable[Record],
    settings: CorpusSettings,
    *,
    tagset: Tagset = "universal",
    model: str | None = None,
    engine: Engine = LOCAL,
) -> list[Record]:
    """One row for each group and tag."""
    make = partial(PosStage, tagset, model, settings.field)
    return shares_of(run_on(engine, make, records), make().tags, settings)


def shares_of(
    tagged: Iterable[Record], tags: Sequence[str], settings: CorpusSettings
) -> list[Record]:
    corpus = Corpus(tagged, settings, read=lambda record: str(record["pos"]))
    tally = Tally(len(tags) + 1)
    for text in corpus:
        counts = text.record["pos"]
        tally.add(
            text.group, text.unit, [*(counts.get(tag, 0) for tag in tags), text.record["pos_words"]]
        )
    rows: list[Record] = []
    for groups, table in tally.tables(corpus.groups):
        counts, words = table[..., :-1], np.repeat(table[..., -1], len(tags), axis=1)
        ratios = Ratios(counts.reshape(len(table), -1), words, settings.resamples, settings.seed)
        for at, group in enumerate(groups):
            of_group = []
            for offset, tag in enumerate(tags):
                column, other = at * len(tags) + offset, (1 - at) * len(tags) + offset
                row: Record = {
                    "group": group,
                    "tag": tag,
                    "count": int(counts[:, at, offset].sum()),
                    "images": int(np.count_nonzero(table[:, at, -1])),
                }
                row.update(ratios.estimate(column).fields("share"))
                if len(groups) == 2:
                    row.update(difference_fields(ratios.difference(column, other)))
                of_group.append(row)
            if len(groups) == 2:
                correct_rows(of_group, "holm")
            rows += of_group
    return corpus.rows("pos", rows, "pos-shares", correction="holm")


def pos_lines(rows: Sequence[Record]) -> Lines:
    groups = list(dict.fromkeys(row["group"] for row in rows))
    tables: Lines = {}
    for start in range(0, len(groups), 3):
        lines: dict[str, dict[str, str]] = {}
        for row in (row for row in rows if row["group"] in groups[start : start + 3]):
            line = lines.setdefault(row["tag"], {"Share of words": row["tag"]})
            line[f"{cell(row['group'])} "] = estimate(row, "share", "", ".1%")
            if "p" in row and row["group"] == groups[1]:
                line["Second - first"] = estimate(row, "difference", "difference_", "+.1%")
                line["p"] = p_value(row["p"])
        tables[f"Shares of words in {cell(groups[start : start + 3])}"] = list(lines.values())
    return tables


def pos_table(rows: Sequence[Record]) -> str:
    note = INTERVALS + " p is Holm-corrected over the tags." * ("p" in rows[0])
    return page(grids(pos_lines(rows)), note, rows)


MOST_SERIES = 4
MOST_TAGS = 12


def pos_section(rows: Sequence[Record]) -> Section:
    by_tag = [
        of_tag for of_tag in (ranked(o, "share") for o in split_by(rows, "tag").values()) if of_tag
    ]
    widest = sorted(by_tag, key=lambda of_tag: of_tag[-1]["share"] - of_tag[0]["share"])
    findings = [
        f"{of_tag[0]['tag']} makes up {estimate(of_tag[0], 'share', '', '.1%')} of the words in "
        f"{cell(of_tag[0]['group'])}"
        + f", and {estimate(of_tag[-1], 'share', '', '.1%')} in {cell(of_tag[-1]['group'])}"
        * bool(of_tag[1:])
        + "."
        for of_tag in widest[:3]
    ]
    common = sorted(by_tag, key=lambda of_tag: -of_tag[0]["share"])[:MOST_TAGS]
    shown = [row for of_tag in common for row in sorted(of_tag, key=lambda row: row["group"])]
    points = [point(row["tag"], row, "share", series=row["group"]) for row in shown]
    caption = "The most common parts of speech, as shares of all words."
    if len(split_by(rows, "group")) > MOST_SERIES:
        figures = figure("tag-shares", caption, points, "matrix", "", "", ".0%")
    else:
        figures = figure("tag-shares", caption, points, "dots", "Share of words", "~%")
    limits = "Tags come from a model. On translated text, they also show the translator's grammar."
    return Section("Which parts of speech?", findings, figures, pos_lines(rows), limits)


_METHOD = "Parts of speech ({tagset} tags) are from spaCy's {model}."
ANALYSES.add(
    Analysis("pos", 51, TagRow, pos_table, pos_section, method=_METHOD, key=("group", "tag"))
)
