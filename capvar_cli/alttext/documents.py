"""Find the pages among files and folders, and read each."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from urllib.parse import urljoin

from capvar_cli import limits
from capvar_cli.alttext import formats
from capvar_cli.alttext.addresses import locate
from capvar_cli.alttext.sources.definitions import Definitions
from capvar_cli.alttext.uses import AUDIO_ENDINGS, VIDEO_ENDINGS, Page
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.encodings import decoded
from capvar_cli.records.imagefiles import is_image
from capvar_cli.records.sources import CHUNK_BYTES, Source

_SNIFFED = 4096
# Files that no one takes for a page.
_ASSETS = frozenset(
    [
        *AUDIO_ENDINGS,
        *VIDEO_ENDINGS,
        *"svg ico css scss sass less map woff woff2 ttf otf eot".split(),
    ]
)
_NOT_OF_THE_SITE = ("node_modules", "__MACOSX", "__pycache__")


def _whole(chunks: Iterable[str]) -> str:
    parts, size = [], 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limits.LINE_BYTES:
            raise BadRecordError(f"it is over the limit of {limits.LINE_BYTES >> 20} MB. Split it.")
        if "\0" in chunk:
            raise BadRecordError("this is not a text file. Save it as UTF-8, or leave it out.")
        parts.append(chunk)
    return re.sub(r"\r\n?", "\n", "".join(parts)).removeprefix("\ufeff")


def _chunks(source: Source, form: str | None) -> Iterator[str]:
    raw, start = source.raw_chunks(), b""
    while len(start) < CHUNK_BYTES and (chunk := next(raw, None)) is not None:
        start += chunk
    encoding = formats.declared_encoding(start) if form in ("html", None) else None
    yield from decoded(chain([start], raw), source.name, encoding)


def _pages(
    file: Path, root: Path, form: str | None, base_url: str, known: Definitions
) -> Iterator[Page]:
    source, start = Source(file), ""
    if source.is_terminal():
        log.say("waiting for a dump or a page on stdin (Ctrl-D ends), or name a file.")
    form = form or formats.by_ending(source.name)
    page, chunks = Page(source.name, source.name, []), _chunks(source, form)
    try:
        while len(start) < _SNIFFED and (chunk := next(chunks, None)) is not None:
            start += chunk
        if not start.strip():
            return
        form = form or formats.by_content(start, source.name)
        if form == "mediawiki":
            from capvar_cli.alttext.dumps import dump_pages

            yield from dump_pages(map(str.encode, chain([start], chunks)), source.name)
            return
        page.uses, base = formats.page_uses(_whole(chain([start], chunks)), form, known)
        if base_url:
            page_url = urljoin(f"{base_url.rstrip('/')}/", file.relative_to(root).as_posix())
            base = urljoin(page_url, base)
        for use in page.uses:
            locate(use, base, file, root)
    except UnicodeError:
        page.fault = "its encoding is mixed, or it is no text file. Save it as UTF-8."
    except RecursionError:
        page.fault = "its markup is nested too deep. Close what is left open."
    except (BadRecordError, ValueError) as error:
        page.fault = str(error)
    if form != "script" or any(use.alt_status != "unread" for use in page.uses):
        yield page


def _walk(folder: Path, passed_over: Counter[str]) -> Iterator[Path]:
    """In name order, without what is hidden or installed."""

    def refused(_: OSError) -> None:
        passed_over["locked folders"] += 1

    for parent, children, names in os.walk(folder, onerror=refused):
        children[:] = sorted(
            name
            for name in children
            if not name.startswith(".")
            and name not in _NOT_OF_THE_SITE
            and not os.path.exists(Path(parent, name, "pyvenv.cfg"))  # noqa: PTH110
        )
        passed_over.update("linked folders" for name in children if Path(parent, name).is_symlink())
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _in_folder(
    folder: Path, form: str | None, ignored: Container[Path], passed_over: Counter[str]
) -> Iterator[tuple[Path, str | None]]:
    """`form` is for the files whose ending leaves it open."""
    found = 0
    for file in _walk(folder, passed_over):
        ending, own = formats.ending_of(file.name), formats.by_ending(file.name)
        own = form if form and ending in ("md", "txt") else own
        if own and file.is_file():
            found += 1
            yield file, own
        elif not (is_image(file) or ending in _ASSETS or file in ignored):
            passed_over[f".{ending}" if ending else file.name] += 1
    if not found:
        others = f", only {', '.join(list(passed_over)[:5])}" if passed_over else ""
        raise CapvarError(
            f"{folder} holds no page that extract reads{others}. Give it the built site, or name "
            "a dump's file itself."
        )


def read_pages(
    paths: Iterable[Path],
    form: str | None,
    base_url: str,
    ignored: Container[Path] = (),
    passed_over: Counter[str] | None = None,
) -> Iterator[Page]:
    """`passed_over` gets the endings of the files in folders that are not read."""
    definitions = cache(Definitions)
    for path in paths:
        files: Iterable[tuple[Path, str | None]] = [(path, form)]
        if is_folder := path.is_dir():
            files = _in_folder(
                path, form, ignored, Counter() if passed_over is None else passed_over
            )
        for file, own in files:
            if str(file) != "-" and file in ignored:
                log.count("pages ignored")
                continue
            # Pages that are named one by one share a root, so that an image has one id.
            is_local = not file.is_absolute() and not base_url
            root = path if is_folder else Path() if is_local else file.parent
            yield from _pages(file, root, own, base_url, definitions(file.parent))
