"""Documents as HTML: one for a notebook, or many as a page that needs no network."""

import base64
import hashlib
import pickle
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file
from capvar_cli.render.document import Cell, Chart, Document, Link, Picture, Point, cell, grid_of
from capvar_cli.render.text import xml_safe

TABLE_ROWS = 700
OPEN_TABLE_ROWS = 40  # a section with more has its tables folded
SPOKEN_POINTS = 6


def svg_picture(content: bytes, width: int, height: int) -> Picture:
    """For an `img`, in which an SVG can neither run nor load anything."""
    url = f"data:image/svg+xml;base64,{base64.b64encode(content).decode()}"
    return Picture(url, width, height)


def inline_svg(svg: str) -> Picture:
    width, height = re.findall(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg)[0]
    return svg_picture(svg.encode(), round(float(width)), round(float(height)))


def _linked(ids: Collection[str], value: Cell) -> Markup:
    """A cell. A Link is one only where the page holds its images, whose `ids` these are."""
    if isinstance(value, list):
        return Markup(", ").join(_linked(ids, inner) for inner in value)
    if not isinstance(value, Link) or not ids or (value.image and value.image not in ids):
        return escape(cell(value))
    given = {"image": value.image, "group": value.group, "alone": "1" if value.alone else ""}
    address = urlencode({"q": value.concept} | {key: text for key, text in given.items() if text})
    return Markup('<a class="lead" href="#{}">{}</a>').format(address, cell(value))


def _sentence(ids: Collection[str], text: str, links: Sequence[Link] = ()) -> Markup:
    text, html, end = cell(text), Markup(), 0
    words = sorted({cell(link) for link in links} - {""}, key=len, reverse=True)
    patterns = ["`([^`]+)`", *(rf"(?<![\w-]){re.escape(word)}(?![\w-])" for word in words)]
    for found in re.finditer("|".join(patterns), text):
        html += text[end : found.start()]
        end = found.end()
        if found[1]:
            html += Markup("<code>{}</code>").format(found[1])
            continue
        # Of two groups' links for one word, the sentence means the group that it named last.
        fitting = (link for link in links if cell(link) == found[0])
        html += _linked(ids, max(fitting, key=lambda link: text.rfind(link.group, 0, end)))
    return html + text[end:]


def _alt_text(chart: Chart) -> str:
    """The values, or the extremes."""

    def spoken(point: Point) -> str:
        value = f"{point.value:.1%}" if chart.form.endswith("%") else f"{point.value:.3g}"
        return f"{', '.join(filter(None, map(cell, (point.series, point.at))))}: {value}"

    if len(chart.points) <= SPOKEN_POINTS:
        return f"Chart. {'; '.join(map(spoken, chart.points))}."
    ranked = sorted(chart.points, key=lambda point: point.value or 0)
    return (
        f"Chart of {len(ranked)} values. Highest: {spoken(ranked[-1])}. Lowest: "
        f"{spoken(ranked[0])}. The section's tables have the figures."
    )


def check_document(document: Document) -> None:
    """Raises now what a value of the wrong type would raise when the page is drawn."""
    for table in document.tables:
        grid_of(table, partial(_linked, {""}))
    for text in (*document.headline, *document.findings):
        _sentence({""}, text, document.links)
    for chart in document.charts:
        _alt_text(chart)


def _render(template: str, ids: Collection[str], **names: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("capvar_cli.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    linked = partial(_linked, ids)
    templates.filters |= {"sentence": partial(_sentence, ids), "linked": linked, "cell": cell}
    templates.filters |= {"grid": partial(grid_of, show=linked), "alt": _alt_text}
    templates.globals |= {"Link": Link, "counted": log.counted}
    templates.globals |= {"TABLE_ROWS": TABLE_ROWS, "OPEN_TABLE_ROWS": OPEN_TABLE_ROWS}
    return xml_safe(templates.get_template(template).render(names))


def _draw(charts: Sequence[Chart], folder: Path | None) -> dict[str, list[Picture]]:
    """Each chart, wide and narrow. They are drawn in a process of their own: the library's
    JavaScript engine reserves gigabytes of address space, and ends one that cannot have them."""
    command = [sys.executable, "-P", "-m", "capvar_cli.render.charts"]
    done = subprocess.run(command, input=pickle.dumps((charts, bool(folder))), capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        cause = said[-1] if done.returncode == 1 and said else "is memory limited by `ulimit -v`?"
        stopped = f"the chart library stopped ({cause})"
        if folder:
            raise CapvarError(f"{stopped}. Leave out --figures for a page without charts.")
        log.warn(f"{stopped}, so the page has no charts.")
        return {}
    pictures = {}
    for chart, (svgs, files) in zip(charts, pickle.loads(done.stdout), strict=True):
        pictures[chart.name] = [*map(inline_svg, svgs)]
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for suffix, content in files.items():
                with atomic_file(folder / f"{chart.name}.{suffix}") as file:
                    file.write_bytes(content)
    log.count("charts", len(pictures))
    return pictures


def as_html(document: Document) -> str:
    """What the terminal shows, for a notebook."""
    return _render("document.html", (), document=document)


def as_page(
    documents: Sequence[Document], figures: Path | None, ids: Collection[str], **parts: Any
) -> str:
    """`parts` are the template's other names. With `figures`, each chart is also saved there."""
    charts, uses = list[Chart](), Counter[str]()
    for document in documents:
        document.charts = [chart for chart in document.charts if chart.points]
        charts += document.charts
    for chart in charts:  # each gets a name of its own
        name = re.sub(r"\W+", "-", chart.name)
        uses[name] += 1
        chart.name = f"{name}-{uses[name]}" if uses[name] > 1 else name
    script = Path(__file__).with_name("search.js").read_text(encoding="utf-8")
    return _render(
        "page.html",
        ids,
        documents=documents,
        pictures=_draw(charts, figures) if charts else {},
        warnings=dict.fromkeys(warning for document in documents for warning in document.warnings),
        script=Markup(script),
        # The page's policy lets this script run, and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **parts,
    )
