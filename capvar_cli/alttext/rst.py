"""reStructuredText as HTML, by docutils. No directive is run, so no other file is ever read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers import rst
from docutils.parsers.rst import directives

from capvar_cli import limits
from capvar_cli.alttext.shortcodes import Directive
from capvar_cli.alttext.tags import LINE_ATTRIBUTE, Slots, unread_tag, with_lines

_NAME = re.compile(r"(?<![\w.:+-])(\w[\w.:+-]{0,80}?) ?::(?=\s|$)")
_IMAGE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?(?:image|figure) ?::.*")
_ROLE = re.compile(r"(?::[\w:-]+:)?`~?([^`<]*?)\s*(?:<[^`>]*>)?`")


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


@contextmanager
def _any_directive(text: str) -> Iterator[None]:
    """docutils has one table of directives for the whole process, so it is put back."""
    table: dict[str, Any] = vars(directives)["_directives"]
    saved = dict(table)
    table.update({name.lower(): _AnyDirective for name in _NAME.findall(text)})
    try:
        yield
    finally:
        table.clear()
        table.update(saved)


@cache
def _settings() -> Any:
    settings = frontend.get_default_settings(rst.Parser)
    settings.report_level = settings.halt_level = 5
    settings.file_insertion_enabled, settings.line_length_limit = False, limits.LINE_BYTES
    return settings


def _stray(text: str, line: int) -> Iterator[str]:
    for offset, written in enumerate(text.split("\n")):
        yield from (unread_tag(line + offset, match[0]) for match in _IMAGE.finditer(written))


def _html(node: nodes.Node, first: int) -> Iterator[str]:
    if isinstance(node, nodes.raw):
        yield node.astext()
    elif isinstance(node, nodes.system_message):  # it quotes what could not be parsed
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


def rst_html(text: str, slots: Slots, first_line: int = 1) -> str:
    if "::" not in text:
        return ""
    settings = _settings().copy()
    settings.first_line, settings.slots = first_line, slots
    document = utils.new_document("page", settings)
    with _any_directive(text):
        # docutils would take these for the ends of lines.
        rst.Parser().parse(
            re.sub("[\x1c-\x1e\x85\u2028\u2029]", " ", LINE_ATTRIBUTE.sub("", text)), document
        )
    return "".join(_html(document, first_line))
