"""The images of an HTML page, named as for a screen reader by the W3C's accname and HTML-AAM."""

import mimetypes
import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode

from capvar_cli.alttext import tags
from capvar_cli.alttext.tags import IMAGE_TAG, LINE, MARKUP, UNREAD, Slots, media_of, plain
from capvar_cli.alttext.uses import COMPUTED_ADDRESS, AltStatus, Use, nearest_paragraph

_IMAGE_ROLES = ("img", "image", "graphics-symbol", "graphics-document")
# How Vue, Alpine, Angular and Thymeleaf bind an attribute to an expression.
_BINDINGS = (":{}", "v-bind:{}", "x-bind:{}", "[{}]", "[attr.{}]", "th:{}", "ng-attr-{}")
# With one of these an element keeps its role, though `role="none"` would take it away.
_KEEP_THE_ROLE = ("tabindex", "aria-label", "aria-labelledby", "aria-describedby", "aria-details")
_NOT_DISPLAYED = re.compile(r"(?<![\w-])display\s*:\s*none", re.IGNORECASE)
_VISIBILITY = re.compile(r"(?<![\w-])visibility\s*:\s*(visible|hidden|collapse)", re.IGNORECASE)
_BLOCK = re.compile(r"<(?=/?(?:br|p|div|li|dd|dt|td|h[1-6])[\s/>])", re.IGNORECASE)
_CANDIDATES = f"p, h1, h2, h3, h4, h5, h6, img, input, video, audio, object, area, [role], [{LINE}]"
_NOT_TEXT = "script, style, sup.reference, .magnify, .mw-editsection, .headerlink"
# What holds an image with its caption, and the caption in it: HTML, WordPress and MediaWiki.
_HOLDERS = set("figure wp-caption gallery-item thumbinner tsingle gallerybox infobox-image".split())
_CAPTIONS = {"figcaption", "caption", "wp-caption-text", "gallery-caption"}
_CAPTIONS |= {"thumbcaption", "gallerytext", "infobox-caption"}
_NOT_CONTEXT = _CAPTIONS | _HOLDERS | {"nav", "footer"}
_LAZY = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-url")


def _value(node: LexborNode, name: str) -> str:
    return plain(node.attributes.get(name) or "")


def _bound(node: LexborNode, *names: str) -> str:
    """The expression that a framework fills one of the attributes with."""
    bindings = (form.format(name) for name in names for form in _BINDINGS)
    return next(filter(None, map(node.attributes.get, bindings)), "")


def _role(node: LexborNode) -> str:
    return _value(node, "role").lower().partition(" ")[0]


def _is_any(node: LexborNode, names: set[str]) -> bool:
    """Whether its tag or one of its classes is among the names."""
    return node.tag in names or not names.isdisjoint(_value(node, "class").split())


