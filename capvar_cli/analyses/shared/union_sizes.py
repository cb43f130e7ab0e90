"""The mean size of the union of any set of captions, for all images at once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from capvar_cli import defaults
from capvar_cli.errors import CapvarError
from capvar_cli.graphs.graph import PARTS, Part
from capvar_cli.graphs.store import Image, ImageStore
from capvar_cli.measures.draws import Drawer, GroupSet
from capvar_cli.measures.sets.counts import union_size
from capvar_cli.records import log
from capvar_cli.statistics.inference import Array


class UnionSizes:
    """Of the images that have all of `groups`, in the order of their ids.

    The chance that a draw misses an element is hypergeometric, so no draw has to be listed.
    Images with copies of a text are the exception, since some of their draws are ruled out.
    """

    def __init__(self, store: ImageStore, groups: Sequence[str], seed: int) -> None:
        self.groups, self._seed = list(groups), seed
        found: dict[str, tuple[list[int], list[Array], Image | None]] = {}
        for image in store:
            if all(sizes := image.sizes(groups)):
                counts = [image.counts(groups, part).astype(np.int16) for part in PARTS]
                found[image.id] = sizes, counts, image if image.has_copies else None
        self.ids = sorted(found)
        ordered = [found[name] for name in self.ids]
        self.captions = np.array([sizes for sizes, _, _ in ordered])
        self._with_copies = {at: copied for at, (_, _, copied) in enumerate(ordered) if copied}
        self._counts, self._owners = {}, {}
        for at, part in enumerate(PARTS if ordered else ()):
            blocks = [counts[at] for _, counts, _ in ordered]
            self._counts[part] = np.hstack(blocks)
            self._owners[part] = np.repeat(range(len(blocks)), [block.shape[1] for block in blocks])

    def usual_count(self, group: str) -> int:
        """The most captions that more than half of the images have in the group."""
        ordered = np.sort(self.captions[:, self.groups.index(group)])
        return int(ordered[(len(ordered) - 1) // 2])

    def fills(self, groups: GroupSet) -> Array:
        wanted = np.array([groups.count(group) for group in self.groups])
        return np.asarray((self.captions >= wanted).all(1))

    def of(self, groups: GroupSet, part: Part) -> Array:
        """One value an image, NaN where it cannot fill the set."""
        owners = self._owners[part]
        missed = np.ones(len(owners))
        for group, wanted in Counter(groups).items():
            at = self.groups.index(group)
            present = self.captions[:, at][owners]
            for drawn in range(wanted):
                silent = np.maximum(present - self._counts[part][at] - drawn, 0)
                missed *= silent / np.maximum(present - drawn, 1)
        sizes = np.bincount(owners, 1 - missed, len(self.ids)).astype(float)
        sizes[~self.fills(groups)] = np.nan
        drawer = Drawer(groups, defaults.MAX_DRAWS, self._seed)
        for at, image in self._with_copies.items():
            draws = [] if np.isnan(sizes[at]) else drawer.draws(image)[0]
            sizes[at] = (
                union_size(image.mentions[part])(np.array(draws)).mean() if draws else np.nan
            )
        return sizes.round(12)


def complete_images(store: ImageStore, groups: Sequence[str], seed: int) -> UnionSizes:
    sizes = UnionSizes(store, sorted(set(groups)), seed)
    remedy = "Name fewer groups with --order."
    if not sizes.ids:
        raise CapvarError(f"no image has captions in all of {', '.join(sizes.groups)}. {remedy}")
    log.count("left out for lacking a group", len(store.ids) - len(sizes.ids))
    if 2 * len(sizes.ids) < len(store.ids):
        log.warn(f"only {len(sizes.ids):,} images have captions in every group. {remedy}")
    return sizes
