"""The kinds of chart. Users' text is only ever data in them, never a field's name.

As a program, it draws the charts that `page.py` sends it.
"""

import pickle
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import altair as alt
import vl_convert

from capvar_cli.render.document import Chart, Point, cell
from capvar_cli.render.text import xml_safe

WIDTH = 340
NARROW = 190  # with its labels, a chart then fits a phone
# Okabe and Ito's, without the yellow. A series has its own shape as well.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")
SHAPES = (
    "circle square triangle-up diamond cross triangle-down triangle-left triangle-right"
).split()
DASHES = ([1, 0], [6, 3], [2, 2], [8, 2, 2, 2])


def _label(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    # The joiner keeps a name such as `constructor` from meaning anything to JavaScript.
    joiner = "\u2060" if text.isidentifier() and len(text) > 6 else ""
    return xml_safe(cell(text)) + joiner


def _base(points: Iterable[Point]) -> Any:
    return alt.Chart({"values": [point._asdict() for point in points]})


def _distinct(chart: Chart, field: str) -> list[Any]:
    return list(dict.fromkeys(getattr(point, field) for point in chart.points))


def _by_series(chart: Chart, channel: Any, marks: Sequence[Any], width: int) -> Any:
    names = _distinct(chart, "series")
    scale = alt.Scale(domain=names, range=list(islice(cycle(marks), len(names))))
    columns = 1 if width < WIDTH else 2
    legend = alt.Legend(title=None, orient="top", columns=columns, labelLimit=220, symbolSize=90)
    return channel("series:N", scale=scale, legend=legend if len(names) > 1 else None)


def _wrapped(label: str, width: int) -> list[str]:
    """A set's name can break after each `+`."""
    spaced = label.replace("+", "+ ") if len(label) > width else label
    return textwrap.wrap(spaced, width, max_lines=3)


def dots(chart: Chart, width: int) -> Any:
    """Estimates with their intervals, one below the other."""
    names, axis = _distinct(chart, "series"), alt.Axis(labelLimit=190)
    wrapped = {at: _wrapped(str(at), 19 if width < WIDTH else 32) for at in _distinct(chart, "at")}
    tallest = max(map(len, wrapped.values()))
    if tallest > 1:
        chart.points = [point._replace(at="\n".join(wrapped[point.at])) for point in chart.points]
        axis.labelExpr = "split(datum.label, '\\n')"
        axis.labelOffset = {"expr": "-6.5 * (length(split(datum.label, '\\n')) - 1)"}
    base = _base(chart.points).encode(
        y=alt.Y("at:N", title=None, scale=alt.Scale(domain=_distinct(chart, "at")), axis=axis),
        yOffset=alt.YOffset("series:N", scale=alt.Scale(domain=names)),
        color=_by_series(chart, alt.Color, COLOURS, width),
    )
    ticks = alt.Axis(format=chart.form, tickCount=width // 64)
    x: dict[str, Any] = {"title": chart.x_title, "axis": ticks, "scale": alt.Scale(zero=True)}
    layers = [
        alt.Chart({"values": [{"value": 0}]}).mark_rule().encode(x="value:Q"),
        base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", **x), alt.X2("high:Q")),
        base.mark_point(filled=True, opacity=1, size=45).encode(
            alt.X("value:Q", **x), _by_series(chart, alt.Shape, SHAPES, width)
        ),
    ]
    step = max(10 + 9 * len(names), 5 + 14 * tallest)
    return alt.layer(*layers).properties(width=width, height=len(wrapped) * step)


def lines(chart: Chart, width: int) -> Any:
    """Curves over whole numbers. Each of `labels` writes its `series` below a point."""
    steps = sorted(_distinct(chart, "at"))
    ticks = alt.Axis(values=steps[:: 1 + len(steps) // 16], format="d")
    x = alt.X(
        "at:Q", title=chart.x_title, axis=ticks, scale=alt.Scale(zero=False, nice=False, padding=16)
    )
    base = _base(chart.points).encode(x, _by_series(chart, alt.Color, COLOURS, width))
    y = alt.Y("value:Q", title=chart.y_title)
    return alt.layer(
        base.mark_line().encode(y),
        base.mark_rule(strokeWidth=2).encode(alt.Y("low:Q", title=chart.y_title), alt.Y2("high:Q")),
        base.mark_point(filled=True, opacity=1, size=45).encode(
            y, _by_series(chart, alt.Shape, SHAPES, width)
        ),
        _base(chart.labels)
        .mark_text(align="left", angle=60, dx=8, limit=70)
        .encode(x, y, text="series:N"),
    ).properties(width=width + 80, height=260)


def scatter(chart: Chart, width: int) -> Any:
    """A point's `at` is its x, and its `series` is written beside it."""
    scale, axis = alt.Scale(zero=False, padding=30), alt.Axis(format=chart.form, tickCount=4)
    base = _base(chart.points).encode(alt.X("at:Q", title=chart.x_title, scale=scale, axis=axis))
    y: dict[str, Any] = {"title": chart.y_title, "scale": scale, "axis": axis}
    at_value = base.encode(alt.Y("value:Q", **y))
    return alt.layer(
        base.mark_rule(color=COLOURS[0]).encode(alt.Y("low:Q", **y), alt.Y2("high:Q")),
        at_value.mark_point(filled=True, opacity=1, size=60, color=COLOURS[0]),
        at_value.mark_text(align="left", dx=7, limit=width // 3).encode(text="series:N"),
    ).properties(width=width + 40, height=280)


def distributions(chart: Chart, width: int) -> Any:
    """Histograms as outlines. A point is a bin's middle and its share."""
    outlines = _base(chart.points).mark_line(interpolate="step")
    encoded = outlines.encode(
        alt.X("at:Q", title=chart.x_title),
        alt.Y("value:Q", title="Share of pairs", axis=alt.Axis(format="%")),
        _by_series(chart, alt.Color, COLOURS, width),
        _by_series(chart, alt.StrokeDash, DASHES, width),
    )
    return encoded.configure_legend(symbolType="stroke").properties(width=width + 80, height=200)


def matrix(chart: Chart, width: int) -> Any:
    """A point's `at` is its column and its `series` is its row. Each cell shows its number."""
    across, down = sorted(_distinct(chart, "at")), sorted(_distinct(chart, "series"))
    numbers = _distinct(chart, "value")
    is_dark = alt.datum.value > min(numbers) + 0.62 * (max(numbers) - min(numbers))
    step = max(28 if width < WIDTH else 34, min(70, (width + 60) // len(across)))
    is_tight = any(9 * len(name) > step for name in across)
    slant = -90 if width < WIDTH else -45
    top = alt.Axis(orient="top", labelAngle=slant if is_tight else 0)
    base = _base(chart.points).encode(
        alt.X("at:N", title=chart.x_title or None, scale=alt.Scale(domain=across), axis=top),
        alt.Y("series:N", title=chart.y_title or None, scale=alt.Scale(domain=down)),
    )
    shades = alt.Scale(range=["#f4f8fc", "#08458a"], zero=False, nice=False)
    return alt.layer(
        base.mark_rect(stroke="white").encode(alt.Color("value:Q", scale=shades, legend=None)),
        base.mark_text(fontSize=11).encode(
            alt.Text("value:Q", format=chart.form),
            color=alt.condition(is_dark, alt.value("white"), alt.value("black")),
        ),
    ).properties(width=step * len(across), height=26 * len(down))


KINDS = {draw.__name__: draw for draw in (dots, lines, scatter, distributions, matrix)}


def _svg(chart: Chart, width: int) -> str:
    points, labels = (
        [p._replace(at=_label(p.at), series=_label(p.series)) for p in own if p.value is not None]
        for own in (chart.points, chart.labels)
    )
    drawn = KINDS[chart.kind](replace(chart, points=points, labels=labels), width)
    spec = drawn.to_dict(validate=False)
    config = spec.setdefault("config", {})
    config["font"] = "Liberation Sans, Helvetica, Arial, sans-serif"
    config["axis"] = {"labelFontSize": 12, "titleFontSize": 12, "gridColor": "#e8e8e8"}
    config["legend"] = {**config.get("legend", {}), "labelFontSize": 12}
    config["aria"] = False  # the page gives each chart a text of its own
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def _drawn(chart: Chart, as_files: bool) -> tuple[list[str], dict[str, bytes]]:
    """Its wide and its narrow SVG, and its files by their suffix."""
    wide, files = _svg(chart, WIDTH), {}
    if as_files:
        files["svg"], files["pdf"] = wide.encode(), vl_convert.svg_to_pdf(wide)
        files["png"] = vl_convert.svg_to_png(wide, scale=3)
    return [wide, _svg(chart, NARROW)], files


if __name__ == "__main__":
    charts, with_files = pickle.load(sys.stdin.buffer)
    pickle.dump([_drawn(chart, with_files) for chart in charts], sys.stdout.buffer)
