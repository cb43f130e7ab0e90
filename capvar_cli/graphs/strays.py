"""Find strays: texts that fit other images better than they fit their own image's other texts."""

import hashlib
import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, compress, groupby, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capvar_cli import defaults
from capvar_cli.errors import BadRecordError, ModelUnavailableError
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.models.embedders import Embedder, Vectors, load_embedder, unit
from capvar_cli.records import fields, log
from capvar_cli.records.record import Record
from capvar_cli.records.spool import scratch_database

STRAY = "stray"
# Of two texts that disagree, either may be the stray.
FEWEST_TEXTS, FEWEST_IMAGES = 3, 5
RIVALS = 500  # the other images that a text is tried on
IMAGES_AT_ONCE = 64
# The share of rivals that may fit a sound text better, by the number of its image's texts.
# That is also the share of strays that are missed.
BETTER_SHARES, USUAL_BETTER_SHARE = {3: 0.2, 4: 0.09}, 0.07
# Cosines. Where images are alike, many fit better by chance. So a text is sound if it fits its own
# image this well, or if it fits half of all images this well.
GOOD_FIT, COMMON_FIT = 0.5, 0.35
# Long texts share a style, which raises all their cosines: by this much, at so many characters.
STYLE_BY_LENGTH = (100, 500), (0, 0.2)
# A group is named from this share of strays, if that is so many times the better groups' share.
GROUP_SHARE, GROUP_RATIO, FEWEST_STRAYS = 0.02, 2.5, 4


class Entry(NamedTuple):
    image: bytes  # a digest, which puts the images in a random order
    text: str  # in English
    writer: str


def _entry(record: Record) -> Entry | None:
    if "region_id" in record:  # Visual Genome's phrases are each about another part of the image
        return None
    try:
        # A caption adds what the picture does not show, so it need not be like a description.
        image = fields.image_of(record), record.get("kind") == "caption"
        writer = fields.language_of(record), fields.lookup(record, "source")
        text = fields.english_text(record).strip()
    except BadRecordError:
        return None
    digest = hashlib.blake2b(repr(image).encode(), digest_size=12).digest()
    return Entry(digest, text, repr(writer)) if text else None


def _strays(entries: list[Entry], vectors: Vectors, rivals: Vectors) -> NDArray[np.bool_]:
    """Among one image's texts."""
    elsewhere, total = vectors @ rivals.T, vectors.sum(0)
    style = np.interp([len(entry.text) for entry in entries], *STYLE_BY_LENGTH)
    is_specific = np.median(elsewhere, axis=1) < COMMON_FIT + style

    def misfits(others: Vectors, share: float) -> NDArray[np.bool_]:
        fit = (vectors * unit(others)).sum(1)
        is_beaten = (elsewhere > fit[:, None]).sum(1) > max(1, share * len(rivals))
        return np.asarray(is_beaten & is_specific & (fit < GOOD_FIT + style))

    share = BETTER_SHARES.get(len(entries), USUAL_BETTER_SHARE)
    suspects = misfits(total - vectors, share)
    # A shifted row moves all of a writer's texts, and those bear each other out.
    writers = Counter(entry.writer for entry in entries)
    for writer, count in writers.items():
        if count > 1 and (2 * count < len(entries) or len(writers) > 2):
            is_own = np.array([entry.writer == writer for entry in entries])
            if misfits(total - vectors[is_own].sum(0), share / 2)[is_own].all():
                suspects |= is_own
    if (~suspects).sum() > 1:  # a sound text may only have looked wrong beside a stray
        suspects &= misfits(vectors[~suspects].sum(0), share)
    # What the image shows is known from two writers who agree, or from most of its texts.
    witnesses = [entry.writer for entry in compress(entries, ~suspects)]
    is_known = len(set(witnesses)) > 1 or 2 * len(witnesses) > len(entries)
    return suspects if is_known else np.zeros_like(suspects)


def _embedded(
    embedder: Embedder, images: Iterable[list[Entry]]
) -> Iterator[tuple[list[Entry], Vectors]]:
    rest = iter(log.progress(images, "looking for strays", "images"))
    while batch := list(islice(rest, IMAGES_AT_ONCE)):
        with log.muted():  # the rivals' texts come twice, which would count as cached
            vectors = embedder.embed([entry.text for entry in chain(*batch)])
        ends = np.cumsum([len(entries) for entries in batch])
        yield from zip(batch, np.split(vectors, ends[:-1]), strict=True)


