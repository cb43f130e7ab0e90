"""Shortcodes, components and directives: which of their arguments give an image and its texts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

from capvar_cli.alttext.tags import IMAGE_ENDING, Image, Slots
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
_DASHED_ALT = re.compile(r" --alt (.*?)(?= --\w|$)")
_BARE_FILE_AND_TEXT = re.compile(rf"\s*([^\s\"',=]+{IMAGE_ENDING}) (?=.* [^\W\d])(\w[^\"=]*)")
_NO_VARIABLE = re.compile(rf"\S*{IMAGE_ENDING}|[\d.]+\w*%?|\[.*|left|right|center")
_OUTPUT = r"\{\{[^{}]*\}\}"
_LARGEST = 100_000
_NAME = re.compile(r"\w[\w-]*(?:/\w[\w-]*)*(?:\.\w+)?")
_CODE = re.compile(r"\{\{[^{}]*\}\}|\{%[^%]*%\}")
_PARAMETER = re.compile(r"(?:\binclude\.|\.Get\s+\"?|\.Params\.)([\w-]+)")
_ASSIGNMENT = re.compile(r"(?:\bassign\s+(\w+)|(\$\w+))\s*:?=([^{}]*)")
_PLACES = ("layouts/shortcodes", "layouts/_shortcodes", "themes/*/layouts/*shortcodes")


def key_of(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def is_image_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name.rpartition("/")[2])]
    is_image = any(map(_IMAGE_WORD.fullmatch, words)) and not name.startswith("end")
    return is_image and (_OTHER_WORDS.isdisjoint(words) or "with" in words)


def site_template(folder: Path, name: str) -> str:
    """The include or shortcode of that name that a page in the folder can call, if any."""
    with suppress(OSError):
        for top in (folder, *folder.parents) if _NAME.fullmatch(name) else ():
            of_hugo = (file for at in _PLACES for file in sorted(top.glob(f"{at}/{name}.html")))
            for file in filter(Path.is_file, [top / "_includes" / name, *of_hugo]):
                check_not_output(file)
                return file.read_text("utf-8", "replace") if file.stat().st_size <= _LARGEST else ""
            if (top / ".git").exists():
                break
    return ""


def _parameters(code: str, template: str) -> list[str]:
    """Those that the code reads, itself or through variables. They are names or positions."""
    assignments, pieces = _ASSIGNMENT.findall(template), [code]
    for piece in pieces:
        names = set(re.findall(r"(?<![\w.\"])\$?\w+", piece))
        found = (value for liquid, go, value in assignments if (liquid or go) in names)
        pieces.extend(value for value in found if value not in pieces)
    return _PARAMETER.findall(" ".join(pieces))


class Call:
    def __init__(
        self, name: str, slots: Slots, named: dict[str, str], positional: Sequence[str] = ()
    ) -> None:
        self.name, self._slots, self._positional = name, slots, positional
        self.named = {key_of(key): value for key, value in named.items()}

    def first(self, *keys: str) -> str | None:
        given = {str(at): value for at, value in enumerate(self._positional)} | self.named
        return next((given[key] for key in map(key_of, keys) if key in given), None)

    def file(self) -> str | None:
        """The first argument that is an image's file. What a link leads to is not shown."""
        named = [v for key, v in self.named.items() if key not in ("href", "to", "link", "target")]
        values = [self.first(*_SOURCES) or "", *self._positional, *named]
        return next((v for v in values if _FILE.search(self._slots.address(v) or "")), None)

    def _by_position(self, source: str) -> str | None:
        """The first text after the file, or else one before it that is more than a class's name."""
        values = self._positional
        at = values.index(source) if source in values else -1
        texts = [*values[at + 1 :], *(value for value in values[: max(at, 0)] if " " in value)]
        fitting = (t for t in texts if not _LAYOUT.fullmatch(t) and not _FILE.search(t))
        return next(fitting, None)

    def image(self) -> Image | None:
        """Going by the usual names of shortcodes and of their arguments."""
        alt, caption = self.first(*_ALTS), self.first(*_CAPTIONS) or ""
        if not is_image_name(self.name):
            source = self.file() or self.first("src", "image", "img")
            return Image(source, alt, caption) if source and alt is not None else None
        if not (source := self.file() or self.first(*_SOURCES, "0")):
            return None
        if alt is None:
            alt = self.first("description", "desc")
        return Image(source, self._by_position(source) if alt is None else alt, caption)

    def defined_image(self) -> Image | None:
        """Going by what the site's own template does with the arguments."""
        if "<img" not in (template := self._slots.template_of(self.name)):
            return None
        own = Slots()
        html = _CODE.sub(lambda code: f" {own.add(code[0])} ", template)
        image = LexborHTMLParser(html).css_first("img")
        given = image.attributes if image else {}
        address, text = (own.restored(given.get(key) or "") for key in ("src", "alt"))
        if not (source := self.first(*_parameters(address, template))):
            return None
        names, otherwise = _parameters(text, template), text if "alt" in given else None
        if own.computes(given["alt"] or "" if "alt" in given else " ".join(given)):
            names, otherwise = (names, None) if names else (_ALTS, self._slots.add(text))
        alt = self.first(*names)
        return Image(source, otherwise if alt is None else alt, self.first(*_CAPTIONS) or "")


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
        value = slots.hiding(_OUTPUT, value)
        if match["key"]:
            named[match["key"]] = value
        else:
            positional.append(value)
    return Call(name, slots, named, positional)


def call_in(tag: str, slots: Slots) -> Call | None:
    tag = " ".join(tag.split())
    if macro := _MACRO.fullmatch(tag):
        return arguments(macro[1], macro[2].strip("{} \n"), slots, True)
    if not (match := _TAG.fullmatch(tag)):
        return None
    name, rest = match[1], match[2].rstrip()
    if name in ("include", "include_relative", "include_cached", "render", "partial") and rest:
        included, _, rest = rest.strip().partition(" ")
        name = included.strip("\"',")
        rest = re.sub(r"^with\b|^\s*,|(?<!\{)\{\s|\s\}(?!\})", " ", rest)
    # Jekyll's picture tag has --alt, and Hexo's tags take the rest of the line.
    if dashed := _DASHED_ALT.search(rest):
        call = arguments(name, rest[: dashed.start()], slots, True)
        call.named["alt"] = slots.hiding(_OUTPUT, (_unquoted(dashed[1]) or dashed[1]).strip('"'))
        return call
    if (bare := _BARE_FILE_AND_TEXT.fullmatch(rest)) and not re.search(r"\s'|\{", rest):
        return Call(name, slots, {}, bare.groups())
    return arguments(name, rest, slots, not tag.startswith("{{"))
