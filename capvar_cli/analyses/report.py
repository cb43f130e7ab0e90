"""`report`: sort any rows into their analyses, and put their Documents on one page."""

import io
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import langcodes

from capvar_cli import defaults, limits
from capvar_cli.analyses import ANALYSES, methods_paragraph, own_document
from capvar_cli.analyses.compare import compare_sets
from capvar_cli.analyses.concepts import distinctive_concepts
from capvar_cli.analyses.contributions import TOP, split_gains
from capvar_cli.analyses.inputs import Bootstrap
from capvar_cli.analyses.overlap import measure_overlap
from capvar_cli.analyses.plan import growth_curves
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.draw import to_dot, to_svg, to_tree
from capvar_cli.graphs.store import Image, ImageStore, read_unions
from capvar_cli.measures.coverage import count_coverage
from capvar_cli.models.images import image_file, load_image
from capvar_cli.records import log
from capvar_cli.records.inclusion import has_failed
from capvar_cli.records.kinds import KIND_FIELD, is_audited, kind_of
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import AnyRecord, Record, file_of, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.records.sources import Place, name_of
from capvar_cli.records.spool import Spool
from capvar_cli.render.document import Card, Document, Gallery, Picture, Table, cell
from capvar_cli.render.page import as_page, data_picture, inline_svg
from capvar_cli.text.languages import language_name

FDR = 0.05  # of the concepts that --analyse lists
CARD_PIXELS, BROWSER_PIXELS = 260, 400
CARD_CAPTIONS = 6
# At about 15 kB each, these keep the page small enough to mail.
MOST_PHOTOS = 600
SVG_BYTES = 100_000

_REMEDIES = {
    "score": "Run `capvar score` with --summary or --by.",
    "missing": "Run `capvar missing` without --per-image.",
    "coverage": "Run `capvar compare` on it first.",
    "parse-sg": "Run `capvar union` on it first, and then analyses such as `capvar overlap`.",
    "study": "Run `capvar study analyze` on it first.",
    "extract": "Run `capvar audit` on it first.",
    "pos": "Run `capvar pos` with --by.",
    "describe": "Run `capvar score --summary` on it first.",
}
# The fields of rows that hold groups, alone, in lists, as keys or joined by `+`.
_GROUP_FIELDS = (
    "group", "groups", "set", "other", "added", "more_in", "baseline_set", "baseline_sets",
    "english_baseline_sets", "collect", "confusion", "rates",
)  # fmt: skip


@cache
def _language_in_words(tag: str) -> str:
    """Anything but a known language stays as it is."""
    language, _, rest = tag.partition("-x-")
    if not langcodes.tag_is_valid(language) or tag in ("all", "und"):
        return tag
    name = language_name(language)
    if rest.startswith("via-"):
        return f"{name} via {_language_in_words(rest.removeprefix('via-'))}"
    # Two tags must not get one name.
    return name if tag == langcodes.standardize_tag(language) else f"{name} ({tag})"


def _in_words(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_in_words, value))
    if isinstance(value, dict):
        return {_in_words(key): _in_words(inner) for key, inner in value.items()}
    return "+".join(map(_language_in_words, value.split("+"))) if isinstance(value, str) else value


def _with_languages_in_words(rows: list[AnyRecord]) -> list[AnyRecord]:
    """`de+ja` becomes `German+Japanese`."""
    stated = rows[0].get("group_field")
    if stated != "lang" and (stated or "lang" not in Provenance(rows[:1]).values("by")):
        return rows
    return [{**row, **{n: _in_words(row[n]) for n in _GROUP_FIELDS if n in row}} for row in rows]


def _refusal(record: Record) -> CapvarError:
    stages = Provenance([record]).stages()
    remedy = next(
        (text for stage, text in _REMEDIES.items() if stage in stages),
        "Run an analysis first, such as `capvar stats --by lang`, or "
        "`capvar parse-sg | capvar union | capvar coverage | capvar compare`.",
    )
    fields = ", ".join(list(record)[:12]) or "none"
    return CapvarError(
        f"{where(record)}: this is no analysis's result (its fields are: {fields}). {remedy}"
    )


