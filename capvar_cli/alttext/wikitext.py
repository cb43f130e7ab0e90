"""Wikitext as a tree of links and templates, and as the words that a reader sees.

The tree takes one pass. A full parser spends most of its time on references and tables.
"""

import html
import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote

from mwconstants.constants.c_media import DEF_OPTION_TAGS, IMG_OPTION_ALIASES
from mwconstants.constants.c_namespaces import NAMESPACE_ALIASES

from capvar_cli import limits
from capvar_cli.alttext.tags import media_of
from capvar_cli.alttext.uses import Use
from capvar_cli.errors import BadRecordError

# Stands for a line break in what was cut out, so that lines can still be counted.
CUT_LINE = "\x01"

_LITERAL = ("nowiki", "pre", "source", "syntaxhighlight", "math", "chem", "ce")
_APART = ("ref", "references", "gallery", "imagemap", "timeline", "score", "hiero", "includeonly")
_OPENING = re.compile(rf"<!--|<({'|'.join(_LITERAL + _APART)})(?=[\s/>])[^<>]*>", re.IGNORECASE)
_CLOSING = {name: re.compile(rf"</{name}\s*>", re.IGNORECASE) for name in _LITERAL + _APART}
_COMMENT_END = re.compile(r"-->|\Z")
_AS_TEXT = {ord(sign): f"&#{ord(sign)};" for sign in "[]{}|<>'=_"} | {10: " " + CUT_LINE}
_TOKEN = re.compile(r"\[\[|\]\]|\{\{|\}\}|\||\[(?:https?:)?//[^\[\]{}\n]*\]")

# mwconstants lists each wiki's options, but not which of them means what.
ALT_NAMES = frozenset(
    "alt alternativtext alternative alternatif al альт алт εναλλ. ალტ 代替文 替代 替代文本 대체글 "
    "بديل جایگزین متبادل טקסט טעקסט पाठ अल्ट विकल्प പകരം thay_thế thế wak".split()
)
_FRAMES = set("thumb thumbnail frame framed enframed gerahmt cadre encadré marco".split())
_FRAMES |= {"обрамить", "рамка", "フレーム", "有框"}
_OF_PLAYERS = {"thumbtime", "start", "end", "disablecontrols", "loop", "muted"}
_FIXED = {
    **dict.fromkeys(("nbsp", "spaces", "space", "thinsp", "break", "br", "-", "clear"), " "),
    **dict.fromkeys(("snd", "snds", "spnd", "spaced ndash", "dash"), " – "),
    "ndash": "–",
    "mdash": "—",
    "'": "&#39;",
    "'s": "&#39;s",
    "=": "=",
    "!": "&#124;",
    "·": " · ",
    "dot": " · ",
    "co2": "CO2",
}
_NOTES = re.compile(
    r"(?:cit|sfn|efn|harv|ref|note|clarif|dead link|better source|verif|flagicon|color ?box).*"
    r"|rp?|cn|fact|when|who|which|anchor|shy|wbr|zwsp|#tag:ref"
)
_RANGE_WORDS = {"-", "–", "to", "and", "or", "by", "x", "×"}
# A dump expands no template. These are the usual ones, with the text that each makes.
_RULES: dict[str, Callable[[Sequence[str]], str]] = {
    r"nowrap|nobr|nobold|noitalics?|small(?:er|caps)?|big|larger?|cent(?:er|re)|longitem|resize|"
    r"lang|rtl-lang|transl(?:iteration)?|script|math|mvar|var|em|strong|su[bp]|sic|unicode|ipa|sc|"
    r"(?:font ?)?colou?r|nq|nastaliq|polytonic|align|нп\d?": lambda words: "".join(words[-1:]),
    r"lang-.+|ipa-.+|nihongo|ill|abbr|tooltip|flag|linktext|quote": lambda w: "".join(w[:1]),
    r"legend(?:0|2|-line|-inline)?|farblegende|légende": lambda words: f" {''.join(words[1:2])} ",
    r"convert|cvt|val|unité": lambda w: " ".join(w[:4] if _RANGE_WORDS & {*w[1:2]} else w[:2]),
    r"circa|c\.": lambda words: " ".join(["c.", *words[:1]]),
    r"as of": lambda words: " ".join(["As of", *words[:1]]),
    r"s?frac": lambda words: " ".join([*words[:-2], "/".join(["1", *words][-2:])]),
    r"chem|ipac-en": "".join,
    r"angbr": lambda words: f"⟨{''.join(words)}⟩",
    r"e": lambda words: f"×10^{''.join(words)}",
    r"ship": lambda words: " ".join(words[:2]),
    r"hlist|ubl|unbulleted list|plainlist|flatlist": ", ".join,
}
_SHIPS = ("uss", "hms", "ss", "mv", "rms")
_EXTERNAL_LINK = re.compile(r"\[(?:https?:)?//[^\s\[\]]*+\s*+([^\[\]]*+)\]")
_BREAKING = re.compile(r"</?(?:br|p|div|hr|li|ul|ol|t[rdh]|table|center)\b[^<>]*>", re.IGNORECASE)
_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>|'{2,}|__[A-Z]+__|\[\[|\]\]|\{\{|\}\}|^[*#:;]+", re.M)
_TABLE_LINE = re.compile(r"^[ \t]*(?:\{\||\|[-}]).*|^[ \t]*[|!]|\|\|", re.M)


