"""`ngrams`: each group's most frequent phrases, and those that set it apart from the rest."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from itertools import product
from typing import NotRequired

import numpy as np
from scipy import sparse

from capvar_cli.analyses import MOST_DOTS, Analysis, Difference, Interval, split_by
from capvar_cli.analyses.inputs import (
    Bootstrap,
    Corpus,
    Group,
    difference_fields,
    field_language,
    most_common,
)
from capvar_cli.measures.word_classes import function_words
from capvar_cli.records import log
from capvar_cli.records.record import Record
from capvar_cli.records.spool import Spool
from capvar_cli.render.document import Chart, Document, Line, Number, PValue, Table, estimate, point
from capvar_cli.statistics.inference import Ratios
from capvar_cli.text.languages import primary
from capvar_cli.text.words import is_word, segments

# The prior is the whole corpus, weighing this share of it.
PRIOR_WEIGHT = 0.1
PER_TEXTS = 1000

Counts = Counter[str]


class NgramRow(Interval, Difference):
    group: str
    ranking: str
    ngram: str
    n: int
    rank: int
    count: int
    per_1000_texts: float
    z: NotRequired[float]


@cache
def stop_words(language: str) -> frozenset[str]:
    """spaCy's English list holds `front`, `side` and numbers, which say a lot about a picture."""
    if language == "en":
        return function_words()
    try:
        module = import_module(f"spacy.lang.{'nb' if language == 'no' else language}.stop_words")
    except ImportError:
        return frozenset()
    return frozenset(module.STOP_WORDS)


def ngrams_of(text: str, size: int, stop: frozenset[str]) -> Iterator[str]:
    """Stop words are taken out first, so `black and white` is a bigram. Punctuation ends one."""
    run: list[str] = []
    for segment in segments(text):
        if not is_word(segment) and segment != "-":
            run.clear()
        elif segment not in stop and segment != "-":
            run.append(segment)
            if len(run) >= size:
                yield " ".join(run[-size:])


def log_odds(count: int, total: int, pooled: int, pooled_total: int) -> tuple[float, float]:
    """A group against the rest, and its z: Monroe, Colaresi and Quinn 2008, equations 16 and 20."""
    prior, prior_total = PRIOR_WEIGHT * pooled, PRIOR_WEIGHT * pooled_total
    if pooled == pooled_total:
        return 0.0, 0.0
    inside, rest = count + prior, pooled - count + prior
    difference = math.log(inside / (total + prior_total - inside))
    difference -= math.log(rest / (pooled_total - total + prior_total - rest))
    return difference, difference / math.sqrt(1 / inside + 1 / rest)


def _ranked(
    counts: Counts, pooled: Counts, pooled_total: int, top: int, is_alone: bool
) -> Iterator[Record]:
    total = counts.total()
    scores = {ngram: log_odds(n, total, pooled[ngram], pooled_total) for ngram, n in counts.items()}
    ahead = {ngram: z for ngram, (_, z) in scores.items() if z > 1e-9 and not is_alone}
    for ranking, values in (("frequent", counts), ("distinctive", ahead)):
        for rank, ngram in enumerate(most_common(values, top), 1):
            row: Record = {"ranking": ranking, "rank": rank, "ngram": ngram, "count": counts[ngram]}
            if not is_alone:
                row["log_odds"], row["z"] = scores[ngram]
            yield row


class _Rates:
    """The chosen n-grams, counted image by image in one more pass over the texts."""

    def __init__(self, spool: Spool, chosen: Iterable[str], units: dict[str, int]) -> None:
        self._columns = {ngram: at for at, ngram in enumerate(dict.fromkeys(chosen))}
        self._texts_of: defaultdict[Group, list[int]] = defaultdict(list)
        owners, places, starts = array("q"), array("q"), array("q", [0])
        for number, (group, unit, ngrams) in enumerate(spool):
            self._texts_of[group].append(number)
            owners.append(units[unit])
            places.extend(self._columns[ngram] for ngram in ngrams if ngram in self._columns)
            starts.append(len(places))
        shape = len(owners), len(self._columns)
        self._by_text = sparse.csr_array((np.ones(len(places)), places, starts), shape)
        self._owners, self._texts = np.array(owners), np.bincount(owners)
        by_unit = sparse.csr_array((np.ones(len(owners)), (self._owners, range(len(owners)))))
        self._by_unit = (by_unit @ self._by_text).tocsc()

    def add_to(self, rows: list[Record], group: Group, tests: int, bootstrap: Bootstrap) -> None:
        """The n-grams were chosen from all for their size, so all count as tests."""
        columns, texts = [self._columns[row["ngram"]] for row in rows], self._texts_of[group]
        units, inverse, written = np.unique(
            self._owners[texts], return_inverse=True, return_counts=True
        )
        counts = np.zeros((len(units), len(rows)))
        np.add.at(counts, inverse, self._by_text[texts][:, columns].toarray())
        own = Ratios(counts, np.repeat(written[:, None], len(rows), 1), *bootstrap, tests)
        bottoms = np.zeros((len(self._texts), 2))
        bottoms[units, 0] = written
        bottoms[:, 1] = self._texts - bottoms[:, 0]
        for at, row in enumerate(rows):
            row.update(own.estimate(at).times(PER_TEXTS).fields("per_1000_texts"))
            row["images"] = len(units)
            if "z" in row:
                tops = np.zeros_like(bottoms)
                tops[units, 0] = counts[:, at]
                tops[:, 1] = self._by_unit[:, [columns[at]]].toarray()[:, 0] - tops[:, 0]
                difference = Ratios(tops, bottoms, *bootstrap, tests).difference(0, 1)
                row.update(difference_fields(difference.times(PER_TEXTS)))
                row["p"] = row["p"] and min(1.0, row["p"] * tests)


