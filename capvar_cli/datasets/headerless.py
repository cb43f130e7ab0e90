"""Tables without a header, where a column plainly names images: Conceptual Captions and others."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import PurePath

from capvar_cli.datasets.formats import FORMATS, Format, Glimpse
from capvar_cli.datasets.request import Input
from capvar_cli.datasets.shards import split_in
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.imagefiles import IMAGE_ENDINGS
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sheets import read_delimited

SAMPLE_ROWS = 30
_LABELLED = {"3": "labels", "4": "mids", "5": "confidences"}

IsImage = Callable[[str], bool]


def _is_address(cell: str) -> bool:
    return bool(re.match(r"https?://\S+$", cell, re.IGNORECASE))


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(tuple(IMAGE_ENDINGS))


def _rows(given: Input) -> Iterator[Record]:
    settings = given.settings
    return read_delimited(
        given.source(), delimiter=settings.delimiter, encoding=settings.encoding, has_header=False
    )


def _image_column(sample: list[Record], is_image: IsImage) -> str | None:
    """The first or the second, in the first row too: there a header would have a name."""
    fitting = [
        column
        for column in "12"
        if 2 * sum(is_image(row.get(column, "")) for row in sample) > len(sample)
    ]
    return fitting[0] if len(fitting) == 1 and is_image(sample[0][fitting[0]]) else None


def _records(given: Input, is_image: IsImage) -> Iterator[Record]:
    rows = _rows(given)
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return
    if not (column := _image_column(sample, is_image)):
        raise CapvarError(
            f"{given.name}: neither of the first two columns plainly names the images. Use "
            "--from csv --no-header, with --map image=1 --map text=2 or the like."
        )
    for row in chain(sample, rows):
        image, text = row.pop(column), row.pop("2" if column == "1" else "1", "")
        if not image or (is_image(text) and not is_image(image)):
            log.bad_line(f"{where(row)}: column {column} names no image. Mend the row.")
            continue
        others = {_LABELLED.get(key, f"column_{key}"): cell for key, cell in row.items() if cell}
        yield Located({"image": image, "text": text, **others}, where(row))


def conceptual_captions(given: Input) -> Iterator[Record]:
    """CC3M has the caption first, and CC12M the address."""
    split = split_in(PurePath(given.plain_name.name))
    for record in _records(given, _is_address):
        record.update(url=record["image"], split=split)
        yield record


def _fits(glimpse: Glimpse, is_image: IsImage, widths: tuple[int, ...]) -> bool:
    settings = glimpse.given.settings
    if settings.mappings or glimpse.is_json or not glimpse.lines:
        return False
    try:
        with log.muted():
            sample = list(islice(_rows(glimpse.given), SAMPLE_ROWS))
    except CapvarError:  # then it is no such table, or the reader of tables will say why
        return False
    width = max((int(key) for row in sample for key, cell in row.items() if cell), default=0)
    return width in widths and bool(_image_column(sample, is_image))


def _is_file_table(glimpse: Glimpse) -> bool:
    """With commas, a second column may as well be a label or half a caption."""
    return all("\t" in line for line in glimpse.lines[:3]) and _fits(glimpse, _is_file, (2,))


FORMATS.add(
    Format(
        "conceptual-captions",
        conceptual_captions,
        lambda glimpse: "://" in glimpse.text[:5000] and _fits(glimpse, _is_address, (2, 5)),
        order=39,
        is_usually_english=True,
    )
)
FORMATS.add(Format("headerless", lambda given: _records(given, _is_file), _is_file_table, order=41))