# A tag such as `gallery`, whose content has rules of its own: its name, content and position.
Island = tuple[str, str, int]


@dataclass(slots=True)
class Node:
    """A link or a template, with its brackets."""

    source: str
    is_link: bool
    start: int
    end: int = 0
    pipes: list[int] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)

    @property
    def target(self) -> str:
        """Enough of a link's target to tell its namespace."""
        return self.source[self.start + 2 : self.start + 40] if self.is_link else ""

    def parts(self) -> list["Part"]:
        edges = [self.start + 1, *self.pipes, self.end - 2]
        parts = [Part(self.source, a + 1, b, []) for a, b in pairwise(edges)]
        for child in self.children:
            parts[bisect(self.pipes, child.start)].nodes.append(child)
        return parts


class Part(NamedTuple):
    """A stretch of a page, with the links and templates that lie directly in it."""

    source: str
    start: int
    end: int
    nodes: list[Node]

    @property
    def raw(self) -> str:
        return self.source[self.start : self.end].replace(CUT_LINE, "").strip()

    def replaced(self, text_of: Callable[[Node], str]) -> str:
        pieces, done = [], self.start
        for node in self.nodes:
            pieces += [self.source[done : node.start], text_of(node)]
            done = node.end
        return "".join([*pieces, self.source[done : self.end]])

    def named(self) -> tuple[str | None, "Part"]:
        """`name=value` as its two halves."""
        at = self.source.find("=", self.start, self.nodes[0].start if self.nodes else self.end)
        if at < 0:
            return None, self
        return self._replace(end=at).raw, self._replace(start=at + 1)


def without_islands(text: str) -> tuple[str, list[Island]]:
    """Takes out comments and such tags as `ref`, and makes what `nowiki` holds harmless."""
    pieces, islands, unclosed = [], [], set()
    done = searched = length = 0
    while opening := _OPENING.search(text, searched):
        tag, searched = (opening[1] or "").lower(), opening.end()
        content, kept = "", ""
        if not tag or not opening[0].endswith("/>"):
            pattern = _CLOSING.get(tag, _COMMENT_END)
            if tag in unclosed or not (closing := pattern.search(text, searched)):
                unclosed.add(tag)
                continue
            content, searched = text[searched : closing.start()], closing.end()
        pieces.append(text[done : opening.start()])
        length += len(pieces[-1])
        if tag in _APART:
            islands.append((tag, content, length))
        elif tag in _LITERAL and not (tag == "math" and re.search(r"[\\{^_]", content)):
            kept = content.translate(_AS_TEXT)
        lines = text.count("\n", opening.start(), searched) - kept.count(CUT_LINE)
        pieces.append(kept + CUT_LINE * lines)
        length, done = length + len(pieces[-1]), searched
    return "".join([*pieces, text[done:]]), islands


def parse(source: str) -> Part:
    """Brackets that never close are text."""
    stack, open_templates = [Node(source, False, -1)], 0

    def close(end: int) -> None:
        stack[-1].end = end
        stack[-2].children.append(stack.pop())

    def give_up() -> None:
        unclosed = stack.pop()
        stack[-1].children += unclosed.children
        stack[-1].pipes += unclosed.pipes

    for match in _TOKEN.finditer(source):
        token = match[0]
        if token == "|":
            stack[-1].pipes.append(match.start())
        elif token in ("[[", "{{"):
            stack.append(Node(source, token == "[[", match.start()))
            if token == "{{":
                open_templates += 1
            if len(stack) > limits.NESTING:
                raise BadRecordError(
                    f"links and templates are nested over {limits.NESTING} deep, which is the "
                    "limit. Mend the page's brackets."
                )
        elif token == "]]" and stack[-1].is_link:
            close(match.end())
        elif token == "}}" and open_templates:
            open_templates -= 1
            while stack[-1].is_link:
                give_up()
            close(match.end())
    while len(stack) > 1:
        give_up()
    return Part(source, 0, len(source), stack[0].children)


