"""The images of Markdown, MyST, MDX and Quarto, by markdown-it with some rules of our own."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.rules_inline import StateInline, image
from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

from capvar_cli import limits
from capvar_cli.alttext import tags
from capvar_cli.alttext.notebooks import cell_html
from capvar_cli.alttext.rst import Directive, rst_html
from capvar_cli.alttext.shortcodes import arguments
from capvar_cli.alttext.tags import IMAGE_ENDING, Image, Slots, unread_lines, unread_tag
from capvar_cli.alttext.templates import masked
from capvar_cli.errors import BadRecordError

_DIRECTIVE = re.compile(r"\s*\{([A-Za-z][\w:-]*)\}(.*)")
_VERBATIM = re.compile(r"\s*<(?:!--|pre|script|style|textarea)", re.IGNORECASE)

_FENCE = re.compile(r"```+[^`]*")
_INDENTING = re.compile(r"(?:!!!|\?\?\?\+?) *\w|===[+!]* +[\"']")
_ATTRIBUTES = re.compile(r"""\{:?((?:"[^"]*"|'[^']*'|[^{}"']){0,2000}+)\}""")
# Other dialects allow spaces in the address, or a size after it.
_LOOSE_IMAGE = re.compile(rf"!\[([^\[\]]*)\]\(\s*([^()\n]{{1,500}}?{IMAGE_ENDING})[^()]{{0,500}}\)")
_LIKE_AN_IMAGE = re.compile(rf"!\[[^\[\]]*\][(\[].{{0,60}}|!\[\[[^\[\]]*{IMAGE_ENDING}")
_INTERRUPTS = ["paragraph", "reference", "blockquote", "list"]
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\n(?:\s*#.*\n)*+\s*[\w\"'-]+ ?[:=](?s:.*?)\n\1[ \t]*(?:\n|\Z)"
)
_LANGUAGE = re.compile(r"^lang(?:uage)? ?[:=] *[\"']?([\w-]+)", re.MULTILINE)
_ENGINES = "r|python3?|julia|ojs|bash|sh|sql|js|markdown|md|html|dot"
_CELL = re.compile(rf"(?i)\{{({_ENGINES})\b(?![-:])(.*)\}}")
_BROKEN_TAG = re.compile(rf"<img {tags.LINE}=(\d+) [^<>]*\bsrc\b.*")
_HOLDER = re.compile(r"<(/?)(?:div|figure|picture|details|table|section|center|a|p|ul)[\s>]", re.I)
_STARTS_AS_IMAGE = re.compile(r"^\s*(?:\[?!\[[^\[\]]*\]\(|<img\s)")
_ESM = re.compile(r"import\s.*\sfrom\s*[\"']|import\s*[\"']", re.DOTALL)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _indented_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """MkDocs' admonitions and tabs, whose content would pass for code."""
    if state.is_code_block(start) or not _INDENTING.match(_line(state, start)):
        return False
    if silent:
        return True
    indent, last = state.sCount[start] + 4, start + 1
    while last < end and (state.isEmpty(last) or state.sCount[last] >= indent):
        last += 1
    saved = state.blkIndent, state.lineMax
    state.blkIndent, state.lineMax = indent, last
    state.push("div_open", "div", 1)
    state.md.block.tokenize(state, start + 1, last)
    state.push("div_close", "div", -1)
    (state.blkIndent, state.lineMax), state.line = saved, last
    return True


def _html_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Ends at a fence, as in Pandoc. Else the fence's end would open one, and hide the page."""
    if not html_block(state, start, end, silent):
        return False
    if not silent and not _VERBATIM.match(_line(state, start)):
        fences = (n for n in range(start + 1, state.line) if _FENCE.fullmatch(_line(state, n)))
        state.line = next(fences, state.line)
        state.tokens[-1].content = state.getLines(start, state.line, state.blkIndent, True)
    return True


def _image(state: StateInline, silent: bool) -> bool:
    """Notes where an image starts and the attributes after it, or that it cannot be read."""
    start = state.pos
    if silent or not state.src.startswith("![", start):
        return image(state, silent)
    if not image(state, silent):
        if not (loose := _LOOSE_IMAGE.match(state.src, start, state.posMax)):
            if like := _LIKE_AN_IMAGE.match(state.src, start, state.posMax):
                state.push("unread", "", 0).meta = {"at": start, "written": like[0]}
                state.pos += 1
            return bool(like)
        token = state.push("image", "img", 0)
        token.attrs["src"], token.children = loose[2], [Token("text", "", 0, content=loose[1])]
        state.pos = loose.end()
    attributes = _ATTRIBUTES.match(state.src, state.pos, state.posMax)
    state.tokens[-1].meta = {"at": start, "attributes": attributes[1] if attributes else ""}
    state.pos = attributes.end() if attributes else state.pos
    return True


@cache
def _parser(is_mdx: bool) -> MarkdownIt:
    options = {"maxNesting": 2 * limits.MARKDOWN_NESTING, "html": not is_mdx}
    parser = MarkdownIt("commonmark", options)
    parser.enable("table").use(deflist_plugin).use(colon_fence_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    rules = parser.block.ruler
    fence = rules.getRules("")[rules.get_active_rules().index("colon_fence")]

    def directive(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        """Other blocks between colons hold plain Markdown, and can nest as MyST's cannot."""
        is_one = _DIRECTIVE.match(_line(state, start).lstrip(":"))
        return bool(is_one) and fence(state, start, end, silent)

    rules.at("colon_fence", directive, {"alt": _INTERRUPTS})
    rules.before("fence", "indented", _indented_block, {"alt": _INTERRUPTS})
    rules.at("html_block", _html_block, {"alt": _INTERRUPTS})
    parser.inline.ruler.at("image", _image)
    vars(parser)["validateLink"] = bool  # nothing is rendered for a browser, so any address will do
    return parser.disable("code") if is_mdx else parser


def _words(tokens: Sequence[Token] | None) -> str:
    return "".join(
        " " if token.type.endswith("break") else _words(token.children) or token.content
        for token in tokens or ()
        if token.type != "html_inline"
    )


class _Writer:
    """Writes HTML in which each image has its line."""

    def __init__(self, form: str, slots: Slots) -> None:
        self._form, self._slots = form, slots
        parser, references = _parser(form == "mdx"), dict[str, Any]()
        self._parse = partial(parser.parse, env=references)
        self._parse_inline = partial(parser.parseInline, env=references)
        self._open_elements = self._depth = 0

    def _image(self, token: Token, line: int, is_alone: bool) -> str:
        given = arguments("", token.meta["attributes"], self._slots, False).named
        # `![](a.png)` is what one writes when one gives it no thought, so it is not marked empty.
        alt, caption = _words(token.children) or None, str(token.attrs.get("title", ""))
        if "figalt" in given or (self._form == "quarto" and is_alone):
            alt, caption = given.get("figalt"), alt or caption
        hiding = {"role": given.get("role"), "aria-hidden": given.get("ariahidden")}
        image = Image(str(token.attrs["src"]), given.get("alt", alt), caption)
        return image.tag(line, "markdown", hiding)

    def _inline(self, block: Token, line: int, is_paragraph: bool) -> Iterator[str]:
        tokens, done = block.children or [], 0
        if _ESM.match(block.content):
            return
        # The colons that end a Quarto block are no part of the paragraph before them.
        shown = [t for t in tokens if t.type != "softbreak" and not t.content.startswith(":::")]
        is_alone = is_paragraph and len(shown) == 1
        for token in tokens:
            if "at" in token.meta:
                line += block.content.count("\n", done, token.meta["at"])
                done = token.meta["at"]
            if token.type == "image":
                yield self._image(token, line, is_alone)
            elif token.type == "unread":
                yield unread_tag(line, token.meta["written"])
            elif token.type == "html_inline":
                yield token.content
            elif token.type == "code_inline":
                yield f"<code>{escape(token.content)}</code>"
            elif token.tag == "a":
                yield "<a href>" if token.nesting > 0 else "</a>"
            else:
                broken = _BROKEN_TAG.search(token.content)
                yield unread_tag(int(broken[1]), broken[0]) if broken else ""
                yield " " if token.type.endswith("break") else escape(token.content)

    def _directive(self, name: str, argument: str, content: str, line: int) -> str:
        lines = content.split("\n")
        directive = Directive(name, argument, lines)
        body, start = "\n".join(lines[directive.body_start :]), line + 1 + directive.body_start
        if directive.is_html:
            return body
        if name == "eval-rst":
            return rst_html(content, self._slots, line + 1)
        first, second, *_ = *re.split(r"\n\s*\n", body.strip()), ""
        html = directive.image(line, self._slots, lambda: _words(self._parse_inline(first)))
        html += self.blocks(body, start) if directive.has_markup else ""
        if name == "figure-md":
            html += f"<figcaption>{escape(_words(self._parse_inline(second)))}</figcaption>"
        return f"<figure>{html}</figure>" if name in ("figure", "figure-md") else html

    def _fence(self, token: Token, line: int) -> str:
        info = token.info.strip()
        if info == "{=html}":
            return token.content
        if info in ("mdx-code-block", "{=markdown}"):
            return self.blocks(token.content, line + 1)
        cell, directive = _CELL.fullmatch(info), _DIRECTIVE.match(info)
        if cell or (directive and self._form == "quarto"):
            header = cell[2] if cell else ""
            return cell_html(token.content, header, line, self._slots, self._form == "quarto")
        if directive:
            return self._directive(directive[1], directive[2], token.content, line)
        start, end = token.map or (0, 0)
        if end - start > len(token.content.removesuffix("\n").split("\n")) + 1:
            return ""
        # A fence that is never closed may be a slip, which hides the rest of the page.
        return unread_lines(token.content, line + 1, _STARTS_AS_IMAGE)

    def _html(self, text: str, line: int) -> str:
        """Most dialects read the Markdown within HTML, by an attribute or always."""
        if _VERBATIM.match(text):
            return text
        for end in _HOLDER.findall(text):
            self._open_elements = max(0, self._open_elements + (-1 if end else 1))
        if "![" not in text and "`" not in text:
            return text
        return "".join(self._inline(self._parse_inline(text)[0], line, False))

    def _indented(self, text: str, line: int) -> str:
        if self._open_elements and re.match(r"\s*(?:<|\[?!\[|capvarslot)", text):
            return self.blocks(re.sub(r"(?m)^[ \t]+", "", text), line)
        # It is code, unless a plugin of the site's makes it something else.
        return unread_tag(line, text) if _STARTS_AS_IMAGE.match(text) else ""

    def blocks(self, text: str, first: int) -> str:
        parts, line, is_paragraph, outside = list[str](), first, False, self._depth
        for token in self._parse(text):
            line = first + token.map[0] if token.map else line
            # A list takes two levels. The parser would drop what lies deeper.
            self._depth = outside + token.level + 2
            if self._depth > 2 * limits.MARKDOWN_NESTING:
                raise BadRecordError(
                    f"at line {self._slots.real_line(line)}, blocks are nested "
                    f"{limits.MARKDOWN_NESTING} deep or more, which is the limit. Close them."
                )
            if token.type == "inline":
                parts += self._inline(token, line, is_paragraph)
            elif token.type in ("fence", "colon_fence"):
                parts.append(self._fence(token, line))
            elif token.type == "html_block":
                parts.append(self._html(token.content, line))
            elif token.type == "code_block":
                parts.append(self._indented(token.content, line))
            elif token.tag and not token.hidden:
                parts.append(f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}>")
            is_paragraph = token.type == "paragraph_open" and not token.hidden
        self._depth = outside
        return "".join(parts)


def markdown_html(text: str, form: str, slots: Slots) -> str:
    """`form` is `markdown`, which takes in MyST and MkDocs, or `mdx` or `quarto`."""
    front = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    html = "".join(f"<html lang={language}>" for language in _LANGUAGE.findall(front))
    # Only the layout knows whether it shows these, and with what text.
    html += unread_lines(front, 1, tags.IMAGE_FILE)
    text = "\n" * front.count("\n") + text[len(front) :]
    text = masked(text, "mdx" if form == "mdx" else "markdown", slots)
    return html + _Writer(form, slots).blocks(text, 1)
