"""Rows of a CSV file or a spreadsheet as records, whatever lies above and between them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, islice, tee, zip_longest

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sources import Place, opened, text_lines

# A line number, the row's cells, and why they cannot be read if that is so.
Row = tuple[int, list[str], str]
IsKnown = Callable[[str], bool]
Say = Callable[[str], None]

DELIMITERS = ",;\t|"
SAMPLE_ROWS = 50

_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet off leading zeros
_FORMULA_ERRORS = frozenset("#N/A #NV #REF! #VALUE! #NAME? #DIV/0! #NUM! #NULL! #SPILL!".split())
_STANDARD = frozenset({"text", "caption", "image", "image_id", "scene_graph"})
_ID = re.compile(r"(?=.*(?:\d|\w\.\w))\S+")


@lru_cache(maxsize=4096)
def column_name(heading: str) -> str:
    """`Image ID ` and `image-id` are both `image_id`."""
    return "_".join(re.split(r"[\s_-]+", heading.strip().lower())).strip("_")


def _cleaned(cell: str) -> str:
    if cell in _FORMULA_ERRORS:
        return ""
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return match[1] if (match := _TEXT_FORMULA.fullmatch(cell)) else cell


def _as_rows(lines: list[str], delimiter: str, width: int) -> list[list[str]]:
    """The lines of one row, if each would be a whole row too. Two stray quotes do that."""
    rows = [line.rstrip("\r\n").split(delimiter) for line in lines]
    filled = [cells for cells in rows if len(cells) > 1 or cells[0]]
    return rows if width > 1 and all(len(cells) >= width for cells in filled) else []


def _have_ids(rows: list[list[str]]) -> bool:
    columns = zip(*(cells for cells in rows if len(cells) > 1), strict=False)
    return any(all(len(c) < 3000 and _ID.fullmatch(c) for c in column) for column in columns)


def _split(lines: Iterator[str], delimiter: str, number: int, on_stray_quote: Say) -> Iterator[Row]:
    """`number` is that of the first line."""
    csv.field_size_limit(limits.LINE_BYTES)
    is_tab = delimiter == "\t"
    while True:
        lines, ahead = tee(lines)  # to go back to the second line of a broken row
        first = number
        rows = csv.reader(ahead, delimiter=delimiter, strict=True, skipinitialspace=not is_tab)
        try:
            for cells in rows:
                taken = list(islice(lines, first + rows.line_num - number))
                single = _as_rows(taken, delimiter, len(cells)) if len(taken) > 1 else []
                if single and is_tab and _have_ids(single):
                    yield from ((at, own, "") for at, own in enumerate(single, number))
                else:
                    if single and (is_tab or _have_ids(single)):
                        on_stray_quote(f"lines {number} to {number + len(taken) - 1}")
                    yield number, cells, ""
                number += len(taken)
            return
        except csv.Error as error:
            # Many TSV files quote nothing, so a quote there can be just a character.
            line = next(lines)
            if is_tab:
                yield number, line.split("\t"), ""
            else:
                yield number, ["?"], str(error)
            number += 1


def _header_at(rows: Sequence[list[str]], is_known: IsKnown) -> tuple[int, int]:
    """The header's index, and how many known names it has."""
    filled = [sum(map(bool, cells)) for cells in rows]
    known = [sum(is_known(column_name(cell)) for cell in cells if cell) for cells in rows]
    usual = max(sorted(filled, reverse=True), key=filled.count)
    # A title has fewer cells than the rows below it, even if it is a word such as `Captions`.
    candidates = [at for at, width in enumerate(filled) if width >= min(usual, 2)]
    named = [at for at in candidates if known[at]]
    at = min(named or [at for at in candidates if filled[at] >= usual])
    return at, known[at]


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    for number, written, fault in rows:
        cells = list(map(str.strip, written))
        joined = "".join(written)
        if "#" in joined or "=" in joined or "\r" in joined:
            cells = list(map(_cleaned, cells))
        if any(cells):
            yield number, cells, fault


