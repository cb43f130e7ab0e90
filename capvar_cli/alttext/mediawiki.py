"""The images of a MediaWiki XML dump, in file links, galleries and templates. It is streamed."""

import html
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple
from xml.parsers import expat

from capvar_cli import limits
from capvar_cli.alttext import wikitext
from capvar_cli.alttext.tags import MEDIA_ENDINGS, media_of
from capvar_cli.alttext.uses import Page, Use, nearest_paragraph
from capvar_cli.alttext.wikitext import CUT_LINE, Part, Wiki, descendants, parse, parts_of
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log

_ENDINGS = "|".join(("jpe?g|png|svg|gif|tiff?|webp|xcf|bmp", *MEDIA_ENDINGS))
_FILE_NAME = re.compile(rf"[^\[\]{{}}<>|/\n]{{1,240}}\.(?:{_ENDINGS})", re.IGNORECASE)
# Each template names its parameters as it likes. These words are the usual ones.
_CAPTION = re.compile(
    r"caption|capt|légende|bildunterschrift|bildtext|(?<=bild)beschreibung|didascalia|legenda|"
    r"pie(?:de)?|подпись|описание(?=изображения)|(?<=картинка)описание|(?<=画像)説明|キャプション"
)
_ALT = re.compile(r"alt(?:text|ernative|ernativtext)?|альт|代替文")
_IMAGE = re.compile(
    r"imagen?|img|photo|foto|picture|file(?:name)?|bild(?:name)?|datei|immagine|изображени[ея]|"
    r"картинка|画像|圖片|图像"
)
_LAYOUT = re.compile(r"\d*x?\d+ ?(?:px|%)?|left|right|cent(?:er|re)|none|", re.IGNORECASE)
_ONLY_LINKED = ("legend", "link")  # these name a file without showing it
_LISTS_IMAGES = re.compile(r".*(?:image|gallery|panorama|bild).*")
_LINE_END = re.compile(f"[\n{CUT_LINE}]")
_ENDING = re.compile(r"\.(?:jpe?g|png|svg|gif|tif|web|xcf|bmp|og|opus|mp|mid|flac|wav)", re.I)
_UNSEEN = "\x02"
_KEPT = ("title", "ns", "text", "base", "dbname", "namespace")
# Expat reads an unfinished tag again with every chunk.
_LONGEST_TAG = 1 << 20


Topic = tuple[str, str]


class Slot(NamedTuple):
    """`value` is a file's name, or holds a link to a file."""

    value: Part
    caption: Part | None
    alt: Part | None


def _file_in(part: Part) -> str | None:
    name = part.raw.partition("{{!}}")[0].strip()
    return name if _FILE_NAME.fullmatch(name) else None


def _role(key: str) -> tuple[str, Topic]:
    """`map_caption2` is the caption of the topic (`map`, 2), whose image is `image_map2`."""
    letters, number = re.sub(r"[\W\d_]", "", key.lower()), re.sub(r"\D", "", key)
    for role, words in (("caption", _CAPTION), ("alt", _ALT)):
        if words.search(letters):
            return role, (_IMAGE.sub("", words.sub("", letters)), number)
    return "image", (_IMAGE.sub("", letters), number)


def _file_links(part: Part, wiki: Wiki) -> list[int]:
    """Where the links to files start."""
    starts = (node.start for node in descendants(part.nodes) if node.is_link)
    return [start for start in starts if wiki.is_file(part.source[start + 2 : start + 40])]


def _by_name(named: dict[str, Part], wiki: Wiki) -> Iterator[Slot]:
    images: list[tuple[Topic, Part]] = []
    texts: dict[tuple[str, Topic], Part] = {}
    for key, value in named.items():
        role, topic = _role(key)
        if role != "image" and not (key.startswith("alt") and topic[0] and _file_in(value)):
            if value.raw:
                texts[role, topic] = value
        elif _file_in(value) or _file_links(value, wiki):
            images.append((topic, value))
    topics = {topic for topic, _ in images}
    for (name, number), value in images:
        # A plain `caption` is for a `logo` or a `cover`, where there is no plain `image`.
        is_main = len(images) == 1 and ("", number) not in topics and bool(_file_in(value))
        plain = ("" if is_main else name, number)
        caption = texts.get(("caption", (name, number))) or texts.get(("caption", plain))
        alt = texts.get(("alt", (name, number))) or texts.get(("alt", plain))
        yield Slot(value, caption or (named.get("footer") if number else None), alt)


