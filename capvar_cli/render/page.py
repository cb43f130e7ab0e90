"""The report: one HTML page that needs no network and runs no script."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file
from capvar_cli.render.markup import xml_safe
from capvar_cli.render.pictures import inline_svg
from capvar_cli.render.rendering import Drawn, draw_figures
from capvar_cli.render.sections import Section

TABLE_ROWS = 700
OPENING_SENTENCES = 6


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _drawn(sections: Sequence[Section], as_files: bool) -> dict[str, Drawn]:
    """Each figure, by a name that is made its own."""
    figures, uses = [figure for section in sections for figure in section.figures], Counter[str]()
    for shown in figures:
        name = re.sub(r"\W+", "-", shown.name)
        uses[name] += 1
        shown.name = name + f"-{uses[name]}" * (uses[name] > 1)
    try:
        return dict(zip((f.name for f in figures), draw_figures(figures, as_files), strict=True))
    except CapvarError as error:
        if as_files:
            raise CapvarError(f"{error}. Leave out --figures for a page without charts.") from None
        log.warn(f"{error}, so the page has no charts.")
        return {}


def _save_figures(drawn: dict[str, Drawn], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, chart in drawn.items():
        for ending, content in chart.files.items():
            with atomic_file(folder / f"{name}.{ending}") as file:
                file.write_bytes(content)


def _opening(sections: Sequence[Section]) -> list[tuple[str, int]]:
    """Sentences with their section's number. Those written for the opening come first."""
    numbered = list(enumerate(sections, 1))
    own = [(text, number) for number, section in numbered for text in section.opening or ()]
    others = [(s.findings[0], number) for number, s in numbered if s.opening is None and s.findings]
    return own + others[: max(0, OPENING_SENTENCES - len(own))]


def render_page(sections: Sequence[Section], figures: Path | None, **parts: Any) -> str:
    """`parts` are the template's other names. With `figures`, each chart is also saved there."""
    drawn = _drawn(sections, bool(figures))
    log.count("charts", len(drawn))
    if figures:
        _save_figures(drawn, figures)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("capvar_cli.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["with_code"] = _with_code
    page = templates.get_template("page.html").render(
        sections=sections,
        opening=_opening(sections),
        doubts=dict.fromkeys(doubt for section in sections for doubt in section.doubts),
        pictures={name: [inline_svg(c.wide), inline_svg(c.narrow)] for name, c in drawn.items()},
        table_rows=TABLE_ROWS,
        **parts,
    )
    return xml_safe(page)
