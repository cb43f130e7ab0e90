"""The images of a MediaWiki XML dump, in file links, galleries and templates. It is streamed."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple
from xml.parsers import expat

from capvar_cli import limits
from capvar_cli.alttext import wikitext
from capvar_cli.alttext.tags import MEDIA_ENDINGS
from capvar_cli.alttext.uses import Page, Use, nearest_paragraph
from capvar_cli.alttext.wikitext import CUT_LINE, Part, Wiki, descendants, parse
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
    return [node.start for node in descendants(part.nodes) if wiki.is_file(node.target)]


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
    last = sorted(texts) if files and min(texts, default=0) > files[-1] else []
    for number, (at, end) in enumerate(zip(files, [*files[1:], len(values)], strict=False)):
        fitting = last[number : number + 1] or last[:1] or texts.intersection(range(at, end))
        caption = values[min(fitting)] if fitting else named.get("caption")
        yield Slot(values[at], caption, named.get(f"alt{number + 1}") or named.get("alt"))


def _slots(parts: Sequence[Part], wiki: Wiki) -> Iterator[Slot]:
    name = parts[0].raw.lower()
    if name.startswith("cit"):
        return
    named, values = {}, []
    for key, value in map(Part.named, parts[1:]):
        if not key or key.isdigit():
            values.append(value)
        elif key not in ("legend", "link"):  # these name a file without showing it
            named[key] = value
    yield from _by_name(named, wiki)
    if re.fullmatch(".*(?:image|gallery|panorama|bild).*", name):
        yield from _by_position(values, named)


def _outline(page: Part, wiki: Wiki) -> tuple[list[int], list[int], list[int]]:
    """Where paragraphs start, where they end, and where headings are."""

    def filler(node: wikitext.Node) -> str:
        is_seen = node.is_link and not wiki.is_unseen(node.target)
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


def _link(parts: Sequence[Part], markup: str, wiki: Wiki, slot: Slot | None = None) -> Use:
    caption = alt = None
    is_shown = markup == "gallery"
    for part in parts[1:]:
        name, value = part.named()
        if name in wikitext.ALT_NAMES:
            alt = value
        elif wiki.is_option(part.raw, name):
            is_shown |= (name or part.raw) in wiki.frames
        elif part.raw:
            caption = part
    if slot:
        alt = alt or slot.alt
        if slot.caption and not (caption and is_shown):
            caption, alt, is_shown = slot.caption, alt or caption, True
    use = wiki.use(parts[0].raw, markup, caption, alt)
    if use.caption and not is_shown:
        use.flags.append("hidden-caption")
        use.alt_status = use.alt_status if alt else "from-caption"
    return use


def _in_tree(page: Part, wiki: Wiki) -> Iterator[tuple[int, Use]]:
    slot_of: dict[int, Slot] = {}
    for node in descendants(page.nodes):
        if wiki.is_file(node.target):
            yield node.start, _link(node.parts(), "link", wiki, slot_of.get(node.start))
        elif node.pipes and not node.is_link and _ENDING.search(page.source, node.start, node.end):
            for slot in _slots(node.parts(), wiki):
                if name := _file_in(slot.value):
                    yield slot.value.start, wiki.use(name, "template", slot.caption, slot.alt)
                else:
                    slot_of |= dict.fromkeys(_file_links(slot.value, wiki), slot)


def _in_island(tag: str, content: str, wiki: Wiki) -> Iterator[Use]:
    """Lines are counted from the tag's own."""
    if tag == "ref" and "[[" in content:
        yield from _uses(content, wiki, with_context=False)
    if tag not in ("gallery", "imagemap"):
        return
    lines = 0
    for line in wikitext.without_islands(content)[0].split("\n"):
        entry = parse(f"[[{line.strip().removeprefix('[[')} ]]")
        parts = entry.nodes[0].parts() if entry.nodes else []
        if parts and (_file_in(parts[0]) or wiki.is_file(parts[0].raw)):
            inner = [use for part in parts for _, use in _in_tree(part, wiki)]
            for use in (_link(parts, tag, wiki), *inner):
                use.line = lines
                yield use
        lines += 1 + line.count(CUT_LINE)


def _uses(text: str, wiki: Wiki, with_context: bool = True) -> list[Use]:
    """In the page's order, with lines counted from 0."""
    source, islands = wikitext.without_islands(text)
    page = parse(source)
    found = list(_in_tree(page, wiki))
    found += [(at, use) for tag, content, at in islands for use in _in_island(tag, content, wiki)]
    if not found:
        return []
    found.sort(key=lambda pair: pair[0])
    line_ends = [match.start() for match in re.finditer(f"[\n{CUT_LINE}]", source)]
    starts, ends, headings = _outline(page, wiki) if with_context else ([], [], [])
    node_starts = [node.start for node in page.nodes]

    @cache
    def paragraph(index: int) -> str:
        first, last = (bisect_left(node_starts, at) for at in (starts[index], ends[index]))
        return wiki.text(Part(source, starts[index], ends[index], page.nodes[first:last]))

    for position, use in found:
        use.line += bisect_left(line_ends, position)
        use.context = nearest_paragraph(position, ends, headings, paragraph)
    return [use for _, use in found if use.image]


class Dump:
    def __init__(self, name: str) -> None:
        self._name, self._language, self._key = name, "", ""
        self._namespaces, self._fields = dict[str, str](), dict[str, str]()
        self._pages: list[Page] = []
        self._wiki: Wiki | None = None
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
            self._fields[tag] = "yes"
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
            is_redirect = self._fields.pop("redirect", None)
            if self._fields.pop("ns", "other" if is_other else "0").strip() != "0":
                log.count("pages that are no articles")
            elif is_redirect or re.match(r"\s*#redirect", text, re.IGNORECASE):
                log.count("redirects")
            else:
                self._add_page(title, text)

    def _add_page(self, title: str, text: str) -> None:
        if not self._wiki:
            self._language = self._language or self._fields.get("dbname", "").partition("wik")[0]
            base = self._fields.get("base", "").strip()
            self._wiki = Wiki(self._language.lower(), self._namespaces, base)
        self._pages.append(page := Page(title, self._name, []))
        try:
            page.uses = _uses(text, self._wiki)
        except BadRecordError as error:
            page.file, page.fault = f"{self._name}, line {self._text_line}", str(error)
        for use in page.uses:
            use.line, use.lang = use.line + self._text_line, self._language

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
                yield from self._pages
                self._pages.clear()
            if (fed := fed + len(chunk)) - self._parser.CurrentByteIndex > _LONGEST_TAG:
                raise self._fault("a tag does not end. This is no real dump.")