def top_ngrams(corpus: Corpus, sizes: Sequence[int], top: int) -> list[NgramRow]:
    counts = defaultdict[tuple[Group, int], Counts](Counter)
    pooled, seen = {size: Counts() for size in sizes}, set()
    with Spool() as spool:
        for group, unit, text, record in corpus.texts():
            language = primary(field_language(record, corpus.field or "text_en") or "en")
            if not (stop := stop_words(language)):
                log.warn(
                    f"there is no list of stop words for `{language}`, so all its words count."
                )
            found = []
            for size in sizes:
                of_size = list(ngrams_of(text, size, stop))
                counts[group, size].update(of_size)
                pooled[size].update(of_size)
                found += of_size
            seen.add(unit)
            spool.add((group, unit, found))
        units = {unit: at for at, unit in enumerate(sorted(seen))}
        groups, tests = corpus.groups, sum(map(len, pooled.values()))
        totals = {size: pooled[size].total() for size in sizes}
        rows = []
        for group, size in product(groups, sizes):
            own = counts.pop((group, size), Counter())
            for row in _ranked(own, pooled[size], totals[size], top, is_alone=len(groups) == 1):
                rows.append({"group": group, "n": size, **row})
        if rows:
            rates = _Rates(spool, (row["ngram"] for row in rows), units)
            for group, of_group in split_by(rows, "group").items():
                rates.add_to(of_group, group, tests, corpus.bootstrap)
    return corpus.signed("ngrams", rows, words="icu", prior=PRIOR_WEIGHT, correction="bonferroni")


@Analysis("ngrams", 52, NgramRow, key=["group", "n", "ranking", "rank"])
def ngrams_document(rows: Sequence[NgramRow]) -> Document:
    shown = Document(
        "Which phrases?",
        notes=["In brackets: 95% intervals that hold for all n-grams together."],
        method="Distinctive n-grams were ranked by log-odds with an informative Dirichlet prior.",
        limits="Stop words are taken out first. One prolific writer can make a phrase frequent.",
    )
    if "z" in rows[0]:
        note = "z: log-odds against the other texts, over its error. p is corrected likewise."
        shown.notes = [*shown.notes, note]
    tables: defaultdict[str, list[Line]] = defaultdict(list)
    for row in rows:
        line: Line = {"Phrase": row["ngram"], "Count": row["count"]}
        line["In 1,000 texts"] = estimate(row, "per_1000_texts", ".1f")
        if "z" in row:
            line |= {"z": Number(row["z"], "+.1f"), "p": PValue(row["p"])}
        tables[f"{row['group']}: most {row['ranking']} {row['n']}-grams"].append(line)
    shown.tables = [Table(title, lines) for title, lines in tables.items()]
    rows = split_by(rows, "ranking").get("distinctive", rows)
    ranking, by_group = rows[0]["ranking"], split_by(rows, "group")
    for group, of_group in by_group.items():
        phrases = ", ".join(row["ngram"] for row in of_group[:4])
        shown.add(f"The most {ranking} phrases of {group}: {phrases}.")
    for size, of_size in split_by(rows, "n").items():
        first = (row for row in of_size if row["rank"] <= max(1, MOST_DOTS // len(by_group)))
        points = [point(f"{row['group']}: {row['ngram']}", row, "per_1000_texts") for row in first]
        caption = f"Each group's most {ranking} {size}-grams."
        shown.add(Chart("dots", f"{size}-grams", caption, points, "In 1,000 texts"))
    return shown
