"""Sphinx's directives, and reStructuredText by docutils. None is run, so no other file is read."""

import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers import rst
from docutils.parsers.rst import directives

from capvar_cli import limits
from capvar_cli.alttext import tags
from capvar_cli.alttext.shortcodes import Call, is_image_name
from capvar_cli.alttext.tags import Image, Slots, unread_lines, unread_tag
from capvar_cli.errors import BadRecordError

_PIECE_LINES, LONGEST_BLOCK = 500, 20_000
_NAME = re.compile(r"(?<![\w.:+-])(\w[\w.:+-]{0,80}?) ?::(?=\s|$)")
_IMAGE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?(?:image|figure) ?::")
_ROLE = re.compile(r"(?::[\w:-]+:)?`~?([^`<]*?)\s*(?:<[^`>]*>)?`")
_SETTINGS: Any = frontend.get_default_settings(rst.Parser)
_SETTINGS.report_level = _SETTINGS.halt_level = 5
_SETTINGS.file_insertion_enabled, _SETTINGS.line_length_limit = False, limits.LINE_BYTES
_LISTINGS = frozenset(
    "code code-block code-cell code-tab sourcecode literalinclude parsed-literal math raw doctest "
    "testcode testoutput testsetup ipython jupyter-execute productionlist toctree highlight meta "
    "include mermaid raw-cell".split()
)
# Their pictures are drawn when the site is built.
_DRAWINGS = set("plot graphviz graph digraph inheritance-diagram uml plantuml tikz".split())
_DRAWINGS |= {"glue:figure", "altair-plot"}
_OPTION = re.compile(r":([\w-]+):(?:\s+(.*)|$)")
_QUOTES = re.compile(r"""^[|>][-+]?\s+|^(["'])(.*)\1$""")
_YAML_OPTION = re.compile(r"([\w-]+):(?:\s+(.*)|$)")


class Directive:
    """One of Sphinx's directives, which mean the same in reStructuredText and in MyST."""

    def __init__(self, name: str, argument: str, lines: Sequence[str]) -> None:
        """Its options are `:name: value`, or in MyST also YAML between two lines of dashes."""
        is_yaml = bool(lines) and lines[0].strip() == "---"
        name, options, key, at = name.lower(), dict[str, list[str]](), "", 1 if is_yaml else 0
        while at < len(lines) and (lines[at].strip() != "---" if is_yaml else lines[at].strip()):
            if match := (_YAML_OPTION if is_yaml else _OPTION).match(lines[at]):
                options[key := match[1]] = [match[2] or ""]
            elif key and (is_yaml or lines[at][0] in " :"):
                options[key].append(lines[at].lstrip(": "))
            elif not key and not argument and name in ("image", "figure"):
                argument = lines[at]
            else:
                break
            at += 1
        self.name, self.argument = name, argument.strip()
        self.body_start = at + 1 if is_yaml else at
        self.options = {k: _QUOTES.sub(r"\2", " ".join(v).strip()) for k, v in options.items()}
        self.is_html = name == "raw" and "html" in argument.split()
        # Whether its body is written in the page's own markup, and shown on the web.
        is_for_print = name == "only" and self.argument in ("latex", "not html")
        self.has_markup = not (name in _LISTINGS or name in _DRAWINGS or is_for_print)

    def image(self, line: int, slots: Slots, first_paragraph: Callable[[], str]) -> str:
        """The tag of the image that the directive itself shows, if any."""
        name, argument, options = self.name, self.argument, self.options
        caption = options.get("caption", "")
        if name in _LISTINGS or name == "figure-md":
            return ""
        if name in _DRAWINGS and "alt" in options:
            return Image("", options["alt"], caption, argument).tag(line, "directive")
        if argument and is_image_name(name) and name not in _DRAWINGS:
            caption = caption or (first_paragraph() if "figure" in name else "")
            html = Image(argument, options.get("alt"), caption).tag(line, "directive")
            return f"<a href>{html}</a>" if "target" in options else html
        if image := Call(name, slots, options).image():
            return image.tag(line, "directive")
        is_like_one = name in _DRAWINGS or name in ("image", "figure")
        has_file = Call(name, slots, options, [argument]).file()
        return unread_tag(line, f"{name} {argument}") if is_like_one or has_file else ""