def _by_position(values: Sequence[Part], named: dict[str, Part]) -> Iterator[Slot]:
    """Captions follow each file, or else all come at the end."""
    files = [at for at, value in enumerate(values) if _file_in(value)]
    texts = {at for at, v in enumerate(values) if not (_file_in(v) or _LAYOUT.fullmatch(v.raw))}
    last = sorted(texts) if files and min(texts, default=0) > files[-1] else None
    for number, (at, end) in enumerate(zip(files, [*files[1:], len(values)], strict=False)):
        fitting = last[number : number + 1] or last[:1] if last else texts & set(range(at, end))
        caption = values[min(fitting)] if fitting else named.get("caption")
        yield Slot(values[at], caption, named.get(f"alt{number + 1}") or named.get("alt"))


def _slots(parts: Sequence[Part], wiki: Wiki) -> Iterator[Slot]:
    name = parts[0].raw.lower()
    if name.startswith("cit"):
        return
    pairs = [part.named() for part in parts[1:]]
    named = {key: value for key, value in pairs if key and not key.isdigit()}
    values = [value for key, value in pairs if key not in named]
    named = {key: value for key, value in named.items() if key not in _ONLY_LINKED}
    yield from _by_name(named, wiki)
    if _LISTS_IMAGES.fullmatch(name):
        yield from _by_position(values, named)


def _outline(page: Part, wiki: Wiki) -> tuple[list[int], list[int], list[int]]:
    """Where paragraphs start, where they end, and where headings are."""

    def filler(node: wikitext.Node) -> str:
        is_seen = node.is_link and not wiki.is_unseen(page.source[node.start + 2 : node.start + 40])
        return ("x" if is_seen else _UNSEEN) * (node.end - node.start)

    starts, ends, headings = list[int](), list[int](), list[int]()
    position = tables = 0
    for line in page.replaced(filler).split("\n"):
        seen = line.strip(f"{_UNSEEN}{CUT_LINE} \t")
        if seen.lstrip(":").startswith("{|"):
            tables += 1
        if seen.startswith("="):
            headings.append(position)
            tables = 0
        elif seen and not tables and seen[0] not in "*#:;|!":
            if not ends or ends[-1] + 1 < position:
                starts.append(position)
                ends.append(0)
            ends[-1] = position + len(line)
        elif tables and seen.startswith("|}"):
            tables -= 1
        position += len(line) + 1
    return starts, ends, headings


class _PageReader:
    def __init__(self, wiki: Wiki) -> None:
        self._wiki = wiki

    def _use(self, target: str, markup: str, caption: Part | None, alt: Part | None) -> Use:
        name = self._wiki.file_name(html.unescape(target))
        use = Use(name, markup, 0, url=self._wiki.address(name), media=media_of(name))
        use.caption = self._wiki.text(caption, use.flags) if caption else ""
        if alt:
            use.description = self._wiki.text(alt, use.flags)
            use.alt_status = "present" if use.description else "empty"
        return use

    def _link(self, parts: Sequence[Part], markup: str, slot: Slot | None = None) -> Use:
        caption = alt = None
        is_shown = markup == "gallery"
        for part in parts[1:]:
            name, value = part.named()
            if name in wikitext.ALT_NAMES:
                alt = value
            elif self._wiki.is_option(part.raw, name):
                is_shown |= (name or part.raw) in self._wiki.frames
            elif part.raw:
                caption = part
        if slot and slot.caption and not (caption and is_shown):
            caption, alt, is_shown = slot.caption, alt or slot.alt or caption, True
        use = self._use(parts[0].raw, markup, caption, alt or (slot.alt if slot else None))
        if use.caption and not is_shown:
            use.flags.append("hidden-caption")
            use.alt_status = "from-caption" if use.alt_status == "missing" else use.alt_status
        return use

    def _in_tree(self, page: Part) -> Iterator[tuple[int, Use]]:
        source, slot_of = page.source, dict[int, Slot]()
        for node in descendants(page.nodes):
            if node.is_link:
                if self._wiki.is_file(source[node.start + 2 : min(node.start + 40, node.end)]):
                    parts = parts_of(node, source)
                    yield node.start, self._link(parts, "link", slot_of.get(node.start))
            elif node.pipes and _ENDING.search(source, node.start, node.end):
                for slot in _slots(parts_of(node, source), self._wiki):
                    if name := _file_in(slot.value):
                        yield slot.value.start, self._use(name, "template", slot.caption, slot.alt)
                    else:
                        slot_of |= dict.fromkeys(_file_links(slot.value, self._wiki), slot)

    def _in_island(self, island: wikitext.Island) -> Iterator[Use]:
        """Lines are counted from the tag's own."""
        if island.tag == "ref" and "[[" in island.content:
            yield from self.uses(island.content, with_context=False)
        if island.tag not in ("gallery", "imagemap"):
            return
        lines = 0
        for line in wikitext.without_islands(island.content)[0].split("\n"):
            entry = parse(f"[[{line.strip().removeprefix('[[')} ]]")
            parts = parts_of(entry.nodes[0], entry.source) if entry.nodes else []
            if parts and (_file_in(parts[0]) or self._wiki.is_file(parts[0].raw)):
                inner = [use for part in parts for _, use in self._in_tree(part)]
                for use in (self._link(parts, island.tag), *inner):
                    use.line = lines
                    yield use
            lines += 1 + line.count(CUT_LINE)

    def uses(self, text: str, with_context: bool = True) -> list[Use]:
        """In the page's order, with lines counted from 0."""
        source, islands = wikitext.without_islands(text)
        page = parse(source)
        found = list(self._in_tree(page))
        found += [(island.position, use) for island in islands for use in self._in_island(island)]
        if not found:
            return []
        found.sort(key=lambda pair: pair[0])
        line_ends = [match.start() for match in _LINE_END.finditer(source)]
        starts, ends, headings = _outline(page, self._wiki) if with_context else ([], [], [])
        node_starts = [node.start for node in page.nodes]

        @cache
        def paragraph(index: int) -> str:
            first, last = (bisect_left(node_starts, at) for at in (starts[index], ends[index]))
            part = Part(source, starts[index], ends[index], page.nodes[first:last])
            return self._wiki.text(part)

        for position, use in found:
            use.line += bisect_left(line_ends, position)
            use.context = nearest_paragraph(position, ends, headings, paragraph)
        return [use for _, use in found if use.image]


