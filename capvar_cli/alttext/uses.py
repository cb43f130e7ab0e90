"""One use of an image on a page: its address, its paragraph, and the comment that lets it off."""

import hashlib
import os
import re
from bisect import bisect, bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urljoin, urlsplit

from capvar_cli.records.kinds import TextRecord
from capvar_cli.records.sources import check_not_output

# `empty` is on purpose, and says that the image is decoration. `hidden` is from everyone or from
# screen readers. `from-caption` is MediaWiki's stand-in: a caption that it does not show.
# `computed` is by a template. `unread` only looks like an image: it is counted, and not written.
AltStatus = Literal["present", "missing", "empty", "hidden", "from-caption", "computed", "unread"]
COMPUTED_ADDRESS = "computed-address"
EVERY_RULE = "all"

# Paragraphs without text, such as a lone image, are passed over. So many are tried on each side.
_PARAGRAPHS_TRIED = 8
# Folders whose files a site's generator copies to its top.
_PUBLISHED = ("", "static", "public", "assets", "src")
_FOR_A_STAR = (".svg", ".png", ".gif", ".jpg", ".jpeg")  # Sphinx's `picture.*`
# An image may start so many lines below its comment, as within a figure and a link.
_COMMENT_REACH = 5
_COMMENT = re.compile(
    r"(?:<!--|/\*|//|\{#|\{%-?\s*(?:#|comment\s*-?%\})|<%#|^\s*(?:\.\.|%|#))-?\s*capvar-ignore\b"
    r":?((?:[ ,]+[a-z]+(?:-[a-z]+)*\b)*)"
)
_IMAGE_START = re.compile(
    r"<(?:img|Image|input|object|area|svg)\b|!\[|\{\{<|\{%(?!-?\s*(?:#|comment|end))"
)


class ImageRecord(TextRecord, total=False):
    """What `extract` writes. docs/alt-text.md explains the fields."""

    alt_status: str
    context: str
    article: str
    pair: str
    src: str
    url: str
    media: str
    markup: str
    file: str
    line: int
    ignored_rules: list[str]


@dataclass
class Use:
    image: str
    markup: str
    line: int
    alt_status: AltStatus = "missing"
    description: str = ""
    caption: str = ""
    context: str = ""
    src: str | None = None
    url: str | None = None
    path: str | None = None
    lang: str | None = None
    media: str = "image"
    flags: list[str] = field(default_factory=list)
    content: str = ""  # of an image without an address, or of markup that was not read
    ignored_rules: list[str] = field(default_factory=list)


@dataclass
class Page:
    article: str
    file: str
    uses: list[Use]
    fault: str | None = None


def without_login(text: str) -> str:
    """The text without the `user:password@` of any address in it."""
    return re.sub(r"((?:^|[:\s\"'(=])//)[^\s/?#]*@", r"\1", text)


def nearest_paragraph(
    position: int, ends: Sequence[int], headings: Sequence[int], text_of: Callable[[int], str]
) -> str:
    """The one that holds or follows the image, unless only an earlier one shares its section."""
    at, section = bisect(ends, position), bisect(headings, position)
    indexes = range(len(ends))
    near = [*indexes[at:][:_PARAGRAPHS_TRIED], *reversed(indexes[:at][-_PARAGRAPHS_TRIED:])]
    near.sort(key=lambda index: bisect(headings, ends[index] - 1) != section)
    return next(filter(None, map(text_of, near)), "")


def locate(use: Use, base: str, file: Path, root: Path) -> None:
    """Turns the address, as its page wrote it, into an id and a `url` or a `path`."""
    written = use.image.removeprefix("@site")
    if not written or written.startswith("data:"):
        content = written or use.content or use.description
        use.image = f"inline-{hashlib.sha256(content.encode()).hexdigest()[:12]}"
        return
    if COMPUTED_ADDRESS in use.flags:
        return
    with suppress(ValueError, OSError):  # a malformed address stays as it is
        address = urljoin(base, written) if base else written
        parts = urlsplit(address)
        if parts.scheme or parts.netloc:
            use.image = use.url = address if parts.scheme else f"https:{address}"
            return
        # As in browsers. On Windows, two backslashes would name another machine.
        src = unquote(parts.path).replace("\\", "/")
        start = root if src.startswith("/") else file.parent
        path = os.path.normpath(start / src.lstrip("/"))
        query = f"?{parts.query}" if parts.query else ""
        use.image, use.src = Path(os.path.relpath(path, root)).as_posix() + query, src + query
        places = [Path(path)]
        if path.endswith(".*"):
            places += (Path(path[:-2] + ending) for ending in _FOR_A_STAR)
        if src.startswith("/"):
            # The site's top may lie below the folder that was named, or above it in the project.
            tops = [f for f in file.parents if f.is_relative_to(root) or not f.is_absolute()]
            places += (top / name / src.lstrip("/") for top in tops for name in _PUBLISHED)
        if found := next(filter(Path.is_file, places), None):
            check_not_output(found)
            use.path = found.as_posix()


def apply_comments(text: str, uses: list[Use]) -> None:
    """A `capvar-ignore` is about the next image, or else about the one before it on its line."""
    if "capvar-ignore" not in text:
        return
    ordered, lines = sorted(uses, key=lambda use: use.line), text.split("\n")
    starts = [use.line for use in ordered]
    for number, line in enumerate(lines, 1):
        first, end = bisect_left(starts, number), bisect(starts, number)
        passed = done = ticks = 0
        for comment in _COMMENT.finditer(line):
            passed += len(_IMAGE_START.findall(line, done, comment.start()))
            ticks, done = ticks + line.count("`", done, comment.start()), comment.start()
            at = min(first + passed, end - 1) if end > first else first
            if at == len(ordered) or starts[at] > number + _COMMENT_REACH:
                continue
            between = lines[number : starts[at] - 1]
            is_an_example = ticks % 2 or any(other.strip() == "```" for other in between)
            if not is_an_example:
                ordered[at].ignored_rules += comment[1].replace(",", " ").split() or [EVERY_RULE]
