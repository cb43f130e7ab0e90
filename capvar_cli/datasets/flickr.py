"""The token files of Flickr8k and Flickr30k."""

import re
from collections.abc import Iterator

from capvar_cli.datasets.formats import FORMATS, Format, Glimpse
from capvar_cli.datasets.plain_text import numbered_lines
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.values import HUMAN
from capvar_cli.records import log
from capvar_cli.records.record import Located, Record

# A spreadsheet may have quoted the two cells, or put a comma or a semicolon between them.
TOKEN_LINE = re.compile(
    r'(?P<quote>"?)(?P<image>[^\t#",;]+?(?=#)|\S+\.(?:jpe?g|png)(?=\t))'
    r"(?:#(?:(?P<mark>[a-z]{3})#)?\d+)?(?P=quote)(?:(?P<gap>[\s,;])\s*(?P<text>[^\t]*))?",
    re.IGNORECASE,
)
# Flickr8k-CN marks each caption with its language and how it was made.
_FLICKR_CN = {
    "enc": {"lang": "en"},
    "zhc": {"lang": "zh"},
    "zhm": {"lang": "zh", "source": "human-translation"},
    "zhb": {"lang": "zh", "source": "machine-translation"},
    "zhg": {"lang": "zh", "source": "machine-translation"},
}


def flickr(given: Input) -> Iterator[Record]:
    for place, line in numbered_lines(given.source(), given):
        if match := TOKEN_LINE.fullmatch(line):
            text = match["text"] or ""
            if (match["quote"] or match["gap"] in (",", ";")) and text[:1] == '"' == text[-1:]:
                text = text[1:-1].replace('""', '"')
            record = {"image": match["image"], "text": text, "source": HUMAN}
            yield Located(record | _FLICKR_CN.get(match["mark"], {}), place)
        elif line:
            log.bad_line(
                f"{place}: this is not `name.jpg#0`, a tab and a caption. Mend the line; "
                "if the file has no image names, use --from text."
            )


def _is_flickr(glimpse: Glimpse) -> bool:
    matches = list(map(TOKEN_LINE.fullmatch, glimpse.lines))
    # A caption can have a `#1` in it too, but not straight after a file's name or number.
    names = [m for m in matches if m and (" " not in m["image"] or "." in m["image"][-5:])]
    if 2 * len(names) <= len(matches) or glimpse.ending in (".csv", ".tsv"):
        return False
    return bool(matches[0]) or "\t" not in glimpse.lines[0]  # else that is a table's header


FORMATS.add(Format("flickr", flickr, _is_flickr, order=40, is_usually_english=True))
