"""Shortcodes, components and directives: which of their arguments give an image and its texts."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from capvar_cli.alttext.tags import IMAGE_ENDING, Image, Slots, unread_tag
from capvar_cli.records.sources import check_not_output

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IMAGE_WORD = re.compile(
    r"[a-z]*(?:img|image|picture)|img[a-z]*|figure|fig|photo|pic|thumbnail|screenshot|lightbox"
)
# Those that give an image's address or a part of its frame, and show no image.
_OTHER_WORDS = frozenset("url path src link ref icon caption size width height meta".split())
_SOURCES = (
    "src source sources srcset image img imagepath imageurl imagesrc imgsrc imgtop imgbottom "
    "imgbackground path file filename url name"
).split()
_ALTS = "alt alttext imagealt imgalt figalt alternativetext arialabel".split()
_CAPTIONS = "caption figcaption figcap imagecaption".split()
_FILE = re.compile(rf"{IMAGE_ENDING}(?:[?#]\S*)?$")
_LAYOUT = re.compile(
    r"left|right|cent(?:er|re)|full|wide|small|medium|large|lazy|eager|auto|true|false|\[.*"
    r"|[\d.]+(?:px|%|r?em|vw)?|\d*x\d+\b.*|\d+x\b.*|\(m(?:in|ax)-.*|[\d, ]+|https?://\S+|/\S*"
    r"|Resize|Fit|Fill|Crop"
)
_STRING = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`[^`]*+`)"""
_VALUE = rf"{_STRING}|(?:\{{\{{[^{{}}]*\}}\}}|\[[^\[\]]*\]|\([^()]*\)|[^\s,])++"
_ARGUMENT = re.compile(
    rf"(?:(?P<key>[A-Za-z][\w.-]*+)(?:\s*=\s*|:(?!//)\s*))?(?P<value>{_VALUE})"
    rf"(?P<more>(?:\s*(?:[+~|]|\bor\b)\s*(?:\w+:\s*)?(?:{_VALUE}))*+)",
    re.DOTALL,
)
_TAG = re.compile(r"\{(?:%[-+]?|\{[<%])\s*([\w./-]+)(.*?)/?[-+]?(?:[>%]\}|%)\}", re.DOTALL)
_MACRO = re.compile(r"\{(?:\{-?|%-?(?:\s*call\s)?)\s*([\w.:]+)\((.*)\)[^()]*\}", re.DOTALL)
_INCLUDES = ("include", "include_relative", "include_cached", "render", "partial")
_DASHED_ALT = re.compile(r" --alt (.*?)(?= --\w|$)")
_BARE_FILE_AND_TEXT = re.compile(rf"\s*([^\s\"',=]+{IMAGE_ENDING}) (?=.* [^\W\d])(\w[^\"=]*)")
_NO_VARIABLE = re.compile(rf"\S*{IMAGE_ENDING}|[\d.]+\w*%?|\[.*|left|right|center")
_OUTPUT = re.compile(r"\{\{[^{}]*\}\}")
_LARGEST = 100_000
_NAME = re.compile(r"\w[\w-]*(?:/\w[\w-]*)*(?:\.\w+)?")
_CODE = re.compile(r"\{\{[^{}]*\}\}|\{%[^%]*%\}")
_PARAMETER = re.compile(r"(?:\binclude\.|\.Get\s+\"?|\.Params\.)([\w-]+)")
_ASSIGNMENT = re.compile(r"(?:\bassign\s+(\w+)|(\$\w+))\s*:?=([^{}]*)")
_PLACES = ("layouts/shortcodes", "layouts/_shortcodes", "themes/*/layouts/*shortcodes")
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


class Definition(NamedTuple):
    """What a site's own template does with its arguments, which are names or positions."""

    sources: list[str]
    alts: list[str]
    otherwise: str | None  # the alt text where none of `alts` is given


def key_of(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


class Call:
    def __init__(self, name: str, named: dict[str, str], positional: Sequence[str] = ()) -> None:
        self.name, self.positional = name, positional
        self.named = {key_of(key): value for key, value in named.items()}

    def first(self, keys: Iterable[str]) -> str | None:
        given = {str(at): value for at, value in enumerate(self.positional)} | self.named
        return next((given[key] for key in map(key_of, keys) if key in given), None)


def is_image_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name.rpartition("/")[2])]
    is_image = any(map(_IMAGE_WORD.fullmatch, words)) and not name.startswith("end")
    return is_image and (_OTHER_WORDS.isdisjoint(words) or "with" in words)


def named_file(call: Call, slots: Slots) -> str | None:
    """The first argument that is an image's file. What a link leads to is not shown."""
    named = [v for key, v in call.named.items() if key not in ("href", "to", "link", "target")]
    values = [*filter(None, [call.first(_SOURCES)]), *call.positional, *named]
    return next((value for value in values if _FILE.search(slots.address(value) or "")), None)


def _by_position(call: Call, source: str) -> str | None:
    """The first text after the file, or else one before it that is more than a class's name."""
    at = call.positional.index(source) if source in call.positional else -1
    before = [value for value in call.positional[: max(at, 0)] if " " in value]
    texts = (*call.positional[at + 1 :], *before)
    return next((t for t in texts if not _LAYOUT.fullmatch(t) and not _FILE.search(t)), None)


