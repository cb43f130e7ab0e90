"""`--brief`: a summary as the terminal shows it, in Markdown or LaTeX, ready for a paper."""

from collections.abc import Iterator, Sequence

from capvar_cli.render.tables import (
    Grid,
    Page,
    latex_table,
    latex_text,
    markdown_table,
    markdown_text,
)

# About so many characters of a table fit the width of an article's page, in each size.
_LATEX_SIZES = {r"\small": 72, r"\footnotesize": 80, r"\scriptsize": 90}


def _captioned(page: Page, doubts: Sequence[str], method: str) -> Iterator[tuple[Grid | None, str]]:
    """A grid's caption has the paragraphs before it, so that each table can stand alone."""
    said: list[str] = []
    found: list[tuple[Grid | None, list[str]]] = []
    for block in page.blocks:
        if isinstance(block, Grid):
            found.append((block, said or [f"{block.heading}."] * bool(block.heading)))
            said = []
        else:
            said.append(block)
    found = found or [(None, [])]
    found[-1][1].extend(said)
    for grid, sentences in found:
        caption = " ".join([*doubts, *sentences, page.note, method])
        yield grid, " ".join(caption.replace("`", "").split())


def brief_markdown(page: Page, doubts: Sequence[str], method: str) -> str:
    """Pandoc reads the paragraph after each table as its caption."""
    parts = []
    for grid, caption in _captioned(page, doubts, method):
        if grid:
            parts.append("\n".join(markdown_table(grid.names, grid.numeric, grid.cells)))
        parts.append(f"{'Table: ' * bool(grid)}{markdown_text(caption)}")
    return "\n\n".join(parts) + "\n"


def _fitted(grid: Grid) -> list[str]:
    lines = latex_table(grid.names, grid.numeric, grid.cells)
    width = sum(max(map(len, column)) + 2 for column in zip(grid.names, *grid.cells, strict=True))
    size = next((name for name, most in _LATEX_SIZES.items() if width <= most), r"\tiny")
    return [rf"{size}\setlength{{\tabcolsep}}{{0.4em}}", *lines]


def brief_latex(page: Page, doubts: Sequence[str], method: str) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for grid, caption in _captioned(page, doubts, method):
        if grid:
            # The short form keeps a caption of any length out of the list of tables.
            captioned = rf"\caption[{{{latex_text(grid.heading or grid.names[0])}}}]"
            lines += [r"\begin{table}", r"\centering", f"{captioned}{{{latex_text(caption)}}}"]
            lines += [*_fitted(grid), r"\end{table}", ""]
        else:
            lines.append(latex_text(caption))
    return "\n".join(lines).rstrip() + "\n"


BRIEF_FORMATTERS = {"markdown": brief_markdown, "latex": brief_latex}
