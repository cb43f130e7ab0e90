"""`draw`: an image's graphs and their union, marked with who mentioned what."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from capvar_cli import limits
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.graphs.graph import PARTS
from capvar_cli.graphs.names import object_lemma
from capvar_cli.graphs.store import Element, Image, ImageStore, read_unions
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file, safe_name
from capvar_cli.records.log import without_stderr
from capvar_cli.records.record import Record
from capvar_cli.render.document import cell
from capvar_cli.render.text import xml_text

# Okabe and Ito's colours for colour-blind readers, lightened to carry black text.
TINTS = ("#f5d48c", "#b3ddf5", "#9fdcc9", "#f8f2a8", "#9fc0e8", "#f2b58f", "#e8c3d8")
SHARED = "#eeeeee"
MOST_NAMED_GROUPS = 4
MOST_NAMES = 12
LINE_WIDTH = 30

# Each element, with the groups that mention it.
Mentions = dict[Element, list[str]]


def who_mentions(image: Image) -> Mentions:
    groups, mentions = sorted(image.members), {}
    for part in PARTS:
        for element, counts in zip(image.elements(part), image.counts(groups, part).T, strict=True):
            if counts.any():
                mentions[element] = [group for group, n in zip(groups, counts, strict=True) if n]
    return mentions


def _other_names(image: Image, members: Iterable[int] | None = None) -> dict[str, str]:
    """For each thing, the other names that these captions use, the commonest first."""
    others: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for at in range(len(image.names)) if members is None else members:
        for column, name in image.names[at].items():
            others[column][object_lemma(name)] += 1
    labels = {}
    for column, (thing, *_) in enumerate(image.elements("objects")):
        uses = others[column]
        names = sorted(uses.keys() - {object_lemma(thing)}, key=lambda name: (-uses[name], name))
        if len(names) > MOST_NAMES + 1:
            names[MOST_NAMES:] = [f"and {len(names) - MOST_NAMES} more"]
        labels[thing] = f"({', '.join(names)})" if names else ""
    return labels


def _by_object(mentions: Mentions) -> dict[str, list[Element]]:
    """Each object with its attributes and the relations that start at it, the shared ones first."""
    ordered = sorted(mentions, key=lambda element: (len(element), -len(mentions[element]), element))
    found: dict[str, list[Element]] = {}
    for element in ordered:
        edges = found.setdefault(element[0], [])
        if len(element) > 1:
            edges.append(element)
    return found


def to_tree(image: Image) -> str:
    mentions, lines = who_mentions(image), [f"Image {cell(image.id)}"]

    def line(start: str, words: Sequence[str], element: Element) -> str:
        return f"{start}{cell(' '.join(words))}  [{cell(mentions.get(element, []))}]"

    for group, members in sorted(image.members.items()):
        for caption in (image.captions[at] for at in members):
            lines.append(f"  {cell(group)}: {cell(caption.get('text_en') or caption.get('text'))}")
    lines.append("")
    others = _other_names(image)
    for name, edges in _by_object(mentions).items():
        lines.append(line("", [f"{name} {others.get(name, '')}".rstrip()], (name,)))
        for edge in edges:
            branch = "└─ " if edge is edges[-1] else "├─ "
            lines.append(line(branch, edge[1:] if edge[2:] else ["is", edge[1]], edge))
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    # Graphviz reads a backslash as an escape, also in HTML labels.
    return xml_text(cell(text) or "?").replace("\\", "\\\\")


def _table(rows: Iterable[str], border: int) -> str:
    start = f'<table border="{border}" cellborder="0" cellspacing="0" cellpadding="3">'
    return f"<{start}{''.join(rows)}</table>>"


def _cluster(
    key: str, title: str, mentions: Mentions, others: dict[str, str], tints: dict[str, str]
) -> Iterator[str]:
    def row(element: Element) -> str:
        groups, is_thing = mentions.get(element, []), len(element) == 1
        tint = tints[groups[0]] if len(groups) == 1 else SHARED
        who = " ".join(groups) if len(groups) <= MOST_NAMED_GROUPS else f"{len(groups)} groups"
        words = f"<b>{_text(element[0])}</b>" if is_thing else _text(element[1])
        names = others.get(element[0], "") if is_thing else ""
        for line in textwrap.wrap(cell(names), LINE_WIDTH, break_on_hyphens=False) if names else ():
            words += f'<br/><font point-size="10">{_text(line)}</font>'
        cells = f'<td bgcolor="{tint}" align="left" balign="left">{words}</td>'
        if key == "union":
            label = f'<font point-size="9">{_text(who)}</font>'
            cells += f'<td bgcolor="{tint}" align="right">{label}</td>'
        return f"<tr>{cells}</tr>"

    objects = _by_object(mentions)
    nodes = {name: f"{key}_{number}" for number, name in enumerate(objects)}
    yield f"subgraph cluster_{key} {{ label=<<b>{_text(title)}</b>>;"
    if not objects:
        yield f'{key}_none [label="no objects"];'
    for name, edges in objects.items():
        rows = map(row, [(name,), *(edge for edge in edges if len(edge) == 2)])
        yield f"{nodes[name]} [label={_table(rows, 1)}];"
        for target in dict.fromkeys(edge[2] for edge in edges if edge[2:] and edge[2] in nodes):
            label = _table((row(edge) for edge in edges if edge[2:] == (target,)), 0)
            yield f"{nodes[name]} -> {nodes[target]} [label={label}];"
    yield "}"


def to_dot(image: Image, groups: Sequence[str], union_only: bool = False) -> str:
    """`groups` are those of all images, so that each keeps its colour."""
    mentions, tints = who_mentions(image), dict(zip(groups, cycle(TINTS)))
    if len(mentions) > limits.DRAWN_ELEMENTS:
        raise CapvarError(
            f"the image {image.id} has {len(mentions):,} objects, attributes and relations, over "
            f"the limit of {limits.DRAWN_ELEMENTS:,} for a drawing. Use --format tree."
        )
    font = 'fontname="Helvetica,Arial,sans-serif"'
    lines = [
        "digraph {",
        f'graph [rankdir=LR, nodesep=0.15, ranksep=0.25, labeljust=l, color="#999999", {font}];',
        f"node [shape=plain, fontsize=12, {font}];",
        f'edge [fontsize=11, arrowsize=0.7, color="#555555", {font}];',
        *_cluster("union", f"Union: {image.id}", mentions, _other_names(image), tints),
    ]
    # Graphviz stacks them from the bottom up.
    for number, group in enumerate([] if union_only else sorted(image.members, reverse=True)):
        of_group = {element: [group] for element, who in mentions.items() if group in who}
        others = _other_names(image, image.members[group])
        lines += _cluster(f"group{number}", group, of_group, others, tints)
    return "\n".join([*lines, "}"]) + "\n"


def to_svg(dot: str) -> str:
    import pygraphviz

    with without_stderr():  # its own fontconfig complains of the system's newer settings
        svg: str = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
    return svg[svg.index("<svg") :]


def draw_image(image: Image, groups: Sequence[str], form: str, union_only: bool) -> bytes:
    """`form` is tree, dot, svg or png."""
    if form == "tree":
        return to_tree(image).encode()
    dot = to_dot(image, groups, union_only)
    if form != "png":
        return (dot if form == "dot" else to_svg(dot)).encode()
    from vl_convert import svg_to_png

    return svg_to_png(to_svg(dot), scale=2)


_SUFFIXES = {"svg": "svg", "png": "png", "dot": "dot", "gv": "dot", "txt": "tree"}


def choose_form(asked: str | None, suffix: str, is_terminal: bool) -> str:
    if not asked and suffix and suffix not in _SUFFIXES:
        raise UsageError(f"-o: draw writes no .{suffix}. Use .svg, .png, .dot or .txt.")
    if asked == "png" and is_terminal:
        raise UsageError("a PNG cannot be shown here. Add -o FILE.png.")
    return asked or _SUFFIXES.get(suffix) or ("tree" if is_terminal else "svg")


def _chosen(store: ImageStore, ids: Sequence[str]) -> Iterator[Image]:
    if unknown := sorted(set(ids) - store.ids):
        some = ", ".join(sorted(store.ids)[:5]) or "none"
        raise CapvarError(f"--image {unknown[0]} is not in the input. Its ids begin with: {some}.")
    return (image for image in store if not ids or image.id in ids)


def draw_together(
    records: Iterable[Record], ids: Sequence[str], group: str, form: str, union_only: bool
) -> bytes:
    """Trees and DOT graphs follow each other. An SVG or a PNG is of the first image."""
    with read_unions(records, group) as store:
        images = _chosen(store, ids)
        if form in ("svg", "png") and len(set(ids) or store.ids) > 1:
            log.warn("only the first image is drawn. Choose with --image, or add --out DIR.")
            images = islice(images, 1)
        return b"\n".join(draw_image(image, store.groups, form, union_only) for image in images)


def draw_files(
    records: Iterable[Record],
    folder: Path,
    ids: Sequence[str],
    group: str,
    form: str,
    union_only: bool,
) -> Iterator[Record]:
    with read_unions(records, group) as store:
        for image in log.progress(_chosen(store, ids), unit="images"):
            folder.mkdir(parents=True, exist_ok=True)
            target = folder / f"{safe_name(image.id)}.{'txt' if form == 'tree' else form}"
            with atomic_file(target) as file:
                file.write_bytes(draw_image(image, store.groups, form, union_only))
            yield {"image": image.id, "drawing": str(target)}
