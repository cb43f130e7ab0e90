"""Documents as HTML: one for a notebook, or many as a page that needs no network and no script."""

import base64
import pickle
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file
from capvar_cli.render.document import Chart, Document, Picture, Point, cell, grid_of
from capvar_cli.render.text import xml_safe

TABLE_ROWS = 700
OPEN_TABLE_ROWS = 40  # a section with more has its tables folded
SPOKEN_POINTS = 6


def data_picture(kind: str, content: bytes, width: int, height: int) -> Picture:
    """For an `img`, in which an SVG can neither run nor load anything."""
    return Picture(f"data:image/{kind};base64,{base64.b64encode(content).decode()}", width, height)


def inline_svg(svg: str) -> Picture:
    width, height = re.findall(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg)[0]
    return data_picture("svg+xml", svg.encode(), round(float(width)), round(float(height)))


def _sentence(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(cell(text)))))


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


def _render(template: str, **names: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("capvar_cli.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"sentence": _sentence, "cell": cell, "grid": grid_of, "alt": _alt_text}
    templates.globals |= {"TABLE_ROWS": TABLE_ROWS, "OPEN_TABLE_ROWS": OPEN_TABLE_ROWS}
    return xml_safe(templates.get_template(template).render(names))


def _charts_of(documents: Sequence[Document]) -> list[Chart]:
    """Leaves the documents with the charts that have a value, each under a name of its own."""
    uses = Counter[str]()
    for document in documents:
        for chart in document.charts:
            chart.points = [point for point in chart.points if point.value is not None]
        document.charts = [chart for chart in document.charts if chart.points]
        for chart in document.charts:
            name = re.sub(r"\W+", "-", chart.name)
            uses[name] += 1
            chart.name = f"{name}-{uses[name]}" if uses[name] > 1 else name
    return [chart for document in documents for chart in document.charts]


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
    return _render("document.html", document=document)


def as_page(documents: Sequence[Document], figures: Path | None, **parts: Any) -> str:
    """`parts` are the template's other names. With `figures`, each chart is also saved there."""
    charts = _charts_of(documents)
    pictures = _draw(charts, figures) if charts else {}
    warnings = dict.fromkeys(warning for document in documents for warning in document.warnings)
    return _render("page.html", documents=documents, pictures=pictures, warnings=warnings, **parts)
