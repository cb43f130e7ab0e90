"""The figures of code cells in Quarto and R Markdown, and the cells of Jupyter's notebooks."""

import json
import json.scanner
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, cycle
from typing import Any, NamedTuple

import yaml

from capvar_cli.alttext.shortcodes import arguments, key_of
from capvar_cli.alttext.tags import IMAGE_FILE, Image, Slots, unread_lines
from capvar_cli.errors import BadRecordError

_OPTION = re.compile(r"^(?:#|//|%%)\| ?(.*)", re.MULTILINE)
_PRINTED = re.compile(r"<img\s[^<>]*src=|!\[[^\[\]]*\]\(")  # when the code is run
_COMMENT = re.compile(r"^# *(capvar-ignore[\w :,-]*)", re.MULTILINE)
_RAW_FORMATS = {"text/html": "html", "text/restructuredtext": "rst", "text/x-rst": "rst"}
_OUTPUT_FORMATS = {"text/html": "html", "text/markdown": "markdown"}


def _options(code: str, header: str, slots: Slots) -> defaultdict[str, list[str]]:
    """A cell's `#| fig-alt: ...` and knitr's `{r, fig.alt="..."}`, with a text for each figure."""
    lines = slots.hiding(r"!expr\b.*", "\n".join(_OPTION.findall(code)))
    stated, options = None, defaultdict[str, list[str]](list)
    with suppress(yaml.YAMLError):
        stated = yaml.load(lines, yaml.BaseLoader)
    if not isinstance(stated, dict):
        header, stated = f"{header} {lines}", {}
    for key, value in (arguments("", header, slots, True).named | stated).items():
        values = value if isinstance(value, list) else [value]
        options[key_of(str(key))] = [text for text in values if isinstance(text, str)]
    return options


def cell_html(code: str, header: str, line: int, slots: Slots, is_quarto: bool) -> str:
    options = _options(code, header, slots)
    switches = map(slots.restored, options["eval"] + options["include"])
    if any(switch.strip("{} ").lower() in ("false", "f") for switch in switches):
        return ""
    captions = options["figcap"]
    alts = options["figalt"] or ([] if is_quarto else captions)  # knitr falls back on the caption
    files = IMAGE_FILE.findall(" ".join(re.findall(r"include_graphics\(([^()]*)", code)))
    labels = [label for label in options["label"] if label.startswith("fig-")]
    html, content = unread_lines(code, line + 1, _PRINTED), slots.restored(_OPTION.sub("", code))
    figures = zip(cycle(files or [""]), cycle(alts or [None]), cycle(captions or [""]))
    for at in range(max(map(len, (alts, captions, files, labels[:1])))):
        html += Image(*next(figures), f"{at} {content}").tag(line, "cell")
    return html


class Part(NamedTuple):
    form: str
    text: str
    lines: list[int]  # in the file, for each line of the text
    attachments: dict[str, Any]


class _Placed(str):
    line = 1


def _parsed(text: str) -> Any:
    """With strings that know their line."""
    ends = list(accumulate(len(line) + 1 for line in text.split("\n")))
    decoder: Any = json.JSONDecoder(strict=False)
    read = decoder.parse_string

    def placed(source: str, at: int, strict: bool) -> tuple[str, int]:
        found, end = read(source, at, strict)
        string = _Placed(found.encode(errors="replace").decode())
        string.line = bisect(ends, at) + 1
        return string, end

    decoder.parse_string = placed
    decoder.scan_once = vars(json.scanner)["py_make_scanner"](decoder)
    return decoder.decode(text)


def _part(form: str, source: Any, attachments: Any = None) -> Part:
    pieces: list[Any] = [source] if isinstance(source, str) else source
    lines = [pieces[0].line if pieces else 1]
    for piece, following in zip(pieces, [*pieces[1:], *pieces[-1:]], strict=True):
        lines += [piece.line] * piece.count("\n")
        lines[-1] = following.line if piece.endswith("\n") else lines[-1]
    return Part(form, "".join(pieces).replace("\r", ""), lines, dict(attachments or {}))


def _outputs(cell: Any) -> Iterator[Part]:
    code, slots = _part("", cell.get("source", [])), Slots()
    options, metadata = _options(code.text, "", slots), cell.get("metadata", {})
    if any(re.fullmatch("remove[-_](cell|output)", tag) for tag in metadata.get("tags", ())):
        return
    myst, drawn = metadata.get("mystnb") or metadata.get("render") or {}, 0
    if not cell.get("outputs") and (printed := unread_lines(code.text, 1, _PRINTED)):
        yield Part("output", printed, code.lines, {})
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        kind = next((kind for kind in data if kind.startswith("image/")), None)
        if written := next((kind for kind in _OUTPUT_FORMATS if kind in data), None):
            yield _part(_OUTPUT_FORMATS[written], data[written])
        elif kind:
            stated = output.get("metadata", {})
            places = (stated.get(kind, {}), stated, myst.get("image", {}))
            alts = [*(place.get("alt") for place in places), *options["figalt"][drawn:]]
            alt = next((slots.restored(alt) for alt in alts if alt is not None), None)
            caption, *_ = *options["figcap"][drawn:], myst.get("figure", {}).get("caption", "")
            # Its pixels change with each run, so its code tells it apart.
            html = Image("", alt, slots.restored(caption), f"{drawn} {code.text}").tag(1, "output")
            comment = "".join(f"<!-- {text} -->" for text in _COMMENT.findall(code.text)[:1])
            yield Part("output", comment + html, code.lines[:1], {})
            drawn += 1


def notebook_parts(text: str) -> list[Part]:
    parts = []
    try:
        for cell in _parsed(text)["cells"]:
            metadata = cell.get("metadata", {})
            if cell["cell_type"] == "markdown":
                parts.append(_part("markdown", cell["source"], cell.get("attachments")))
            elif cell["cell_type"] == "code":
                parts += _outputs(cell)
            elif form := _RAW_FORMATS.get(metadata.get("raw_mimetype") or metadata.get("format")):
                parts.append(_part(form, cell["source"]))
    except json.JSONDecodeError as error:
        raise BadRecordError(
            f"at line {error.lineno}, the notebook is not JSON ({error.msg}). Mend it in an editor."
        ) from None
    except (LookupError, TypeError, AttributeError, ValueError):
        raise BadRecordError("this is no notebook of format 4. Save it again in Jupyter.") from None
    return parts