class _Intake:
    """Holds the rows of each run of an analysis, and the first unions. A spool gets them all."""

    def __init__(self, records: Iterable[Record], most_unions: int, spool: Spool) -> None:
        self.unions: list[Record] = []
        self.union_count = 0
        self.runs: dict[tuple[str, Hashable], list[AnyRecord]] = {}
        self.files: set[str] = set()
        self._keys: dict[Hashable, set[str]] = {}
        self._restarts: Counter[Hashable] = Counter()
        failed: list[Record] = []
        for record in records:
            self.files.add(file_of(record))
            if has_failed(record):
                if kind_of(record) == "text" and len(failed) < limits.REPORT_ROWS:
                    failed.append(record)
                continue
            kind = "audit" if is_audited(record) else kind_of(record)
            if kind == "union":
                self.union_count += 1
                self.unions += [record] if len(self.unions) < most_unions else []
                spool.add(record)
            elif kind in ANALYSES:
                self.add(kind, record)
                log.count("rows")
            else:
                raise _refusal(record)
        # An audit's section names the pages that could not be read.
        for (kind, _), rows in self.runs.items():
            if kind == "audit":
                rows += [record for record in failed if file_of(record) == file_of(rows[0])]

    def _run(self, kind: str, row: AnyRecord) -> Hashable:
        """Within a file, a row whose key has been seen starts the next run."""
        analysis = ANALYSES[kind]
        run = kind, analysis.run_of(row)
        if analysis.key:
            key, seen = repr([*map(row.get, analysis.key)]), self._keys.setdefault(run, set())
            if key in seen:
                self._restarts[run] += 1
                seen.clear()
            seen.add(key)
        return run, self._restarts[run]

    def add(self, kind: str, row: AnyRecord) -> None:
        required: set[str] = getattr(ANALYSES[kind].row, "__required_keys__", set())
        if lacking := sorted(required - {KIND_FIELD, *row}):
            raise CapvarError(
                f"{where(row)}: this row of `{kind}` lacks {', '.join(lacking)}. Give the report "
                "the analysis's whole output."
            )
        rows = self.runs.setdefault((kind, self._run(kind, row)), [])
        rows.append(row)
        if len(rows) > limits.REPORT_ROWS:
            raise CapvarError(
                f"{where(row)}: `{kind}` has more than {limits.REPORT_ROWS:,} rows, the limit of "
                "a report. Narrow it with --measure or --top."
            )

    def documents(self) -> Iterator[Document]:
        for kind in sorted({kind for kind, _ in self.runs}, key=list(ANALYSES).index):
            runs = [rows for (of_kind, _), rows in self.runs.items() if of_kind == kind]
            for number, rows in enumerate(runs, 1):
                try:
                    document = own_document(kind, _with_languages_in_words(rows))
                except (LookupError, TypeError, ValueError, ArithmeticError) as error:
                    raise CapvarError(
                        f"{where(rows[0])} and on: these rows are not as `{kind}` wrote them "
                        f"({type(error).__name__}: {error}). Give the report its whole output."
                    ) from error
                if len(runs) > 1:
                    run = ", ".join(filter(None, [f"run {number}", Path(file_of(rows[0])).name]))
                    document.title += f" ({run})"
                    document.headline = [f"{sentence} ({run})" for sentence in document.headline]
                yield document


def _usual_analyses(unions: Spool, store: ImageStore) -> tuple[list[AnyRecord], list[Document]]:
    """The rows of --analyse, and a Document for each analysis that has no answer."""
    store.provenance.require_uniform()
    bootstrap = Bootstrap(defaults.RESAMPLES, seed=0)
    # Counts need no model, so a first report comes in seconds.
    counts: Any = count_coverage(unions, store.group_field)
    questions: dict[str, Callable[[], Sequence[AnyRecord]]] = {
        "Does mixing cover more?": lambda: compare_sets(counts, None, [], "holm", bootstrap),
        "Which group adds what?": lambda: split_gains(store, "objects", None, TOP, bootstrap.seed),
        "What do two groups share?": lambda: measure_overlap(
            store, size=1, against=None, tests=False, correction="holm", bootstrap=bootstrap
        ),
        "What does each group mention more?": lambda: distinctive_concepts(store, FDR, TOP),
        "How does the union grow?": lambda: growth_curves(store, [], 1, "objects", bootstrap),
    }
    rows, unanswered, errors = list[AnyRecord](), [], []
    for question, analysis in questions.items():
        answer = "Nothing stands out clearly enough to rule out chance. More images may show more."
        try:
            with log.using(replace(log.current(), counts=Counter())):
                found = analysis()
        except CapvarError as error:
            found, answer = [], f"There is no answer: {error}"
            errors.append(error)
        rows += found
        unanswered += [] if found else [Document(question, findings=[answer])]
    if errors and not rows:
        raise errors[0]
    return rows, unanswered


def _photo(record: Record, folder: Path | None, pixels: int) -> Picture | None:
    try:
        path = image_file(record, folder)
        if path.suffix.lower() == ".svg" and path.stat().st_size <= SVG_BYTES:
            return data_picture("svg+xml", path.read_bytes(), pixels, pixels)
        photo = load_image(path)
    except (BadRecordError, OSError) as error:
        log.warn(str(error), kind="photo")
        log.count("without a picture")
        return None
    photo.thumbnail((pixels, pixels))
    photo.save(file := io.BytesIO(), "JPEG", quality=80)
    return data_picture("jpeg", file.getvalue(), *photo.size)