def _upwards(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


def _is_hidden(chain: list[LexborNode]) -> bool:
    """Whether an element with these ancestors is. Only `visibility` can be taken back inside."""
    visibility = None
    for given, tag in ((node.attributes, node.tag) for node in chain):
        style = given.get("style") or ""
        is_unspoken = (given.get("aria-hidden") or "").strip().lower() == "true"
        is_put_away = "hidden" in given and tag != "svg"  # the attribute is HTML's alone
        if is_put_away or "inert" in given or is_unspoken or _NOT_DISPLAYED.search(style):
            return True
        visibility = visibility or _VISIBILITY.search(style)
    return visibility is not None and visibility[1].lower() != "visible"


def _takes_alt(node: LexborNode) -> bool:
    return node.tag in ("input", "area") or bool(IMAGE_TAG.fullmatch(node.tag or ""))


def _address(node: LexborNode) -> str:
    """The image's address. A lazy page keeps a stand-in in `src`, and the real one elsewhere."""
    around = node.parent if node.parent and node.parent.tag == "picture" else node
    found = [_value(node, "data")] if node.tag == "object" else []
    for element in (node, *(child for child in around.iter() if child.tag == "source")):
        found += [_value(element, name) for name in (*_LAZY, "src")]
        sets = (_value(element, name) for name in ("data-srcset", "srcset"))
        found += [options.partition(" ")[0].rstrip(",") for options in sets]
    found += re.findall(r"url\(\s*[\"']?([^\"'()]+)", _value(node, "style"))
    return min(filter(None, found), key=lambda address: address.startswith("data:"), default="")


def _embedded(node: LexborNode) -> str | None:
    """What the node holds, if it is an `object` with an image, audio or video."""
    if node.tag != "object":
        return None
    address = _value(node, "data").partition("#")[0].partition("?")[0]
    kind = _value(node, "type").lower() or mimetypes.guess_type(f"file:{address}")[0] or ""
    kind = address[5:] if address.startswith("data:") else kind
    if kind.startswith(("image/", "audio/", "video/")):
        return kind[:5]
    media = media_of(address)
    return media if media != "image" or tags.IMAGE_FILE.search(address) else None


class _Document:
    def __init__(self, html: str, slots: Slots) -> None:
        # The parser would keep a template's content out of the tree.
        html = tags.TEMPLATE.sub(r"<\1x-template", _BLOCK.sub(" <", slots.expanded(html)))
        self.tree = tree = LexborHTMLParser(html)
        for node in reversed(tree.css(_NOT_TEXT)):
            node.decompose()
        self._slots, self._contents, self._captions = slots, dict[int, str](), dict[int, str]()
        self._ids = {_value(node, "id"): node for node in reversed(tree.css("[id]"))}
        self._labels = {_value(node, "for"): node for node in reversed(tree.css("label[for]"))}
        self._maps = {_value(node, "usemap").lstrip("#"): node for node in tree.css("img[usemap]")}

    def _content(self, root: LexborNode) -> str:
        """The text of a label or a link. A hidden label is read whole."""
        if root.mem_id not in self._contents:
            parts, waiting, reads_all = [], [root], _is_hidden(list(_upwards(root)))
            while waiting:
                if (node := waiting.pop()).is_text_node:
                    parts.append(node.text_content or "")
                elif node.is_element_node and (reads_all or not _is_hidden([node])):
                    alt = _value(node, "alt") if _takes_alt(node) else ""
                    title = "" if node.first_child else _value(node, "title")
                    if own := _value(node, "aria-label") or alt or title:
                        parts.append(f" {own} ")
                    else:
                        waiting += reversed(list(node.iter(include_text=True)))
            self._contents[root.mem_id] = plain("".join(parts)) or _value(root, "title")
        return self._contents[root.mem_id]

    def _aria_name(self, node: LexborNode) -> str:
        ids = _value(node, "aria-labelledby").split()
        labels = (self._content(self._ids[name]) for name in ids if name in self._ids)
        return plain(" ".join(labels)) or _value(node, "aria-label")

    def _native_name(self, node: LexborNode) -> str:
        if node.tag == "input" and not _value(node, "alt"):
            around = (ancestor for ancestor in _upwards(node) if ancestor.tag == "label")
            label = self._labels.get(_value(node, "id")) or next(around, None)
            return self._content(label) if label else ""
        titles = (child.text() for child in node.iter() if child.tag == "title")
        return _value(node, "alt") if _takes_alt(node) else plain(next(titles, ""))

    def _name(self, node: LexborNode) -> tuple[str, AltStatus]:
        """The first of `aria-labelledby`, `aria-label`, `alt` or SVG's `title`, and `title`."""
        given, is_control, slots = node.attributes, node.tag in ("input", "area"), self._slots
        keeps_role = is_control or any(name in given for name in _KEEP_THE_ROLE)
        if _role(node) in ("presentation", "none") and not keeps_role:
            return "", "empty"
        if not (name := self._aria_name(node) or self._native_name(node)):
            is_bound = "v-bind" in given or _bound(node, "alt", "aria-label", "aria-labelledby")
            has_spread = "alt" not in given and slots.writes(" ".join(given))
            if is_bound or has_spread or slots.computes(_value(node, "aria-labelledby")):
                return "", "computed"
            # Even a blank `alt` takes the place of `title`. Other markup always writes an `alt`.
            has_alt = _takes_alt(node) and (given.get("alt") if is_control else "alt" in given)
            if has_alt and not given["alt"]:
                return "", "empty"
            name = "" if has_alt or MARKUP in given else _value(node, "title")
        if slots.computes(name):
            return "", "computed"
        return name, "present" if name else "missing"

    def _picture(self, node: LexborNode, chain: list[LexborNode]) -> LexborNode | None:
        """The element that shows the image, which for an `area` is its map's."""
        if node.tag == "area":
            keys = (_value(n, key) for n in chain if n.tag == "map" for key in ("name", "id"))
            found = (self._maps[key] for key in keys if key in self._maps)
            return next(found, None) if "href" in node.attributes else None
        if node.tag in ("img", "video", "audio") or _role(node) in _IMAGE_ROLES or _embedded(node):
            return node
        if node.tag == "input":
            return node if _value(node, "type").lower() == "image" else None
        is_component = _takes_alt(node) and (_value(node, "src") or _bound(node, "src"))
        is_wrapper = any(child.tag in ("img", "picture") for child in node.iter())
        return node if is_component and not is_wrapper else None

    def _caption(self, chain: list[LexborNode]) -> str:
        for node in chain[1:]:
            if _is_any(node, _CAPTIONS):  # an icon within a caption
                break
            if _is_any(node, _HOLDERS) and node.mem_id not in self._captions:
                found = (child.text() for child in node.iter() if _is_any(child, _CAPTIONS))
                self._captions[node.mem_id] = self._slots.text(next(found, ""))
            if caption := self._captions.get(node.mem_id):
                return caption
        return self._slots.text(_value(chain[0], tags.CAPTION))

    def _flag_link(self, use: Use, link: LexborNode) -> None:
        if use.alt_status == "missing" or (use.alt_status == "empty" and not use.caption):
            is_bound = any(_bound(node, "alt", "aria-label") for node in link.traverse())
            if not (self._aria_name(link) or self._content(link) or is_bound):
                use.flags.append("nameless-link")
        target = unquote(_value(link, "href")).rpartition("/")[2]
        if "download" in link.attributes and use.description and use.description == target:
            use.flags.append("names-its-download")

    def use(self, node: LexborNode, chain: list[LexborNode]) -> Use | None:
        if (picture := self._picture(node, chain)) is None:
            return None
        slots, number = self._slots, (node.attributes.get(LINE) or "").rstrip("/")
        line = slots.real_line(int(number)) if number.isdecimal() and len(number) < 10 else 1
        use = Use("", _value(node, MARKUP) or node.tag or "", line)
        # A script decides what becomes of a template, unless it is a shadow tree.
        is_inert = any(n.tag == "x-template" and not _value(n, "shadowrootmode") for n in chain)
        if UNREAD in node.attributes or is_inert:
            content = slots.text(_value(node, UNREAD) or f"<{node.tag}> in a <template>")
            return Use("", use.markup, line, "unread", content=content)
        if not (written := _address(picture)) and (code := _bound(picture, "src")):
            written = slots.add(f"{{{code}}}")
        if not written:
            use.content = slots.text(_value(picture, tags.CONTENT) or picture.html or "")
        use.image = slots.address(written) or ""
        if written and not use.image:
            use.image, use.flags = slots.text(written), [COMPUTED_ADDRESS]
        is_tiny = {_value(node, "width"), _value(node, "height")} <= {"0", "1"}
        is_tracker = is_tiny and not any(_value(node, name) for name in _LAZY)
        is_a_part = any(_role(outer) in ("img", "image") or _embedded(outer) for outer in chain[1:])
        if is_tracker or is_a_part or _is_hidden([node, *_upwards(picture)]):
            use.alt_status = "hidden"
        else:
            use.description, use.alt_status = self._name(node)
        use.caption = self._caption(chain)
        use.media = use.markup if node.tag in ("video", "audio") else _embedded(node) or "image"
        language = next(filter(None, (_value(ancestor, "lang") for ancestor in chain)), "")
        use.lang = None if slots.computes(language) else language
        if link := next((outer for outer in chain[1:] if outer.tag in ("a", "button")), None):
            self._flag_link(use, link)
        return use


def html_uses(html: str, slots: Slots) -> tuple[list[Use], str]:
    """The uses, each with its address as written, and the page's `base`."""
    document, found = _Document(html, slots), list[tuple[int, Use, bool]]()
    paragraphs, ends, headings = list[LexborNode](), list[int](), list[int]()
    for position, node in enumerate(document.tree.css(f":is({_CANDIDATES})")):  # each once
        chain = list(_upwards(node))
        if use := document.use(node, chain):
            found.append((position, use, any(ancestor.tag == "noscript" for ancestor in chain)))
            if ends and any(ancestor.mem_id == paragraphs[-1].mem_id for ancestor in chain):
                ends[-1] = position + 1
        elif node.tag == "p" and not any(_is_any(ancestor, _NOT_CONTEXT) for ancestor in chain):
            paragraphs.append(node)
            ends.append(position + 1)
        elif re.fullmatch(r"h\d", node.tag or ""):
            headings.append(position)
    lazy = {use.image for _, use, is_fallback in found if not is_fallback}
    text_of = cache(lambda index: slots.text(paragraphs[index].text()))
    for position, use, _ in found:
        use.context = nearest_paragraph(position, ends, headings, text_of)
    base = next((_value(node, "href") for node in document.tree.css("base[href]")), "")
    uses = [use for _, use, is_fallback in found if not (is_fallback and use.image in lazy)]
    return uses, "" if slots.computes(base) else base
