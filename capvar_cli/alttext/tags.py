"""Every format is read by way of HTML, whose tags carry their lines and whose code is set aside."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from html import escape
from typing import NamedTuple

from capvar_cli import limits
from capvar_cli.errors import BadRecordError

# The parser forgets lines, so each tag that may be an image is given its own beforehand.
LINE = "data-capvar-line"
MARKUP, CAPTION = "data-capvar-markup", "data-capvar-caption"
CONTENT, UNREAD = "data-capvar-content", "data-capvar-unread"
LINE_ATTRIBUTE = re.compile(rf' {LINE}=(?:\d+|"\d+") ?')
IMAGE_ENDING = r"\.(?i:jpe?g|jfif|png|apng|gif|svg|webp|avif|tiff?|bmp|heic|ico|jxl)\b"
_IN_A_NAME = r"[^\s\"'`()\[\]{}=,|]"
IMAGE_FILE = re.compile(rf"(?<!{_IN_A_NAME}){_IN_A_NAME}{{1,500}}?{IMAGE_ENDING}")
MEDIA_ENDINGS = {
    **dict.fromkeys(("ogg", "oga", "opus", "mp3", "mid", "midi", "flac", "wav", "m4a"), "audio"),
    **dict.fromkeys(("ogv", "webm", "mpg", "mpeg", "mp4", "mov"), "video"),
}
IMAGE_TAG = re.compile(r"[\w-]*(?:img|image)|[\w-]+picture")  # such as amp-img and NuxtImg
TEMPLATE = re.compile(r"<(/?)template(?=[\s>])", re.IGNORECASE)

_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*+)(?=[\s/>])")
_ROLE = re.compile(r"[^<>]{0,2000}?\brole\s*=\s*[\"']?\s*(?:img|image|graphics-)", re.IGNORECASE)
_MAY_BE_AN_IMAGE = re.compile(f"input|video|audio|object|area|svg|{IMAGE_TAG.pattern}")
_NEED_NO_END = frozenset(
    "area base br col embed hr img input link meta param source track wbr p li dt dd tr td th "
    "option path circle rect line polygon polyline ellipse use stop".split()
)
_SLOT = re.compile(r"capvarslot(\d{1,9})x")
_OUTSIDE_RUNNING_TEXT = re.compile(
    r"<!--.*?(?:-->|\Z)|<(pre|code|script|style|textarea)[\s>].*?(?:</\1\s*>|\Z)"
    r"""|<[a-z](?:=\s*"[^"]*"|=\s*'[^']*'|[^<>])*+>|(?P<slot>capvarslot\d{1,9}x)""",
    re.DOTALL | re.IGNORECASE,
)


def plain(text: str) -> str:
    return " ".join(LINE_ATTRIBUTE.sub("", text).split())


def media_of(name: str) -> str:
    return MEDIA_ENDINGS.get(name.rpartition(".")[2].lower(), "image")


def with_lines(text: str, line: int = 1) -> str:
    """HTML with the line in each tag that may be an image. Deep nesting would stall the parser."""
    parts, done, depth = [], 0, 0
    for match in _TAG.finditer(text):
        parts.append(text[done : match.end()])
        line += parts[-1].count("\n")
        done, is_end, tag = match.end(), match[1], match[2].lower()
        if tag not in _NEED_NO_END:
            depth = max(0, depth - 1) if is_end else depth + 1
        if depth > limits.HTML_NESTING:
            raise BadRecordError(
                f"at line {line}, tags are nested over {limits.HTML_NESTING:,} deep, which is the "
                "limit. Close them."
            )
        if not is_end and (_MAY_BE_AN_IMAGE.fullmatch(tag) or _ROLE.match(text, done)):
            parts.append(f" {LINE}={line} ")
    return "".join([*parts, text[done:]])


def start_tag(tag: str, line: int, attributes: Mapping[str, str | None]) -> str:
    given = (f' {name}="{escape(text)}"' for name, text in attributes.items() if text is not None)
    return f"<{tag} {LINE}={line} {''.join(given)}>"


class Image(NamedTuple):
    """An image in other markup than HTML."""

    source: str
    alt: str | None
    caption: str = ""
    content: str = ""  # tells apart images that have no address

    def tag(self, line: int, markup: str, more: Mapping[str, str | None] | None = None) -> str:
        texts = {"src": self.source, "alt": self.alt, CAPTION: self.caption, CONTENT: self.content}
        return start_tag("img", line, {**(more or {}), **texts, MARKUP: markup})


def unread_tag(line: int, written: str) -> str:
    """A tag for markup that looks like an image, and cannot be read as one."""
    return start_tag("img", line, {UNREAD: plain(written)[:80]})


def unread_lines(text: str, first: int, pattern: re.Pattern[str]) -> str:
    """Such a tag for each line that has the pattern."""
    lines = enumerate(text.split("\n"), first)
    return "".join(unread_tag(at, line) for at, line in lines if pattern.search(line))


class Slot(NamedTuple):
    written: str
    html: str | None = None  # what it shows in running text, where that is known
    address: str = ""  # the file that it stands for, where `written` does not say


class Slots:
    """A page's code, for each piece of which a plain word stands while the page is parsed."""

    def __init__(self, template_of: Callable[[str], str] = lambda name: "") -> None:
        self.template_of = template_of  # of an include or a shortcode that the site defines
        self._slots: dict[str, Slot] = {}
        self._folds, self._folded = list[int](), [0]  # after each line, so many were folded away

    def add(self, written: str, html: str | None = None, address: str = "") -> str:
        word = f"capvarslot{len(self._slots)}x"
        self._slots[word] = Slot(written, html, address)
        return word

    def hiding(self, pattern: str, text: str) -> str:
        """The text with a slot for each match."""
        return re.sub(pattern, lambda code: self.add(code[0]), text)

    def fold(self, line: int, lines: int) -> None:
        """Notes that a slot in this line stands for so many more."""
        self._folds.append(line)
        self._folded.append(self._folded[-1] + lines)

    def real_line(self, line: int) -> int:
        return line + self._folded[bisect_left(self._folds, line)]

    def expanded(self, html: str) -> str:
        """With what the code in running text shows. In tags and in listings it shows no image."""

        def shown(match: re.Match[str]) -> str:
            slot = self._slots.get(match["slot"])
            return match[0] if slot is None or slot.html is None else slot.html

        return _OUTSIDE_RUNNING_TEXT.sub(shown, html) if self._slots else html

    def restored(self, text: str) -> str:
        return _SLOT.sub(lambda word: self._slots.get(word[0], Slot(word[0])).written, text)

    def text(self, written: str) -> str:
        return plain(self.restored(written))

    def computes(self, text: str) -> bool:
        return any(word[0] in self._slots for word in _SLOT.finditer(text))

    def writes(self, text: str) -> bool:
        """Whether its code can write something. An `if` or a comment cannot."""
        found = (self._slots.get(word[0]) for word in _SLOT.finditer(text))
        return any(slot and slot.html != "" for slot in found)

    def address(self, text: str) -> str | None:
        """The file that an address names, unless only running its code would tell."""
        if not self.computes(text):
            return text
        if slot := self._slots.get(text):
            files = IMAGE_FILE.finditer(slot.written)
            whole = (f[0] for f in files if slot.written[f.start() - 1] != "}" or f[0][0] == "/")
            return slot.address or next(whole, None)
        # What comes first is the site's own address, as in {{ site.baseurl }}/a.png.
        rest = re.sub(rf"^(?:{_SLOT.pattern})+", "", text)
        return None if self.computes(rest) or "/" not in rest else f"/{rest.lstrip('/')}"
