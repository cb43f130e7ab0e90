"""Charts are drawn in a process of their own: the library's JavaScript engine reserves gigabytes of
address space, and ends the process that cannot have them."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

from capvar_cli.errors import CapvarError
from capvar_cli.render.pictures import svg_to_pdf, svg_to_png
from capvar_cli.render.sections import Figure


class Drawn(NamedTuple):
    wide: str
    narrow: str
    files: dict[str, bytes]  # by ending


def _draw(figure: Figure, as_files: bool) -> tuple[str, str, dict[str, bytes]]:
    from capvar_cli.render import charts

    draw = getattr(charts, figure.draw)
    wide, narrow = (
        charts.to_svg(draw(*figure.arguments, width=width))
        for width in (charts.WIDTH, charts.NARROW)
    )
    if not as_files:
        return wide, narrow, {}
    return wide, narrow, {"svg": wide.encode(), "pdf": svg_to_pdf(wide), "png": svg_to_png(wide, 3)}


def draw_figures(figures: Sequence[Figure], as_files: bool) -> list[Drawn]:
    if not figures:
        return []
    order = pickle.dumps((figures, as_files))
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=order, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        cause = said[-1] if done.returncode == 1 and said else "is memory limited by `ulimit -v`?"
        raise CapvarError(f"the chart library stopped ({cause})")
    return [Drawn(*parts) for parts in pickle.loads(done.stdout)]


if __name__ == "__main__":
    wanted, with_files = pickle.load(sys.stdin.buffer)
    pickle.dump([_draw(figure, with_files) for figure in wanted], sys.stdout.buffer)