class Dump:
    def __init__(self, name: str) -> None:
        self._name, self._language, self._key = name, "", ""
        self._namespaces, self._fields = dict[str, str](), dict[str, str]()
        self._pages: deque[Page] = deque()
        self._pieces: list[str] | None = None
        self._depth = self._size = self._text_line = 0
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        parser.StartDoctypeDeclHandler = self._refuse_doctype

    def _fault(self, cause: str) -> CapvarError:
        return CapvarError(f"{self._name}, line {self._parser.CurrentLineNumber}: {cause}")

    def _refuse_doctype(self, *_: object) -> None:
        raise self._fault("a DOCTYPE can declare entities, and no dump has one. Remove it.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise self._fault(f"tags are nested over {limits.NESTING} deep. This is no real dump.")
        if tag in _KEPT:
            self._pieces, self._size, self._key = [], 0, attributes.get("key", "")
        if tag == "text":
            self._text_line = self._parser.CurrentLineNumber
        elif tag == "redirect":
            self._fields[tag] = ""
        elif tag == "mediawiki":
            self._language = attributes.get("xml:lang", "")

    def _characters(self, text: str) -> None:
        if self._pieces is not None:
            self._pieces.append(text)
            self._size += len(text)
            if self._size > limits.LINE_BYTES:
                raise self._fault(f"a page is over the limit of {limits.LINE_BYTES >> 20} MB.")

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if tag in _KEPT and self._pieces is not None:
            # Of several revisions, the last one stays.
            self._fields[tag], self._pieces = "".join(self._pieces), None
            if tag == "namespace":
                self._namespaces[self._key] = self._fields[tag]
        elif tag == "page":
            title, text = self._fields.pop("title", ""), self._fields.pop("text", "")
            prefix, colon, _ = title.partition(":")  # old dumps have no `ns`
            is_other = colon and prefix in self._namespaces.values()
            is_redirect = self._fields.pop("redirect", None) is not None
            if self._fields.pop("ns", "other" if is_other else "0").strip() != "0":
                log.count("pages that are no articles")
            elif is_redirect or re.match(r"\s*#redirect", text, re.IGNORECASE):
                log.count("redirects")
            else:
                self._pages.append(self._page(title, text))

    @cached_property
    def _reader(self) -> _PageReader:
        self._language = self._language or self._fields.get("dbname", "").partition("wik")[0]
        base = self._fields.get("base", "").strip()
        return _PageReader(Wiki(self._language.lower(), self._namespaces, base))

    def _page(self, title: str, text: str) -> Page:
        try:
            uses = self._reader.uses(text)
        except BadRecordError as error:
            return Page(title, f"{self._name}, line {self._text_line}", [], str(error))
        for use in uses:
            use.line, use.lang = use.line + self._text_line, self._language
        return Page(title, self._name, uses)

    def pages(self, chunks: Iterable[str]) -> Iterator[Page]:
        fed = 0
        for chunk in chain(map(str.encode, filter(None, chunks)), [b""]):
            try:
                self._parser.Parse(chunk, not chunk)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code) if chunk else "the dump is cut off"
                remedy = "The records so far are complete. Download the dump again."
                raise self._fault(f"{cause}. {remedy}") from None
            finally:  # also the articles before a fault
                while self._pages:
                    yield self._pages.popleft()
            if (fed := fed + len(chunk)) - self._parser.CurrentByteIndex > _LONGEST_TAG:
                raise self._fault("a tag does not end. This is no real dump.")