def shown_by(call: Call, slots: Slots, definition: Definition | None = None) -> Image | None:
    alt, caption = call.first(_ALTS), call.first(_CAPTIONS) or ""
    if definition and (source := call.first(definition.sources)):
        if definition.alts or not slots.computes(definition.otherwise or ""):
            alt = call.first(definition.alts)
        return Image(source, definition.otherwise if alt is None else alt, caption)
    file = named_file(call, slots)
    if not is_image_name(call.name):
        source = file or call.first(["src", "image", "img"])
        return Image(source, alt, caption) if source and alt is not None else None
    if not (source := file or call.first([*_SOURCES, "0"])):
        return None
    if alt is None:
        alt = call.first(["description", "desc"])
    return Image(source, _by_position(call, source) if alt is None else alt, caption)


def _unquoted(value: str) -> str | None:
    is_string = re.fullmatch(_STRING, value, re.DOTALL)
    return re.sub(r"""\\(["'])""", r"\1", value[1:-1]) if is_string else None


def arguments(name: str, text: str, slots: Slots, has_variables: bool) -> Call:
    """With `has_variables`, a value without quotes is code, unless it is a file or a number."""
    named, positional = {}, []
    for match in _ARGUMENT.finditer(text):
        written = match["value"] + match["more"]
        if (value := _unquoted(written)) is None:
            is_code = has_variables and not _NO_VARIABLE.fullmatch(written)
            value = slots.add(f"{{{{ {written} }}}}") if is_code else written
        value = _OUTPUT.sub(lambda code: slots.add(code[0]), value)
        if match["key"]:
            named[match["key"]] = value
        else:
            positional.append(value)
    return Call(name, named, positional)


def call_in(tag: str, slots: Slots) -> Call | None:
    tag = " ".join(tag.split())
    if macro := _MACRO.fullmatch(tag):
        return arguments(macro[1], macro[2].strip("{} \n"), slots, True)
    if not (match := _TAG.fullmatch(tag)):
        return None
    name, rest = match[1], match[2].rstrip()
    if name in _INCLUDES and rest:
        included, _, rest = rest.strip().partition(" ")
        name = included.strip("\"',")
        rest = re.sub(r"^with\b|^\s*,|(?<!\{)\{\s|\s\}(?!\})", " ", rest)
    # Jekyll's picture tag has --alt, and Hexo's tags take the rest of the line.
    if dashed := _DASHED_ALT.search(rest):
        call = arguments(name, rest[: dashed.start()], slots, True)
        alt = _unquoted(dashed[1]) or dashed[1]
        call.named["alt"] = _OUTPUT.sub(lambda code: slots.add(code[0]), alt.strip('"'))
        return call
    if (bare := _BARE_FILE_AND_TEXT.fullmatch(rest)) and not re.search(r"\s'|\{", rest):
        return Call(name, {}, [bare[1], bare[2]])
    return arguments(name, rest, slots, not tag.startswith("{{"))


def _parameters(code: str, template: str) -> list[str]:
    """Those that the code reads, itself or through variables."""
    assignments, pieces = _ASSIGNMENT.findall(template), [code]
    for piece in pieces:
        names = set(re.findall(r"(?<![\w.\"])\$?\w+", piece))
        found = (value for liquid, go, value in assignments if (liquid or go) in names)
        pieces.extend(value for value in found if value not in pieces)
    return list(dict.fromkeys(_PARAMETER.findall(" ".join(pieces))))


class Definitions:
    """The includes and shortcodes of its own site that a page in `folder` can call."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._templates = folder.absolute(), dict[str, str]()

    def _read(self, name: str) -> str:
        for folder in (self._folder, *self._folder.parents):
            of_hugo = (file for p in _PLACES for file in sorted(folder.glob(f"{p}/{name}.html")))
            for file in filter(Path.is_file, [folder / "_includes" / name, *of_hugo]):
                check_not_output(file)
                return file.read_text("utf-8", "replace") if file.stat().st_size <= _LARGEST else ""
            if (folder / ".git").exists():
                break
        return ""

    def get(self, name: str, slots: Slots) -> Definition | None:
        if name not in self._templates and _NAME.fullmatch(name):
            with suppress(OSError):
                self._templates[name] = self._read(name)
        if "<img" not in (template := self._templates.get(name, "")):
            return None
        own = Slots()
        html = _CODE.sub(lambda code: f" {own.add(code[0])} ", template)
        if (image := LexborHTMLParser(html).css_first("img")) is None:
            return None
        given = image.attributes
        source, alt = (own.restored(given.get(key) or "") for key in ("src", "alt"))
        alts, otherwise = _parameters(alt, template), alt if "alt" in given else None
        if own.computes(given["alt"] or "" if "alt" in given else " ".join(given)):
            otherwise = None if alts else slots.add(alt)
        return Definition(_parameters(source, template), alts, otherwise)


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
        if image := shown_by(Call(name, options), slots):
            return image.tag(line, "directive")
        is_like_one = name in _DRAWINGS or name in ("image", "figure")
        has_file = named_file(Call(name, options, [argument]), slots)
        return unread_tag(line, f"{name} {argument}") if is_like_one or has_file else ""
