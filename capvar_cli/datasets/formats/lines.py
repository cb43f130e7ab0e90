"""Text files: Flickr's token files, Multi30k, WIT, tables without a header, and plain lines."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path, PurePath

from capvar_cli.datasets.columns import is_summary, leave_out_summary
from capvar_cli.datasets.formats import MARKUP, Input, reader
from capvar_cli.datasets.formats.shards import split_in
from capvar_cli.datasets.values import HUMAN, converted, split_name
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.records.fields import string_field
from capvar_cli.records.files import IMAGE_ENDINGS
from capvar_cli.records.record import Located, Record, where
from capvar_cli.records.sheets import read_delimited

# A spreadsheet may have quoted the two cells, or put a comma or a semicolon between them.
_TOKEN_LINE = re.compile(
    r'(?P<quote>"?)(?P<image>[^\t#",;]+?(?=#)|\S+\.(?:jpe?g|png)(?=\t))'
    r"(?:#(?:(?P<code>[a-z]{3})#)?(?P<number>\d+))?(?P=quote)"
    r"(?:(?P<gap>[\s,;])\s*(?P<text>[^\t]*))?",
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
_MULTI30K_FILE = re.compile(r"(\w+?)(?:\.\d+)?\.([a-z]{2})(?:\.gz)?")
_WIT = {"description": "caption_alt_text_description", "caption": "caption_reference_description"}
_CC_LABELS = {"3": "labels", "4": "mids", "5": "confidences"}
SAMPLE_ROWS = 30

IsImage = Callable[[str], bool]


def _is_flickr(given: Input) -> bool:
    matches = list(map(_TOKEN_LINE.fullmatch, given.lines))
    # A caption can have a `#1` in it too, but not straight after a file's name or number.
    names = [m for m in matches if m and (" " not in m["image"] or "." in m["image"][-5:])]
    if 2 * len(names) <= len(matches) or given.suffix in (".csv", ".tsv"):
        return False
    return bool(matches[0]) or "\t" not in given.lines[0]  # else that is a table's header


@reader("flickr", _is_flickr, order=40, is_usually_english=True)
def flickr(given: Input) -> Iterator[Record]:
    unmarked = "enc" if given.settings.lang in (None, "en") else None
    for place, line in given.numbered_lines():
        if match := _TOKEN_LINE.fullmatch(line):
            text = match["text"] or ""
            is_a_cell = match["quote"] or match["gap"] in (",", ";")
            if is_a_cell and text[:1] == '"' == text[-1:]:
                text = text[1:-1].replace('""', '"')
            record = {"image": match["image"], "text": text, "source": HUMAN}
            # Flickr8k's own file has no mark, and its captions are those that are marked `enc`.
            if match["number"] and (code := match["code"] or unmarked):
                record["id"] = f"{match['image']}#{code}#{match['number']}"
            record |= _FLICKR_CN.get(match["code"], {})
            if record["source"] != HUMAN:
                record["derived_from"] = f"{match['image']}#enc#{match['number']}"
            yield Located(record, place)
        elif line:
            log.bad_line(
                f"{place}: this is not `name.jpg#0`, a tab and a caption. Mend the line; "
                "if the file has no image names, use --from text."
            )


def _multi30k_files(path: Path) -> list[Path]:
    patterns = ("*", "raw/*", "*/raw/*", "data/*/raw/*")
    found = [path] if path.is_file() else sorted(chain.from_iterable(map(path.glob, patterns)))
    named = [file for file in found if _MULTI30K_FILE.fullmatch(file.name)]
    files = [file for file in named if (file.resolve().parent.parent / "image_splits").is_dir()]
    # A file that was unpacked beside its archive is read once.
    return [file for file in files if not (file.suffix == ".gz" and file.with_suffix("") in files)]


@reader("multi30k", lambda given: _multi30k_files(given.path), order=10, takes_folders=True)
def multi30k(given: Input) -> Iterator[Record]:
    if not (files := _multi30k_files(given.path)):
        raise CapvarError(f"{given.name} holds no Multi30k task: `raw` beside `image_splits`.")
    for file in files:
        subset, language = _MULTI30K_FILE.findall(file.name)[0]
        task = file.resolve().parents[1]
        lists = [task / "image_splits" / f"{subset}{suffix}.txt" for suffix in ("", "_images")]
        if not (names := next(filter(Path.exists, lists), None)):
            raise CapvarError(f"{file} has no list of images. Fetch {lists[0]} too.")
        is_parallel = task.name == "task1"
        shared = {
            "lang": language,
            "source": "human-translation" if is_parallel and language != "en" else HUMAN,
            "split": split_name(subset.partition("_")[0]),
            "subset": f"{task.name}/{subset}",
        }
        # Only their order ties the two files together, so their lengths are checked first.
        images = [name for _, name in given.part(names).numbered_lines() if name]
        lines = list(given.part(file).numbered_lines())
        if len(lines) < len(images) or any(text for _, text in lines[len(images) :]):
            raise CapvarError(
                f"{file} has {len(lines):,} lines, and {names} has {len(images):,}. "
                "Fetch both again: they have to match line by line."
            )
        for image, (place, text) in zip(images, lines, strict=False):
            record = {"image": image.partition("#")[0], "text": text, **shared}
            if is_parallel:
                record["id"] = f"{image}#{language}"
                record["derived_from"] = None if language == "en" else f"{image}#en"
            yield Located(record, place)


def _wit_texts(row: Record) -> Iterator[Record]:
    image = string_field(row, "image_url")
    shared = {
        "lang": row.get("language"),
        "source": HUMAN,
        "context": row.get("context_section_description") or row.get("context_page_description"),
        "article": row.get("page_url"),
        "pair": f"{row.get('page_url', '')}#{row.get('section_title', '')} {image}",
        "attribution": row.get("caption_attribution_description"),
    }
    if not (kinds := [kind for kind, column in _WIT.items() if row.get(column)]):
        log.count("rows left out, with neither caption nor alt text")
    for kind in kinds:
        yield {"image": image, "kind": kind, "text": row[_WIT[kind]], **shared}


@reader("wit", lambda p: any(_WIT["description"] in row for row in p.headings), order=41)
def wit(given: Input) -> Iterator[Record]:
    is_known = {"image_url", *_WIT.values()}.__contains__
    rows = read_delimited(given.source(), is_known, delimiter=given.settings.delimiter)
    return converted(rows, _wit_texts)


def _is_address(cell: str) -> bool:
    return bool(re.match(r"https?://\S+$", cell, re.IGNORECASE))


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(tuple(IMAGE_ENDINGS))


def _rows(given: Input) -> Iterator[Record]:
    delimiter = given.settings.delimiter
    return read_delimited(
        given.source(), delimiter=delimiter, has_header=False, trusts_quotes=bool(delimiter)
    )


def _image_column(sample: list[Record], is_image: IsImage) -> str | None:
    """The first or the second, in the first row too: there a header would have a name."""
    fitting = [
        column
        for column in "12"
        if 2 * sum(is_image(row.get(column, "")) for row in sample) > len(sample)
    ]
    return fitting[0] if len(fitting) == 1 and is_image(sample[0][fitting[0]]) else None


def _fits(given: Input, is_image: IsImage, widths: tuple[int, ...]) -> bool:
    if given.settings.mappings or given.is_json or not given.lines:
        return False
    try:
        with log.muted():
            sample = list(islice(_rows(given), SAMPLE_ROWS))
    except CapvarError:  # then it is no such table, or the reader of tables will say why
        return False
    width = max((int(key) for row in sample for key, cell in row.items() if cell), default=0)
    return width in widths and bool(_image_column(sample, is_image))


def _is_file_table(given: Input) -> bool:
    """With commas, a second column may as well be a label or half a caption."""
    return all("\t" in line for line in given.lines[:3]) and _fits(given, _is_file, (2,))


def _headerless(given: Input, is_image: IsImage) -> Iterator[Record]:
    rows = _rows(given)
    if not (sample := list(islice(rows, SAMPLE_ROWS))):
        return
    if not (column := _image_column(sample, is_image)):
        raise CapvarError(
            f"{given.name}: neither of the first two columns plainly names the images. Use "
            "--from csv --no-header, with --map image=1 --map text=2 or the like."
        )
    for row in chain(sample, rows):
        image = row.pop(column)
        text = row.pop("2" if column == "1" else "1", "")
        if is_summary(image, [text], has_numbers_or_files=True):
            leave_out_summary(row)
        elif not image or (is_image(text) and not is_image(image)):
            log.bad_line(f"{where(row)}: column {column} names no image. Mend the row.")
        else:
            others = {_CC_LABELS.get(n, f"column_{n}"): cell for n, cell in row.items() if cell}
            yield Located({"image": image, "text": text, **others}, where(row))


def _is_conceptual(given: Input) -> bool:
    return "://" in given.text[:5000] and _fits(given, _is_address, (2, 5))


@reader("conceptual-captions", _is_conceptual, order=39, is_usually_english=True)
def conceptual_captions(given: Input) -> Iterator[Record]:
    """CC3M has the caption first, and CC12M the address."""
    split = split_in(PurePath(given.plain_name.name))
    for record in _headerless(given, _is_address):
        record.update(url=record["image"], split=split)
        yield record


def _is_plain(given: Input) -> bool:
    named = sum(_is_file(re.split(r"[,;\t|]", line)[0]) for line in given.lines)
    rows = max(named, sum("\t" in line for line in given.lines))
    is_table = rows > 0 and 2 * rows >= len(given.lines)
    return not is_table and not MARKUP.match(given.text)


@reader("text", _is_plain, order=49)
def plain_text(given: Input) -> Iterator[Record]:
    return (Located({"text": line}, place) for place, line in given.numbered_lines() if line)


reader("headerless", _is_file_table, order=41)(lambda given: _headerless(given, _is_file))
