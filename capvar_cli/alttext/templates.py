"""The code in a page: JSX, which tree-sitter reads, and the tags of template languages."""

import re
from collections.abc import Iterator
from html import escape, unescape

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from capvar_cli.alttext import shortcodes, tags
from capvar_cli.alttext.shortcodes import Call, is_image_name
from capvar_cli.alttext.tags import Image, Slots, start_tag, unread_tag

_ELEMENTS = ("jsx_element", "jsx_self_closing_element")
_IMPORT = re.compile(
    r"^[ \t]*(?:import\s+(\w+)\s+from\s*|const\s+(\w+)\s*=\s*require\()[\"']([^\"'\n]+)[\"']",
    re.MULTILINE,
)
_IMAGE_START = re.compile(rb"<(?:img|Img|Image)\s")
_LONGEST_TAG, _DEEPEST_BRACES = 20_000, 12
_NO_FENCE = r"(?!\n[ \t]*```)"
_CODE_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`"""
_BRACES = "(?!)"
for _ in range(_DEEPEST_BRACES):  # `re` has no recursion
    _BRACES = rf"\{{(?:{_CODE_STRING}|{_BRACES}|{_NO_FENCE}[^{{}}])*+\}}"
_REST_OF_A_TAG = re.compile(rf"""(?:"[^"]*"|'[^']*'|{_BRACES}|{_NO_FENCE}[^<>`{{}}])*+>""")
_HAS_EXPRESSION = re.compile(r"=\{(?![{%])|\s\{\.\.\.")
_AS_HTML = {"Link": "a", "NavLink": "a", "Button": "button", "Figure": "figure"}
_OF_A_NAME = ("aria-label", "aria-labelledby", "aria-hidden", "role", "hidden")
_VOID = ("img", "input", "area", "br", "hr", "source")
_PARSER = Parser(Language(tree_sitter_typescript.language_tsx()))


def _text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def _html_name(name: str) -> str:
    """A component is neutral. So is a tag whose content HTML's parser would not read."""
    is_html = name[:1].islower() and "." not in name and name not in ("style", "script", "template")
    return name if is_html else _AS_HTML.get(name, "x-component")


