"""reStructuredText as HTML, by docutils. No directive is run, so no other file is ever read."""

import re
from collections.abc import Iterator
from html import escape
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers import rst
from docutils.parsers.rst import directives

from capvar_cli import limits
from capvar_cli.alttext.shortcodes import Directive
from capvar_cli.alttext.tags import LINE_ATTRIBUTE, Slots, unread_tag, with_lines
from capvar_cli.errors import BadRecordError

_PIECE_LINES, LONGEST_BLOCK = 500, 20_000
_NAME = re.compile(r"(?<![\w.:+-])(\w[\w.:+-]{0,80}?) ?::(?=\s|$)")
_IMAGE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?(?:image|figure) ?::.*")
_ROLE = re.compile(r"(?::[\w:-]+:)?`~?([^`<]*?)\s*(?:<[^`>]*>)?`")
_SETTINGS: Any = frontend.get_default_settings(rst.Parser)
_SETTINGS.report_level = _SETTINGS.halt_level = 5
_SETTINGS.file_insertion_enabled, _SETTINGS.line_length_limit = False, limits.LINE_BYTES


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
            return [nodes.raw("", with_lines("\n".join(lines), settings.first_line + start))]
        if directive.has_markup:
            self.state.nested_parse(lines, start, body)

        def caption() -> str:
            has_one = body.children and isinstance(body[0], nodes.paragraph)
            return _words(body.pop(0)) if has_one else ""

        line = settings.first_line + self.lineno - 1
        return [nodes.raw("", directive.image(line, settings.slots, caption)), body]


def _stray(text: str, first: int) -> Iterator[str]:
    for line, written in enumerate(text.split("\n"), first):
        yield from (unread_tag(line, match[0]) for match in _IMAGE.finditer(written))


def _html(node: nodes.Node, first: int) -> Iterator[str]:
    if isinstance(node, nodes.raw):
        yield node.astext()
    elif isinstance(node, nodes.system_message):  # it quotes what could not be parsed
        if "title style" in node.astext():  # a piece does not know the levels of those before it
            yield "<h2></h2>"
        for quoted in node.findall(nodes.literal_block):
            yield from _stray(quoted.astext(), first + node.get("line", 1) - 1)
    elif isinstance(node, nodes.paragraph | nodes.title | nodes.term):
        tag = "h2" if isinstance(node, nodes.title) else "p"
        yield f"<{tag}>{escape(_words(node))}</{tag}>"
        prose = "".join(part.astext() for part in node.children if isinstance(part, nodes.Text))
        yield from _stray(prose, first + (node.line or 1) - 1)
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
    text = re.sub("[\x1c-\x1e\x85\u2028\u2029]", " ", LINE_ATTRIBUTE.sub("", text))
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