def _words(node: nodes.Node) -> str:
    """Sphinx's roles are unknown to docutils, which keeps them as they are written."""
    if isinstance(node, nodes.problematic):
        return _ROLE.sub(r"\1", node.astext())
    return node.astext() if isinstance(node, nodes.Text) else "".join(map(_words, node.children))


class _AnyDirective(rst.Directive):
    has_content = True

    def run(self) -> list[nodes.Node]:
        settings, argument = self.state.document.settings, ""
        lines, start = self.content, self.content_offset
        if self.block_text.partition("\n")[0].partition("::")[2].strip():
            argument, lines, start = "".join(lines[:1]), lines[1:], start + 1
        directive = Directive(self.name, argument, list(lines))
        # Sphinx can run a page through Jinja first.
        if "{{" in (alt := directive.options.get("alt", "")):
            directive.options["alt"] = settings.slots.add(alt)
        body = nodes.container()
        lines, start = lines[directive.body_start :], start + directive.body_start
        if directive.is_html:
            return [nodes.raw("", tags.with_lines("\n".join(lines), settings.first_line + start))]
        if directive.has_markup:
            self.state.nested_parse(lines, start, body)

        def caption() -> str:
            has_one = body.children and isinstance(body[0], nodes.paragraph)
            return _words(body.pop(0)) if has_one else ""

        line = settings.first_line + self.lineno - 1
        return [nodes.raw("", directive.image(line, settings.slots, caption)), body]


def _html(node: nodes.Node, first: int) -> Iterator[str]:
    if isinstance(node, nodes.raw):
        yield node.astext()
    elif isinstance(node, nodes.system_message):  # it quotes what could not be parsed
        if "title style" in node.astext():  # a piece does not know the levels of those before it
            yield "<h2></h2>"
        for quoted in node.findall(nodes.literal_block):
            yield unread_lines(quoted.astext(), first + node.get("line", 1) - 1, _IMAGE)
    elif isinstance(node, nodes.paragraph | nodes.title | nodes.term):
        tag = "h2" if isinstance(node, nodes.title) else "p"
        yield f"<{tag}>{escape(_words(node))}</{tag}>"
        prose = "".join(part.astext() for part in node.children if isinstance(part, nodes.Text))
        yield unread_lines(prose, first + (node.line or 1) - 1, _IMAGE)
    elif not isinstance(node, nodes.FixedTextElement):
        for child in node.children:
            yield from _html(child, first)


def _pieces(text: str, first: int) -> Iterator[tuple[int, str]]:
    """Parts with their first lines. At each list or directive, docutils copies all that follows."""
    lines, start = text.split("\n"), 0
    for at, line in enumerate(lines):
        if at - start > LONGEST_BLOCK:
            limit = f"a block is over the limit of {LONGEST_BLOCK:,} lines."
            raise BadRecordError(f"at line {first + at}, {limit} Split it.")
        is_due = at - start > _PIECE_LINES and not lines[at - 1].strip()
        # Not in a table, whose columns are spaced, nor before a listing that needs no indent.
        if is_due and line[:1].strip() and "  " not in line and not lines[at - 2].endswith("::"):
            yield first + start, "\n".join(lines[start:at])
            start = at
    yield first + start, "\n".join(lines[start:])


def rst_html(text: str, slots: Slots, first_line: int = 1) -> str:
    if "::" not in text:
        return ""
    # docutils would take these for the ends of lines.
    text = re.sub("[\x1c-\x1e\x85\u2028\u2029]", " ", tags.LINE_ATTRIBUTE.sub("", text))
    settings, parts = _SETTINGS.copy(), list[str]()
    # docutils has one table of directives for the whole process, so it is put back.
    table = vars(directives)["_directives"]
    named = {name.lower(): _AnyDirective for name in _NAME.findall(text)}
    vars(directives)["_directives"] = table | named
    try:
        for line, piece in list(_pieces(text, first_line)):
            settings.first_line, settings.slots = line, slots
            rst.Parser().parse(piece, document := utils.new_document("page", settings))
            parts += _html(document, line)
    finally:
        vars(directives)["_directives"] = table
    return "".join(parts)
