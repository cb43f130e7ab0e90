"""An image's captions by group, read from `union` records or from bare captions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from capvar_cli import limits
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.graphs.graph import PARTS, Graph, Part, is_graph, is_names
from capvar_cli.graphs.ground import support_of
from capvar_cli.records import fields, log
from capvar_cli.records.fields import flags_of, has_failed, identifier, image_of, text_id
from capvar_cli.records.jsontext import dumps
from capvar_cli.records.kinds import Merge, kind_of, require_kind
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.signatures import Provenance
from capvar_cli.records.spool import Groups, Spool

LEFT_OUT = "captions-left-out"

Element = tuple[str, ...]


@dataclass
class Image:
    id: str
    captions: list[Record] = field(default_factory=list)
    left_out: list[Record] = field(default_factory=list)  # the captions that do not count
    members: dict[str, list[int]] = field(default_factory=dict)
    flags: dict[str, set[str]] = field(default_factory=dict)
    # Captions with the same number are copies or round trips of one text.
    origins: list[int] = field(default_factory=list)
    # For each part of the graph, which caption (row) mentions which element (column).
    mentions: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    graph: Graph | None = None
    merges: list[Merge] = field(default_factory=list)
    # For each caption, its own name of each object (column) that it mentions.
    names: list[dict[int, str]] = field(default_factory=list)

    @cached_property
    def support(self) -> NDArray[np.float64]:
        """Like `mentions["objects"]`; NaN where a caption lacks the object, or its `support`."""
        values = np.full(self.mentions["objects"].shape, np.nan)
        for row, (caption, names) in enumerate(zip(self.captions, self.names, strict=True)):
            for column, name in names.items():
                values[row, column] = support_of(caption, name)
        return values

    @property
    def has_copies(self) -> bool:
        return len(set(self.origins)) < len(self.origins)

    def elements(self, part: Part) -> list[Element]:
        """Parallel to the columns of `mentions`."""
        listed = self.graph[part] if self.graph else []
        return [(element,) if isinstance(element, str) else tuple(element) for element in listed]

    def counts(self, groups: Sequence[str], part: Part) -> NDArray[np.int32]:
        """How many captions of each group (row) mention each element (column)."""
        rows = [self.mentions[part][self.members.get(group, [])].sum(0) for group in groups]
        return np.array(rows, np.int32).reshape(len(groups), self.mentions[part].shape[1])

    def sizes(self, groups: Sequence[str]) -> list[int]:
        return [len(self.members.get(group, ())) for group in groups]


def _origins(captions: list[Record]) -> list[int]:
    if not any(caption.get("derived_from") for caption in captions):
        return list(range(len(captions)))
    ids = list(map(text_id, captions))
    # Two translations without an `id` can have the same words, and so one id, but two origins.
    sources = [identifier(c, "derived_from") if c.get("derived_from") else None for c in captions]
    parents = {own: source for own, source in zip(ids, sources, strict=True) if source is not None}
    roots = []
    for own, source in zip(ids, sources, strict=True):
        chain = [own if source is None else source]
        while chain[-1] in parents and parents[chain[-1]] not in chain:
            chain.append(parents[chain[-1]])
        # A copy can have its original's id, which makes a loop.
        roots.append(min(chain[chain.index(parents.get(chain[-1], chain[-1])) :]))
    shared = {root for own, root in zip(ids, roots, strict=True) if own in parents}
    return [roots.index(root) if root in shared else at for at, root in enumerate(roots)]


def _report_lost_originals(captions: list[Record], usable: list[int]) -> None:
    copies = [captions[index] for index in usable if captions[index].get("derived_from")]
    ids = set()
    for caption in captions if copies else ():
        with suppress(BadRecordError):  # which has been reported, if the caption counts
            ids.add(text_id(caption))
    for copy in copies:
        if (original := identifier(copy, "derived_from")) not in ids:
            log.count("with a `derived_from` that points nowhere")
            log.warn(
                f"{where(copy)}: `derived_from` is {original!r}, but no caption of this image has "
                "that `id`, so it is linked to nothing. Add the original, or mend the id.",
                kind="derived_from",
            )


def _mention_matrices(union: Record, usable: list[int]) -> dict[str, NDArray[np.bool_]]:
    matrices: dict[str, NDArray[np.bool_]] = {}
    for part in PARTS:
        mentions = union["mentions"][part]
        matrix = np.zeros((len(union["captions"]), len(union["graph"][part])), bool)
        rows = [index for indices in mentions for index in indices]
        if len(mentions) != matrix.shape[1] or min(rows, default=0) < 0:
            raise ValueError
        matrix[rows, [column for column, indices in enumerate(mentions) for _ in indices]] = True
        matrices[part] = matrix[usable]
    return matrices


def _own_names(union: Record, usable: list[int]) -> list[dict[int, str]]:
    """A union can have been stored without `names`. Then its `merges` give them."""
    things, mentions = union["graph"]["objects"], union["mentions"]["objects"]
    into = {m["name"]: m["into"] for m in union.get("merges", ()) if not m.get("kind")}

    def own_name(index: int, thing: str) -> str:
        graph = union["captions"][index].get("graph")
        names = graph.get("objects", ()) if isinstance(graph, dict) else ()
        return next((name for name in names if into.get(name, name) == thing), thing)

    listed = union.get("names") or [
        [own_name(at, thing) for at in by] for thing, by in zip(things, mentions, strict=True)
    ]
    found: list[dict[int, str]] = [{} for _ in union["captions"]]
    for column, (names, indices) in enumerate(zip(listed, mentions, strict=True)):
        if not is_names(names):
            raise ValueError
        for index, name in zip(indices, names, strict=True):
            found[index][column] = name
    return [found[index] for index in usable]


class ImageStore:
    """Reads the whole input once, to learn its groups, and then yields its images from disk."""

    def __init__(
        self,
        spool: Spool,
        group_field: str,
        check: Callable[[Record], object] = lambda _: None,
        keep_flagged: bool = False,
    ) -> None:
        self._spool, self._check, self._keep_flagged = spool, check, keep_flagged
        self.group_field = group_field
        self.provenance = Provenance()
        self.has_graphs = False
        self.ids: set[str] = set()
        self.ignored: set[str] = set()  # by `union --ignore`
        self._groups: set[str] = set()
        self._named_groups: set[str] = set()
        # How many images have how many groups, and how many captions in their smallest.
        self._shapes: Counter[tuple[int, int]] = Counter()

    def read(self, records: Iterable[Record], needs_graphs: bool = False) -> None:
        with Spool() as waiting:
            bare: Groups[str] = Groups(waiting)
            has_bare = False
            for record in log.progress(records, "reading"):
                if kind_of(record) != "union" and has_failed(record):
                    continue
                if needs_graphs or self.has_graphs or kind_of(record) != "text":
                    require_kind(record, "union")
                    if has_bare:
                        raise CapvarError(
                            f"{where(record)}: unions and bare captions are mixed. "
                            "Run `capvar parse-sg | capvar union` on all of them."
                        )
                    self.has_graphs = True
                    self._add_union(record)
                    continue
                has_bare = True
                try:
                    bare.add(image_of(record), record)
                except BadRecordError as error:
                    log.failed(record, error)
            for image, captions in bare:
                for caption in captions:
                    self.provenance.add(caption)
                self._keep(self._image(image, captions, set(), self._keep_flagged)[0])
        if self.ids and not self._groups:
            raise CapvarError(
                f"no caption is usable and has a `{self.group_field}`. Mend the errors that were "
                "reported, or name another field with --group."
            )
        if lost := ", ".join(sorted(self._named_groups - self._groups)):
            log.warn(f"every caption of {lost} has an error or a flag, so none counts.")

    def _add_union(self, union: Record) -> None:
        if isinstance(union.get("by"), list) and union["by"] != ["image"]:
            raise CapvarError(
                f"{where(union)}: this union was made with --by {','.join(map(str, union['by']))}. "
                "Sets need all of an image's captions together: run `capvar union` without --by."
            )
        try:
            name, left_out = image_of(union), set(union.get("left_out", ()))
            if len(union["captions"]) > limits.CAPTIONS_PER_IMAGE:
                raise ValueError
            captions: list[Record] = [Located(c, where(union)) for c in union["captions"]]
            # A union made with --keep-flagged has chosen for every command after it.
            is_kept = self._keep_flagged or bool(Provenance([union]).values("flagged", "union"))
            image, usable = self._image(name, captions, left_out, is_kept)
            image.mentions, image.graph = _mention_matrices(union, usable), union["graph"]
            image.merges = list(union.get("merges", ()))
            names = [name for merge in image.merges for name in (merge["name"], merge["into"])]
            if not is_names(names + union.get("ignored", [])) or not is_graph(union["graph"]):
                raise ValueError
            image.names = _own_names(union, usable)
        except (BadRecordError, ValueError, TypeError, LookupError):
            log.bad_line(
                f"{where(union)}: this union's `image`, `captions`, `graph`, `names` and "
                "`mentions` do not fit together. Filter captions before `capvar union`, and run "
                "it again."
            )
            return
        if name in self.ids:
            raise CapvarError(
                f"{where(union)}: the image {name} has a second union. "
                "Give all of an image's captions to one run of `capvar union`."
            )
        self.ignored.update(union.get("ignored", ()))
        self.provenance.add(union)
        self._keep(image)

    def _image(
        self, name: str, captions: list[Record], left_out: set[int], keep_flagged: bool
    ) -> tuple[Image, list[int]]:
        image, groups = Image(name), {}
        for index, caption in enumerate(captions):
            group = None
            try:
                group = fields.group_of(caption, self.group_field)
                flags = image.flags.setdefault(group, set())
                if self._is_usable(caption, index in left_out, keep_flagged):
                    flags.update(flags_of(caption))
                    self.provenance.flags.update(flags)
                    groups[index] = group
            except BadRecordError as error:
                if not has_failed(caption):
                    log.failed(caption, error)
            if group is not None and index not in groups:
                image.flags[group].add(LEFT_OUT)
        # A fixed order makes sampled draws and rounding independent of the input's order.
        usable = sorted(groups, key=lambda index: (groups[index], dumps(captions[index])))
        image.captions = [captions[index] for index in usable]
        image.left_out = [caption for at, caption in enumerate(captions) if at not in groups]
        image.origins = _origins(image.captions)
        _report_lost_originals(captions, usable)
        for position, index in enumerate(usable):
            image.members.setdefault(groups[index], []).append(position)
        return image, usable

    def _is_usable(self, caption: Record, is_left_out: bool, keep_flagged: bool) -> bool:
        is_included = fields.is_included(caption, keep_flagged)
        if not is_included or (not keep_flagged and fields.is_long_loop(caption)):
            return False
        if is_left_out:
            log.count(fields.FLAGGED)
            if self._keep_flagged:
                log.warn("`capvar union` left captions out: give it --keep-flagged too.")
            return False
        self._check(caption)
        if caption.get("derived_from"):
            identifier(caption, "derived_from")
        return True

    def _keep(self, image: Image) -> None:
        self.ids.add(image.id)
        self._groups.update(image.members)
        self._named_groups.update(image.flags)
        self._shapes[len(image.members), min(map(len, image.members.values()), default=0)] += 1
        self._spool.add(image)

    @property
    def groups(self) -> list[str]:
        """Those with at least one usable caption."""
        return sorted(self._groups)

    def usual_size(self, most: int) -> int:
        """The largest number of captions, up to `most`, that most images have in every group."""
        whole = {key: n for key, n in self._shapes.items() if key[0] == len(self._groups)}
        for size in range(most, 1, -1):
            if 2 * sum(n for (_, smallest), n in whole.items() if smallest >= size) > len(self.ids):
                return size
        return 1

    def resolve(self, name: str, option: str) -> str:
        return fields.resolve_group(name, self.groups, self.group_field, option)

    def resolve_set(self, name: str, option: str) -> tuple[str, ...]:
        """One group, or several as the output writes them: `de+fr`."""
        names = [name] if name in self._groups else name.split("+")
        return tuple(self.resolve(member, option) for member in names)

    def __iter__(self) -> Iterator[Image]:
        return iter(self._spool)


@contextmanager
def read_unions(records: Iterable[Record], group: str) -> Iterator[ImageStore]:
    with Spool() as spool:
        store = ImageStore(spool, group)
        store.read(records, needs_graphs=True)
        log.count("images", len(store.ids))
        if len(store.groups) > limits.PAIRED_GROUPS:
            raise CapvarError(
                f"`{group}` makes {len(store.groups):,} groups, over the limit of "
                f"{limits.PAIRED_GROUPS}. Name another field with --group."
            )
        yield store
