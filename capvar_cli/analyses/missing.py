"""`missing`: what captions mention and a reference annotation lacks, and the reverse."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from capvar_cli.analyses import Analysis, method_of, ranked
from capvar_cli.analyses.inputs import Bootstrap, most_common, signed
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.graphs.vocabulary import SYNSET, Vocabulary, is_known_synset
from capvar_cli.records import log
from capvar_cli.records.fields import image_of
from capvar_cli.records.kinds import Row
from capvar_cli.records.record import Record, where
from capvar_cli.records.signatures import signature
from capvar_cli.render.document import (
    INTERVALS,
    Chart,
    Document,
    Line,
    Link,
    Number,
    Table,
    estimate,
    point,
)
from capvar_cli.statistics.inference import Ratios

UNEVEN_CAPTIONS = 1.25
_COUNTED = ("mentioned", "missing", "reference", "covered")


class MissingRow(Row):
    group: str
    group_field: str
    images: int
    captions: float
    mentioned: float
    missing_share: float | None
    covered_share: float | None
    most_missing: dict[str, int]
    most_uncovered: dict[str, int]


class Reference(NamedTuple):
    objects: set[str]
    synsets: set[str]  # other names of the same objects


def _names(record: Record, field: str) -> set[str]:
    names = record.get(field, [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise BadRecordError(f"`{field}` is not a list of names or synsets. Make it one.")
    return {name.strip() for name in names} - {""}


def read_reference(records: Iterable[Record]) -> dict[str, Reference]:
    found: dict[str, Reference] = {}
    for record in records:
        if "objects" not in record and "synsets" not in record:
            raise CapvarError(
                f"{where(record)}: a reference needs `image` and `objects`. `capvar import` makes "
                "one from Visual Genome's objects, or from a table with a column for each category."
            )
        try:
            image, synsets = image_of(record), _names(record, "synsets")
            objects = _names(record, "objects") or synsets
        except BadRecordError as error:
            log.bad_line(f"{where(record)}: {error}")
            continue
        for name in objects:
            if SYNSET.fullmatch(name) and not is_known_synset(name):
                log.warn(f"{name} is no noun of WordNet 3.0, so nothing matches it.", "synset")
        reference = found.setdefault(image, Reference(set(), set()))
        reference.objects.update(objects)
        reference.synsets.update(synsets)
    return found


def _image_rows(image: Image, reference: Reference, known: Vocabulary | None) -> Iterator[Record]:
    """A row for each group, and one whose `group` is None for all of them together."""
    names = [name for name, *_ in image.elements("objects")]
    spellings = {name: {name} for name in names}
    for own_names in image.names:
        for column, name in own_names.items():
            spellings[names[column]].add(name)
    annotated = Vocabulary(reference.objects | reference.synsets)
    counted = {n for n in names if known is None or any(map(known.has_kind_of, spellings[n]))}
    lacking = {n for n in counted if not any(spelling in annotated for spelling in spellings[n])}
    for group, members in [*image.members.items(), (None, list(range(len(image.captions))))]:
        said = [names[at] for at in np.flatnonzero(image.mentions["objects"][members].any(0))]
        captioned = Vocabulary(spelling for name in said for spelling in spellings[name])
        yield {
            "image": image.id,
            "group": group,
            "captions": len(members),
            "mentioned": [name for name in said if name in counted],
            "missing": [name for name in said if name in lacking],
            "reference": sorted(reference.objects),
            "covered": [name for name in sorted(reference.objects) if name in captioned],
        }


def missing_by_image(
    store: ImageStore, references: dict[str, Reference], closed: bool
) -> Iterator[Record]:
    if store.ids.isdisjoint(references):
        theirs = f"such as {min(references)}" if references else "none"
        raise CapvarError(
            f"the captions' images (such as {min(store.ids)}) and the reference's ({theirs}) have "
            "no id in common. Give both the same `image`."
        )
    log.count("of them without a reference", len(store.ids - references.keys()))
    log.count("references without captions", len(references.keys() - store.ids))
    known = Vocabulary(set().union(*chain(*references.values()))) if closed else None
    text = signature(group=store.group_field, categories="closed" if closed else "open")
    tail = {"group_field": store.group_field, "made_by": store.provenance.made_by("missing", text)}
    for image in log.progress(store, unit="images"):
        if image.id in references and image.captions:
            yield from (row | tail for row in _image_rows(image, references[image.id], known))


def summarise_missing(
    store: ImageStore, references: dict[str, Reference], closed: bool, bootstrap: Bootstrap
) -> list[MissingRow]:
    """A row for each group, and `all` for every caption together."""
    counts = defaultdict[str | None, dict[str, list[int]]](dict)
    lacking, unsaid = (defaultdict[str | None, Counter[str]](Counter) for _ in range(2))
    for row in missing_by_image(store, references, closed):
        group = row["group"]
        counts[group][row["image"]] = [*(len(row[name]) for name in _COUNTED), row["captions"]]
        lacking[group].update(row["missing"])
        unsaid[group].update(set(row["reference"]) - set(row["covered"]))
    rows: list[Record] = []
    for group in sorted(counts, key=lambda name: (name is None, name)):
        table = np.array([numbers for _, numbers in sorted(counts[group].items())])
        shares = Ratios(table[:, [1, 3]], table[:, [0, 2]], *bootstrap)
        row = {"group": "all" if group is None else group, "images": len(table)}
        row.update(zip((*_COUNTED, "captions"), table.mean(0).tolist(), strict=True))
        for at, name in enumerate(("missing", "covered")):
            row.update(shares.estimate(at).fields(f"{name}_share", f"{name}_"))
        row.update(
            most_missing=most_common(lacking[group]), most_uncovered=most_common(unsaid[group])
        )
        rows.append(row)
    categories = "closed" if closed else "open"
    return signed("missing", rows, store, categories=categories, **bootstrap._asdict())


def _line(row: MissingRow) -> Line:
    return {
        "Group": Link(row["group"], group=row["group"]),
        "Images": row["images"],
        "Captions": Number(row["captions"], ".1f"),
        "Objects": Number(row["mentioned"], ".1f"),
        "Not in the reference": estimate(row, "missing_share", ".1%"),
        "Reference covered": estimate(row, "covered_share", ".1%"),
    }


@Analysis("missing", 30, MissingRow, key=["group"])
def missing_document(rows: Sequence[MissingRow]) -> Document:
    whole, warnings = rows[-1], []
    captions = [row["captions"] for row in rows[:-1]]
    if captions and max(captions) > UNEVEN_CAPTIONS * min(captions):
        warnings.append(
            "Some groups have more captions an image than others, and cover more for that alone. "
            f"`capvar sample --balance {whole['group_field']}` evens them out."
        )
    answer = (
        f"On {log.counted(whole['images'], 'images')}, the reference lacks "
        f"{estimate(whole, 'missing_share', '.1%')} of the objects that captions "
        f"mention. The captions cover {estimate(whole, 'covered_share', '.1%')} of it."
    )
    findings = [
        f"Most often {what}: {', '.join(f'{name} ({n:,})' for name, n in counts.items())}."
        for what, counts in (
            ("not in the reference", whole["most_missing"]),
            ("in the reference alone", whole["most_uncovered"]),
        )
        if counts
    ]
    names = {"covered": "Reference covered", "missing": "Mentioned, not in the reference"}
    points = [
        point(row["group"], row, f"{name}_share", series)
        for row in ranked(rows, "covered_share")
        for name, series in names.items()
    ]
    method = (
        "Objects were matched with the reference through WordNet's synonyms and hypernyms "
        "({categories} categories)."
    )
    caption = "Captions against the reference"
    return Document(
        "What does the reference miss?",
        [answer],
        findings=findings,
        warnings=warnings,
        tables=[Table(caption, [*map(_line, rows)])],
        notes=[f"Captions and objects are means for an image. {INTERVALS}"],
        method=method_of(rows, "missing", method),
        charts=[Chart("dots", "missing", f"{caption}.", points, "Share", form="~%")],
        links=[Link(name, concept=name) for name in whole["most_missing"]],
        limits="Names are matched through WordNet's usual senses, so some matches are wrong and "
        "some are missed. What the reference lacks may be a caption's or the parser's mistake.",
    )