def _choose_delimiter(sample: list[str], is_known: IsKnown, has_header: bool) -> str:
    def fit(delimiter: str) -> tuple[int, float, int]:
        split = _split(iter(sample), delimiter, 1, lambda _: None)
        if not (rows := [cells for _, cells, _ in _filled(split)]):
            return -1, 0, 0
        at, known = _header_at(rows, is_known) if has_header else (0, 0)
        width = len(rows[at])
        even = sum(len(cells) == width for cells in rows[at:]) / len(rows)
        # Captions often have as many commas as each other, and seldom any tab.
        return (known, even, ",|;\t".index(delimiter)) if width > 1 else (known, 0, 0)

    return max(DELIMITERS, key=fit)


def _distinct_names(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, heading in enumerate(header, 1):
        base = column_name(heading) or f"column_{position}"
        tried = chain([base], (f"{base}_{number}" for number in count(2)))
        names[next(name for name in tried if name not in names)] = None
    return list(names)


def sheet_records(
    rows: Iterable[Row], name: str, is_known: IsKnown, unit: str, has_header: bool
) -> Iterator[Record]:
    """Each row below the header, keyed by `column_name`. Every cell is a string."""
    rows = _filled(rows)
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return
    first_rows = [cells for _, cells, _ in sample]
    at = _header_at(first_rows, is_known)[0] if has_header else -1
    numbers = [str(n + 1) for n in range(max(map(len, first_rows)))]
    header = first_rows[at] if has_header else numbers
    if at > 0:
        log.warn(f"{name}: the header is in {unit} {sample[at][0]}; what is above is left out.")
    names = _distinct_names(header)
    unnamed = [name for name, heading in zip(names, header, strict=True) if not heading]
    for number, cells, fault in chain(sample[at + 1 :], rows):
        place = f"{name}, {unit} {number}"
        if fault:
            log.bad_line(
                f"{place}: a quote does not close where its cell ends ({fault}). "
                'Put the cell in quotes, and double those inside it ("").'
            )
        elif any(cells[len(names) :]):
            log.bad_line(
                f"{place}: this row has {len(cells)} cells and the header has {len(names)}. "
                "Put quotes around a text that contains the delimiter."
            )
        elif cells != header and cells != ["```"]:  # `cat` repeats it; chats fence a table
            if len(cells) == 1 < len(names):
                message = f"{place} has one cell, and the header has {len(names)}. Is it a note?"
                log.warn(message, kind=f"short row in {name}")
            fields = Located(zip_longest(names, cells[: len(names)], fillvalue=""), place)
            for column in unnamed:
                if not fields[column]:
                    del fields[column]
            yield fields


def read_delimited(
    place: Place,
    is_known: IsKnown = _STANDARD.__contains__,
    *,
    delimiter: str | None = None,
    has_header: bool = True,
    trusts_quotes: bool = True,
) -> Iterator[Record]:
    source = opened(place)
    lines = text_lines(source)
    sample = list(islice(lines, 2 * SAMPLE_ROWS))
    first_line = 1
    if sample and (hint := re.fullmatch(r'"?sep=(.)"?\s*', sample[0])):  # Excel's own convention
        delimiter = delimiter or hint[1]
        sample, first_line = sample[1:], 2

    def on_stray_quote(lines: str) -> None:
        message = (
            f"{source.name}: a quote makes one cell of {lines}, which look like rows. If they are, "
            "quote each text, and double the quotes in it."
        )
        if not trusts_quotes:
            raise CapvarError(f"{message} If they are one cell, say so with --delimiter.")
        log.warn(message, kind=f"stray quote in {source.name}")

    delimiter = delimiter or _choose_delimiter(sample, is_known, has_header)
    rows = _split(chain(sample, lines), delimiter, first_line, on_stray_quote)
    return sheet_records(rows, source.name, is_known, "line", has_header)
