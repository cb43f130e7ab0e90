"""One caption a line."""

import re
from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, MARKUP, Format, Glimpse
from capvar_cli.datasets.request import Input
from capvar_cli.records.encodings import text_lines
from capvar_cli.records.imagefiles import IMAGE_ENDINGS
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sources import Source


def numbered_lines(source: Source, given: Input) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text_lines(source, given.settings.encoding), 1):
        yield f"{source.name}, line {number}", line.strip()


def plain_text(given: Input) -> Iterator[Record]:
    return (
        Located({"text": line}, place)
        for place, line in numbered_lines(given.source(), given)
        if line
    )


def _is_plain(glimpse: Glimpse) -> bool:
    """Neither markup, nor a table without a header."""
    lines, endings = glimpse.lines, tuple(IMAGE_ENDINGS)
    named = sum(re.split(r"[,;\t|]", line)[0].lower().endswith(endings) for line in lines)
    is_table = 2 * max(named, sum("\t" in line for line in lines)) > len(lines)
    return not is_table and not MARKUP.match(glimpse.text)


FORMATS.add(Format("text", plain_text, _is_plain, order=49))