def _captions(image: Image, group_field: str) -> list[Record]:
    return [
        {"group": _language_in_words(group) if group_field == "lang" else group}
        | {key: image.captions[at].get(key) for key in ("text", "text_en")}
        for group, members in sorted(image.members.items())
        for at in members
    ]


def _cards(galleries: Iterable[Gallery]) -> Iterator[Card]:
    for gallery in galleries:
        yield from gallery.cards
        yield from _cards(gallery.inner)


def _illustrate(cards: list[Card], unions: Spool, group: str, folder: Path | None) -> str:
    """Gives the cards their photos and captions. It returns what the page should say of that."""
    wanted, photos = {card.image for card in cards}, 0
    shown = (union for union in unions if str(union.get("image")) in wanted)
    with log.muted(), read_unions(shown if cards else (), group) as store:
        images = {image.id: image for image in store if image.captions}
    advice = ""
    if any(card.groups for card in cards) and not images:
        advice = "To see the captions behind the findings, give the report the unions too."
    for card in cards:
        record: Record = {"image": card.image, "path": card.path}
        # The paths of an audit start at the working folder, and not at --images.
        if folder and not os.path.isfile(folder / card.path):  # noqa: PTH113 (never raises)
            del record["path"]
        if image := images.get(card.image):
            record, captions = image.captions[0], _captions(image, group)
            if card.groups:
                captions = [c for name in card.groups for c in captions if c["group"] == name]
            card.captions = captions[:CARD_CAPTIONS]
        if not card.path and not (folder and card.image):
            continue
        if photos < MOST_PHOTOS:
            with nullcontext() if folder else log.muted():
                card.photo = _photo(record, folder, CARD_PIXELS)
            photos += 1 if card.photo else 0
        else:
            advice = f"Only the first {MOST_PHOTOS} examples show their photo."
            log.warn(advice)
    return advice


def _browsed(image: Image, store: ImageStore, folder: Path | None) -> Record:
    """An entry of the browser of images."""
    try:
        drawing = inline_svg(to_svg(to_dot(image, store.groups, union_only=True)))
    except CapvarError:  # too large to draw; the tree remains
        drawing = None
    merges = [
        {key.capitalize(): cell(merge.get(key)) for key in ("name", "into", "reason", "score")}
        for merge in image.merges
        if merge.get("reason") != "lemma"
    ]
    return {
        "id": image.id,
        "objects": len(image.elements("objects")),
        "captions": _captions(image, store.group_field),
        "photo": _photo(image.captions[0], folder, BROWSER_PIXELS) if folder else None,
        "drawing": drawing,
        "tree": to_tree(image).partition("\n\n")[2],
        "merges": Table(f"Merged names of {image.id}", merges),
    }


def _nothing_in(name: str) -> Document:
    log.warn(f"there are no rows in {name}, and the page says so.")
    sentence = (
        f"There are no rows in {name}: the analysis that wrote it found nothing, or had nothing to "
        "read. Its own messages say which."
    )
    return Document(f"Nothing was found in {name}", [sentence])


def make_report(
    inputs: Sequence[Place],
    title: str,
    group: str | None,
    images: Path | None,
    browse: int,
    figures: Path | None,
    analyse: bool,
) -> str:
    with Spool() as unions:
        intake, unanswered = _Intake(RecordReader(inputs), browse, unions), list[Document]()
        firsts = (rows[0] for rows in intake.runs.values())
        group = group or next((r["group_field"] for r in firsts if "group_field" in r), "lang")
        if analyse and not intake.union_count:
            raise CapvarError("--analyse needs unions. Run `capvar parse-sg | capvar union` first.")
        if analyse:
            with read_unions(unions, group) as store:
                rows, unanswered = _usual_analyses(unions, store)
            for row in rows:
                intake.add(kind_of(row), row)
        empty = [Path(name).name for name in map(name_of, inputs) if name not in intake.files]
        documents = [*intake.documents(), *unanswered, *map(_nothing_in, empty)]
        cards = _cards(gallery for document in documents for gallery in document.examples)
        advice = _illustrate(list(cards), unions, group, images)
    if intake.union_count and not intake.runs and not analyse:
        advice = "These are only the images. For findings, add `--analyse`."
    # With --analyse, these unions have been read and counted before.
    with log.muted() if analyse else nullcontext(), read_unions(intake.unions, group) as store:
        browsed = [image for image in store if image.captions]
    provenance = Provenance(chain(intake.unions, *intake.runs.values()))
    return as_page(
        documents,
        figures,
        title=title,
        advice=advice,
        images=[_browsed(image, store, images) for image in browsed],
        image_count=intake.union_count,
        methods=methods_paragraph(provenance, documents),
        signatures=provenance.stages(),
    )