class StrayFinder:
    """Texts are added in any order, and wait in the database until `find` has compared them."""

    def __init__(self, database: sqlite3.Connection, use_cache: bool) -> None:
        self._database, self._use_cache = database, use_cache
        self._texts, self._strays = Counter[str](), Counter[str]()  # by group
        database.execute(
            "CREATE TABLE texts (image, text, writer, is_wanted, UNIQUE (image, text))"
        )
        database.execute("CREATE TABLE verdicts (image, text, is_stray, UNIQUE (image, text))")

    def add(self, record: Record, is_wanted: bool = True) -> bool:
        """Whether it has an image and an English text. One that is not wanted is only a rival's."""
        query = """INSERT INTO texts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (image, text)
            DO UPDATE SET writer = min(writer, ?3), is_wanted = max(is_wanted, ?4)"""
        if entry := _entry(record):
            self._database.execute(query, (*entry, is_wanted))
        return entry is not None

    def _images(self, only_wanted: bool) -> Iterator[list[Entry]]:
        query = "SELECT image, text, writer FROM texts WHERE is_wanted >= ? ORDER BY image, text"
        for _, rows in groupby(self._database.execute(query, (only_wanted,)), lambda row: row[0]):
            if len(entries := [*map(Entry._make, rows)]) >= FEWEST_TEXTS:
                yield entries

    def find(self) -> None:
        if len(list(islice(self._images(False), FEWEST_IMAGES))) < FEWEST_IMAGES:
            return
        embedder = load_embedder(defaults.ENGLISH_ENCODER, use_cache=self._use_cache)
        sample = _embedded(embedder, islice(self._images(False), RIVALS))
        sums = {entries[0].image: vectors.sum(0) for entries, vectors in sample}
        rivals, rows = unit(np.array([*sums.values()])), {key: n for n, key in enumerate(sums)}
        for entries, vectors in _embedded(embedder, self._images(True)):
            others = np.delete(rivals, rows.get(entries[0].image, []), 0)
            for entry, is_stray in zip(entries, _strays(entries, vectors, others), strict=True):
                verdict = entry.image, entry.text, bool(is_stray)
                self._database.execute("INSERT INTO verdicts VALUES (?, ?, ?)", verdict)

    def is_stray(self, record: Record, group: str) -> bool:
        """Ask once for each record, which is counted for `groups`."""
        query = "SELECT is_stray FROM verdicts WHERE image = ? AND text = ?"
        row = (entry := _entry(record)) and self._database.execute(query, entry[:2]).fetchone()
        if STRAY in fields.flags_of(record) or (row and row[0]):
            self._texts[group] += 1
            self._strays[group] += 1
            return True
        if row:
            self._texts[group] += 1
        else:
            log.count("not checked for strays")
        return False

    def groups(self) -> dict[str, float]:
        """Those with far more strays than the groups that have fewer, and their shares."""
        shares = {group: self._strays[group] / count for group, count in self._texts.items()}
        found, better_texts, better_strays = {}, 0, 0
        for group in sorted(shares, key=lambda group: (shares[group], group)):
            texts, strays = self._texts[group], self._strays[group]
            if better_texts and strays >= max(FEWEST_STRAYS, GROUP_SHARE * texts):
                usual = better_strays / better_texts
                pooled = (strays + better_strays) / (texts + better_texts)
                error = math.sqrt(pooled * (1 - pooled) * (1 / texts + 1 / better_texts))
                if shares[group] > max(GROUP_RATIO * usual, usual + 3 * error):
                    found[group] = round(shares[group], 4)
                    continue
            better_texts, better_strays = better_texts + texts, better_strays + strays
        return found


def about_groups(shares: dict[str, float]) -> str:
    named = ", ".join(f"{group} ({share:.1%})" for group, share in shares.items())
    return f"Far more texts are strays in {named} than elsewhere: check their ids and translations."


class SoundImages:
    """A store's images, with no stray among their `members`: none found here, or by `check`."""

    def __init__(self, store: ImageStore, keep_strays: bool, use_cache: bool) -> None:
        self.store, self.signed = store, {"strays": "kept" if keep_strays else "left-out"}
        self.stray_groups: dict[str, float] = {}
        self._strays: set[tuple[str, int]] = set()
        if keep_strays:
            return
        with scratch_database() as database:
            finder = StrayFinder(database, use_cache)
            for caption in (caption for image in store for caption in image.captions):
                finder.add(caption)
            try:
                finder.find()
            except ModelUnavailableError as error:
                raise type(error)(f"{error} With --keep-strays, no encoder is needed.") from error
            for image in store:
                for group, members in image.members.items():
                    found = (at for at in members if finder.is_stray(image.captions[at], group))
                    self._strays.update((image.id, at) for at in found)
        self.stray_groups = finder.groups()
        store.provenance.flags.discard(STRAY)
        log.count("left out as stray", len(self._strays))

    def __iter__(self) -> Iterator[Image]:
        for image in self.store:
            for members in image.members.values():
                members[:] = [at for at in members if (image.id, at) not in self._strays]
            yield image