def descendants(nodes: list[Node]) -> Iterator[Node]:
    """Each node before those inside it."""
    for node in nodes:
        yield node
        yield from descendants(node.children)


class Wiki:
    """What a wiki calls files and their options, and how it shows text to a reader."""

    def __init__(self, code: str, namespaces: dict[str, str], base: str) -> None:
        def names(key: str, canonical: str) -> set[str]:
            found = {canonical, namespaces.get(key, canonical)}
            for name, about in NAMESPACE_ALIASES.get(code, {}).items():
                if about.get("canonical") == canonical:
                    found.update([name, *about.get("aliases", ())])
            return {name.casefold() for name in found}

        self._files = names("6", "File") | {"image"}
        self._unseen = self._files | names("14", "Category")
        self._has_dropped = False  # an unknown template, which may have held words
        self._base = re.match(r"https?://.+?(?:\?title=|/(?=[^/?]*$))", base)
        own = IMG_OPTION_ALIASES.get(code) or IMG_OPTION_ALIASES.get(code.partition("-")[0], {})
        options = {kind: {*usual, *own.get(kind, ())} for kind, usual in DEF_OPTION_TAGS.items()}
        self._keywords = options["keywords"] | _FRAMES | _OF_PLAYERS
        self._parameters = options["params"] | _OF_PLAYERS
        # A local word for `thumb` is both a keyword and a parameter.
        self.frames = _FRAMES | (set(own.get("keywords", ())) & set(own.get("params", ())))
        starts = "|".join(map(re.escape, sorted(options["startswith"])))
        ends = "|".join(map(re.escape, sorted(options["endswith"])))
        self._numeric = re.compile(rf"(?:{starts})=?\s*[\d.]+|(?:\d+|\d*x\d+)?\s*(?:{ends})+")

    def is_file(self, target: str) -> bool:
        prefix, colon, _ = target.partition(":")
        return bool(colon) and prefix.strip(" _").casefold() in self._files

    def is_unseen(self, target: str) -> bool:
        """A link that leaves no words where it stands: a file, a category or another language."""
        prefix, colon, _ = target.partition(":")
        is_language = prefix in NAMESPACE_ALIASES
        return bool(colon) and (is_language or prefix.strip(" _").casefold() in self._unseen)

    def use(self, target: str, markup: str, caption: Part | None, alt: Part | None) -> Use:
        """The file is named as MediaWiki spells it, so that one file has one id."""
        target = html.unescape(target)
        name = target.partition(":")[2] if self.is_file(target) else target
        name = " ".join(unquote(name).replace("_", " ").replace("\u200e", "").split())
        name = name[:1].upper() + name[1:]
        use, self._has_dropped = Use(name, markup, 0, media=media_of(name)), False
        if self._base:  # the wiki redirects this address to the file
            use.url = f"{self._base[0]}Special:FilePath/{quote(name.replace(' ', '_'))}"
        if caption:
            use.caption = self.text(caption)
        if alt:
            use.description = self.text(alt)
            use.alt_status = "present" if use.description else "empty"
        if self._has_dropped:
            use.flags.append("template-dropped")
        return use

    def is_option(self, written: str, name: str | None) -> bool:
        is_numeric = len(written) < 40 and self._numeric.fullmatch(written)
        return written in self._keywords or name in self._parameters or bool(is_numeric)

    def text(self, part: Part) -> str:
        text = _EXTERNAL_LINK.sub(r"\1", part.replaced(self._words).replace(CUT_LINE, ""))
        text = _MARKUP.sub("", _BREAKING.sub(" ", _TABLE_LINE.sub(" ", text)))
        text = " ".join(html.unescape(text).split())
        return re.sub(r" ?\([ ,;]*\)", "", text)  # brackets whose content was a template

    def _words(self, node: Node) -> str:
        head, *rest = node.parts()
        if not node.is_link:
            return self._template(head.raw, rest)
        if self.is_unseen(head.raw):
            return ""
        label = rest[-1].replaced(self._words) if rest else ""
        return label or head.replaced(self._words).lstrip(":")

    def _template(self, written: str, rest: Sequence[Part]) -> str:
        name = written.lower().replace("_", " ")
        if name in _FIXED or _NOTES.fullmatch(name):
            return _FIXED.get(name, "")
        if name.startswith("formatnum:"):
            return written.partition(":")[2]
        rule = next((rule for names, rule in _RULES.items() if re.fullmatch(names, name)), None)
        if not rule and name not in _SHIPS:
            self._has_dropped = True
            return ""
        positional = (part for key, part in map(Part.named, rest) if key is None or key.isdigit())
        words = [part.replaced(self._words).strip() for part in positional]
        return rule(words) if rule else " ".join([name.upper(), *words[:1]])
