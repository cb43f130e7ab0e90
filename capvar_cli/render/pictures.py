"""SVG inside a page, or as PNG and PDF with no outside program."""

import base64
import re
from dataclasses import dataclass


def svg_to_png(svg: str, scale: float = 2) -> bytes:
    import vl_convert

    return vl_convert.svg_to_png(svg, scale=scale)


def svg_to_pdf(svg: str) -> bytes:
    import vl_convert

    return vl_convert.svg_to_pdf(svg)


@dataclass
class Picture:
    source: str
    width: int
    height: int


def data_picture(kind: str, content: bytes, width: int, height: int) -> Picture:
    """For an `img`, in which an SVG can neither run nor load anything."""
    return Picture(f"data:image/{kind};base64,{base64.b64encode(content).decode()}", width, height)


def inline_svg(svg: str) -> Picture:
    width, height = re.findall(r'viewBox="\S+ \S+ (\S+) (\S+)"', svg)[0]
    return data_picture("svg+xml", svg.encode(), round(float(width)), round(float(height)))
