"""`stats`: the size of a corpus and the length of its texts (Concadia's Table 1)."""

from collections import defaultdict
from collections.abc import Sequence

from capvar_cli.analyses import Analysis, ends, ranked
from capvar_cli.analyses.inputs import Corpus, Group, Tally, difference_fields, optional_id
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Table,
    difference_cells,
    estimate,
    point,
)
from capvar_cli.text.words import words_of

USUAL_GROUPS = ("split", "kind")
MEANS = {"mean_words": "Words a text", "mean_word_length": "Letters a word"}


class StatsRow(Row):
    group: str
    texts: int
    vocabulary: int
    images: int | None
    articles: int | None
    mean_words: float | None
    mean_word_length: float | None


def corpus_stats(corpus: Corpus) -> list[StatsRow]:
    """One row a group: by default for each split and kind, as far as the records have those."""
    needs_by, tally = bool(corpus.by), Tally()
    corpus.by = corpus.by or USUAL_GROUPS
    distinct: defaultdict[tuple[Group, str], set[str | None]] = defaultdict(set)
    for group, unit, text, record in corpus.texts(needs_by=needs_by):
        words = words_of(text)
        tally.add(group, unit, [1, len(words), sum(map(len, words))])
        distinct[group, "vocabulary"].update(words)
        distinct[group, "images"].add(optional_id(record, "image"))
        try:
            distinct[group, "articles"].add(optional_id(record, "article"))
        except BadRecordError:
            log.warn("some `article` fields are not ids, and are not counted.")
    rows = []
    for group, sums, means, differences in tally.ratios(corpus, tops=[1, 2], bottoms=[0, 1]):
        row: Record = {"group": group, "texts": int(sums[:, 0].sum())}
        for name in ("images", "articles"):
            row[name] = len(distinct[group, name] - {None}) or None
        row["vocabulary"] = len(distinct[group, "vocabulary"])
        for at, name in enumerate(MEANS):
            row.update(means[at].fields(name, f"{name}_"))
            if differences:
                row.update(difference_fields(differences[at], f"{name}_"))
        rows.append(row)
    return corpus.signed("stats", rows, words="icu")


@Analysis("stats", 50, StatsRow, key=["group"])
def stats_document(rows: Sequence[StatsRow]) -> Document:
    sizes, differences = list[Line](), list[Line]()
    has_articles = any(row["articles"] for row in rows)
    for row in rows:
        line: Line = {"Group": row["group"], "Texts": row["texts"], "Images": row["images"]}
        if has_articles:
            line["Articles"] = row["articles"]
        line["Vocabulary"] = row["vocabulary"]
        sizes.append(line | {title: estimate(row, name, ".2f") for name, title in MEANS.items()})
    for name, title in MEANS.items() if len(rows) == 2 else ():
        differences.append({"Mean": title, **difference_cells(rows[1], "+.2f", f"{name}_")})
    ordered = ranked(rows, "mean_words")
    lengths = [
        f"A text in {row['group']} has {estimate(row, 'mean_words', '.1f')} words on average."
        for row in ends(ordered, 2)
    ]
    points = [point(row["group"], row, "mean_words") for row in ordered]
    return Document(
        "How long are the texts?",
        [" ".join(lengths)],
        tables=[
            Table("Sizes and lengths", sizes),
            Table(f"{rows[-1]['group']} minus {rows[0]['group']}", differences),
        ],
        notes=[INTERVALS],
        charts=[Chart("dots", "lengths", "The mean length of a text.", points, "Words")],
        limits="Words are counted in each text's own language, unless --field chose another. "
        "A vocabulary grows with its corpus, so compare only those of groups of equal size.",
    )