def _outermost(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        if (node := waiting.pop()).type in _ELEMENTS:
            yield node
        else:
            waiting += reversed(node.named_children)


class _Writer:
    """Writes JSX as HTML. With `fills_strings`, as in Svelte, a string can hold code."""

    def __init__(self, source: str, slots: Slots, fills_strings: bool) -> None:
        self._slots, self._fills_strings = slots, fills_strings
        self._imports = {one or other: file for one, other, file in _IMPORT.findall(source)}
        self._fixed_line: int | None = None

    def _value(self, node: Node) -> str | None:
        """None where React leaves the attribute out."""
        if node.type == "string":
            text = unescape(_text(node)[1:-1])
            return self._slots.add(text) if self._fills_strings and "{" in text else text
        inner = next((child for child in node.named_children if child.type != "comment"), None)
        code = _text(inner)
        if inner is None or code in ("undefined", "null", "false"):
            return None
        if inner.type in ("string", "template_string") and "${" not in code:
            return re.sub(r"\\(.)", lambda sign: " " if sign[1] in "nt" else sign[1], code[1:-1])
        if inner.type in ("number", "true"):
            return code
        return self._slots.add(_text(node), address=self._imports.get(code.partition(".")[0], ""))

    def _attributes(self, tag: Node) -> dict[str, str]:
        found: dict[str, str | None] = {}
        for attribute in tag.children_by_field_name("attribute"):
            if attribute.type == "jsx_expression":  # {...props} may hold anything
                found[self._slots.add(_text(attribute))] = ""
                continue
            name, *values = attribute.named_children
            key = {"className": "class"}.get(_text(name), _text(name))
            if not values:
                found[key] = None if key == "alt" else "true"
            elif key == "style":
                found[key] = re.sub("[\"'{}]", "", _text(values[-1])).replace(",", ";")
            else:
                found[key] = self._value(values[-1])
        if self._slots.computes(found.get("hidden") or ""):  # then it is shown at times
            del found["hidden"]
        return {name: value for name, value in found.items() if value is not None}

    def _start(self, tag: Node) -> str:
        name, given = _text(tag.child_by_field_name("name")), self._attributes(tag)
        html_name, line = _html_name(name), self._fixed_line or tag.start_point[0] + 1
        inner = "".join(map(self.elements, tag.children_by_field_name("attribute")))
        if html_name != name:
            call = Call(name, self._slots, given)
            image = call.image()
            if not image and name in ("Image", "Img") and given:
                image = Image("", call.first("alt"))
            if not image and given.get("role") == "img":  # such as an imported SVG
                image = Image("", self._slots.add(name))
            if image:
                more = {k: given[k] for k in given if k in _OF_A_NAME or self._slots.computes(k)}
                inner += image.tag(line, "component", more)
            if not inner and call.file():
                inner = unread_tag(line, _text(tag))
            kept = (*_OF_A_NAME, "title", "href")
            given = {k: v for k, v in given.items() if k in kept and (k, v) != ("role", "img")}
        start = inner + start_tag(html_name, line, given)
        if tag.type != "jsx_self_closing_element" or html_name in _VOID:
            return start
        # A component that has no children may well write a text.
        text = self._slots.add("") if html_name != name and not inner else ""
        return f"{start}{text}</{html_name}>"

    def _child(self, node: Node) -> str:
        if node.type in ("jsx_opening_element", "jsx_self_closing_element"):
            return self._start(node)
        if node.type == "jsx_closing_element":
            return f"</{_html_name(_text(node.child_by_field_name('name')))}>"
        if node.type == "jsx_element":
            parts, end = [], node.start_byte
            for child in node.named_children:
                parts += [" " if child.start_byte > end else "", self._child(child)]
                end = child.end_byte
            return "".join(parts)
        if node.type == "jsx_expression":
            return self.elements(node) or escape(self._value(node) or "")
        return self.elements(node) or escape(unescape(_text(node)))

    def elements(self, node: Node) -> str:
        return "".join(map(self._child, _outermost(node)))

    def start_tag(self, match: re.Match[str], line: int, is_mdx: bool) -> tuple[str, str] | None:
        """A start tag in a page, as written and as HTML. Outside MDX, only if HTML would fail."""
        text, name = match.string, match[0][1:]
        if text[match.start() - 1 : match.start()] in ("`", "\\"):
            return None
        rest = _REST_OF_A_TAG.match(text, match.end(), match.end() + _LONGEST_TAG)
        written = match[0] + rest[0] if rest else match[0]
        is_jsx = (name[0].isupper() and not name.isupper()) or _HAS_EXPRESSION.search(written)
        if not is_mdx and (not is_jsx or re.search(r"[\"']\{[{%]", written)):
            return None
        is_closed = written.endswith("/>")
        root = _PARSER.parse((written if is_closed else f"{written}</{name}>").encode()).root_node
        if rest and (element := next(_outermost(root), None)) and not root.has_error:
            self._fixed_line = line
            return written, self._start(element if is_closed else element.named_children[0])
        return (written, unread_tag(line, written)) if is_mdx and is_image_name(name) else None


def jsx_html(text: str, slots: Slots) -> str:
    content = text.encode()
    root = _PARSER.parse(content).root_node
    parts = [_Writer(text, slots, False).elements(root)]
    # In a string, or in code that does not parse.
    for match in _IMAGE_START.finditer(content):
        node = root.named_descendant_for_byte_range(match.start(), match.start() + 1)
        is_read = node and node.parent and {node.type, node.parent.type} & {*_ELEMENTS, "comment"}
        if node and not is_read:
            line = node.start_point[0] + 1 + content.count(b"\n", node.start_byte, match.start())
            written = content[match.start() : match.start() + 80].decode(errors="ignore")
            parts.append(unread_tag(line, written))
    return "".join(parts)


def _between(start: str, end: str, first: str = "") -> str:
    """A pattern that stops at the next start, so that a tag which is never closed costs little."""
    return rf"{start}{first}(?:(?!{start}|{end}|\n[ \t]*\n).)*+{end}"


def _block(name: str, group: str) -> str:
    start = rf"(?<!`)(?:\{{%-?|\{{\{{[<%])\s*(?:{name})\s"
    end = rf"(?:\{{%-?\s*end|\{{\{{[<%]\s*/\s*)(?:{name})\s*-?(?:[>%]\}}|%)\}}"
    return rf"{start}[^}}]{{0,500}}\}}+(?P<{group}>(?:(?!{start}|{end}).)*+){end}"


_TAGS = [
    _block("comment|highlight|code", "unseen"),
    _block("raw|verbatim", "raw"),
    r"(?P<comment>\{#[-\s](?:(?!\{#|#\}).)*+#\}"
    r"|\{\{[-<% ]*/\*(?:(?!\*/|\{\{[-<% ]*/\*).)*+\*/[->% ]*\}\})",
    _between(r"\{\{[<%]", r"[>%]\}\}", r"(?=\s*[/\w])"),
    _between(r"\{%", r"%\}", r"(?=[-+]?\s*\w)"),
    r"\{\{(?=[-~{#/!]?\s*[\w$.(\"'])[^{}\\`]{1,2000}\}\}\}?",
    _between("<%", "%>", r"(?=[-=_#\s])"),
    _between(r"<\?(?:php|=)", r"\?>"),
    r"(?P<open>\{(?:\{[<%]|%-?)\s*(?:include\s+)?(?P<name>[\w./-]+))",
]
_JSX = r"(?P<jsx><[A-Za-z][\w.:-]*(?=[\s/>]))"
_PATTERNS = {
    "html": [*_TAGS, r"(?P<stray>!\[[^\[\]]*\]\([^()\s]+\))"],
    "component": [_JSX, r"\{\{[^{}]*\}\}", r"\{[^{}<>\n]*\}"],
    "markdown": [r"(?P<note>\{/\*(?:(?!\{/\*|\*/).)*+\*/\})", *_TAGS, _JSX],
    "mdx": [
        r"(?P<note>(?<!`)(?:\{\s*/\*(?:(?!\{\s*/\*|\*/).)*+\*/\s*\}|<!--(?:(?!<!--|-->).)*+-->))",
        r"(?P<end></[A-Za-z][\w.:-]*\s*>)",
        _JSX,
    ],
}
_CONTROL = re.compile(
    r"(?:\{[{%][-+~]?|<%[-_]?(?!=)|<\?php)\s*(?:if|else|elsif|elif|unless|for|foreach|with|range|case"
    r"|when|assign|set|capture|block|macro|define|extends|end\w*|\$\w+\s*:?=)(?![\w.-])"
    r"|\{\{?[<%]?\s*[#/:]|<%\s*\}"
)
_IMAGE_MARKUP = re.compile(r"<img\s|!\[[^\[\]]*\]\(")
_BEFORE_AN_ATTRIBUTE = re.compile(r"[^=][\"']$|<\w+$")
_SELF_CLOSING = re.compile(r"""<([A-Z]\w*|\w+-[\w-]+)(?:"[^"]*"|'[^']*'|[^<>"'])*?/>""")


def _shown(tag: str, line: int, slots: Slots) -> str | None:
    """What a template's tag shows, or None where that may be any text."""
    if _CONTROL.match(tag):
        return unread_tag(line, tag) if _IMAGE_MARKUP.search(tag) else ""
    if call := shortcodes.call_in(tag, slots):
        if image := call.defined_image() or call.image():
            return image.tag(line, "shortcode")
        if is_image_name(call.name) or call.file():
            return unread_tag(line, tag)
    is_like_one = _IMAGE_MARKUP.search(tag) or tags.IMAGE_FILE.search(tag)
    return unread_tag(line, tag) if is_like_one else None


def masked(text: str, dialect: str, slots: Slots) -> str:
    """The page with a slot for each piece of its code, and with its tags' lines."""
    if is_component := dialect == "component":  # its templates are shown
        text = re.sub(r"(?s)\A---\n(.*?\n)---", r"<script>\n\1</script>", text)
        text = tags.TEMPLATE.sub(r"<\1div", text)
    writer = _Writer(text, slots, fills_strings=is_component)

    def replace(match: re.Match[str], line: int) -> tuple[str, str] | None:
        """What is to be replaced, and what stands for it."""
        written, (start, end), kind = match[0], match.span(), match.lastgroup
        if kind == "jsx":
            tag = writer.start_tag(match, line, dialect == "mdx")
            return tag and (tag[0], slots.add(*tag))
        if kind == "end":
            return written, slots.add(written, f"</{_html_name(written[2:-1].strip())}>")
        if kind == "raw":
            return written, match["raw"]
        if kind in ("unseen", "comment", "note"):
            return written, slots.add(written, "")
        if kind == "open" and not is_image_name(match["name"]):
            return None
        is_broken = kind in ("open", "stray")
        html = unread_tag(line, written) if is_broken else _shown(written, line, slots)
        # In <img src="a"{% if b %}alt="c">, the attributes must stay apart.
        before = " " if _BEFORE_AN_ATTRIBUTE.search(text, max(0, start - 8), start) else ""
        after = " " if re.match(r"[\w-]+=", text[end : end + 40]) else ""
        return written, before + slots.add(written, html) + after

    pattern = re.compile("|".join(_PATTERNS[dialect]), re.DOTALL)
    parts, done, line = [], 0, 1
    while match := pattern.search(text, done):
        parts.append(text[done : match.start()])
        line += parts[-1].count("\n")
        old, new = replace(match, line) or (match[0], match[0])
        parts.append(new)
        done, line = match.start() + len(old), line + new.count("\n")
        slots.fold(line, old.count("\n") - new.count("\n"))
    text = "".join([*parts, text[done:]])
    # In Vue, Svelte and Astro, any tag can close itself.
    return tags.with_lines(_SELF_CLOSING.sub(r"\g<0></\1>", text) if is_component else text)
