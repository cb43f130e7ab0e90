"""`extract`: find the pages, read each in its format, and write a record for each image's texts."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import cast
from urllib.parse import urljoin

import webencodings

from capvar_cli import limits
from capvar_cli.alttext.markdown import markdown_html
from capvar_cli.alttext.notebooks import notebook_parts
from capvar_cli.alttext.phrases import is_filler, points_to_caption
from capvar_cli.alttext.rst import rst_html
from capvar_cli.alttext.shortcodes import site_template
from capvar_cli.alttext.tags import MEDIA_ENDINGS, Slots
from capvar_cli.alttext.templates import jsx_html, masked
from capvar_cli.alttext.uses import ImageRecord, Page, Use, apply_comments, locate, without_login
from capvar_cli.alttext.webpages import html_uses
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log
from capvar_cli.records.files import is_image
from capvar_cli.records.record import Located
from capvar_cli.records.signatures import signature
from capvar_cli.records.sources import CHUNK_BYTES, Source, check_not_output, decoded
from capvar_cli.text.languages import normalise_language

SHORTEST_TEXT = 3
SHOWN_UNREAD = 20
SHOWN_ENDINGS = 4
ENDINGS = {
    "html": "html htm xhtml njk liquid jinja jinja2 j2 hbs mustache ejs erb twig gohtml php webc",
    "component": "vue svelte astro",
    "markdown": "md markdown mdown mkd myst rmd",
    "mdx": "mdx",
    "quarto": "qmd",
    "rst": "rst rest",
    "notebook": "ipynb",
    "jsx": "jsx tsx",
    "script": "js",  # a page only if it has images in JSX
}
_FORMATS = {ending: form for form, endings in ENDINGS.items() for ending in endings.split()}
# Without an ending, the first of these that a file's start matches tells its format.
_SIGNS = [
    ("html", r"(?i)\A\s*<(?:!doctype html|html)"),
    ("mediawiki", r"<(?:!DOCTYPE )?mediawiki[\s>]"),
    ("notebook", r'\A\s*\{\s*"(?:cells|nbformat)"\s*:'),
    ("rst", r"(?m)^\.\. +(?:\|.*\| +)?[\w:-]+::"),
    ("markdown", r"\A(?:# |---\r?\n)|!\[[^\[\]]*\]\("),
    ("html", r"(?i)<(?:html|body|img|figure|div|p|svg|input|object|picture|meta)[\s>]"),
    ("html", r"(?i)<!doctype html[\s>]|\A\s*<[a-z!]"),
    ("markdown", r"!\[|\{\{<|\{%|```"),
]
_SNIFFED = 4096
_CHARSET = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*[\"']?\s*([\w:.-]+)",
    re.IGNORECASE | re.DOTALL,
)
_NO_PAGES = [*MEDIA_ENDINGS, *"svg ico css scss sass less map woff woff2 ttf otf eot".split()]
_NOT_OF_THE_SITE = ("node_modules", "__MACOSX", "__pycache__")
_FIELDS = (
    "image lang kind text alt_status context article pair src url path media markup file line "
    "flags ignored_rules made_by"
).split()


def _ending(file: Path) -> str:
    return Path(re.sub(r"\.(?:gz|bz2|xz|zst)$", "", file.name.lower())).suffix[1:]


def _reads_as(start: bytes, encoding: str) -> bool:
    with suppress(UnicodeError):
        codecs.getincrementaldecoder(encoding)().decode(start)
        return True
    return False


def _declared_encoding(start: bytes) -> str | None:
    """What an HTML page says of itself, by the names that browsers know. None leaves it open."""
    found = webencodings.lookup(next(filter(None, _CHARSET.findall(start)), b"").decode())
    if found is None or found.name.startswith(("utf", "replacement", "x-user")):
        return None
    # Saved again as UTF-8, a page often keeps its old `meta`. Latin-1 never passes for UTF-8.
    is_stale = found.name == "windows-1252" and _reads_as(start, "utf-8")
    encoding: str = {"gbk": "gb18030"}.get(found.name, found.codec_info.name)
    is_overruled = is_stale or start.startswith(codecs.BOM_UTF8)
    return encoding if _reads_as(start, encoding) and not is_overruled else None


def _chunks(source: Source, form: str | None) -> Iterator[str]:
    raw, start = source.raw_chunks(), b""
    while len(start) < CHUNK_BYTES and (chunk := next(raw, None)) is not None:
        start += chunk
    encoding = _declared_encoding(start) if form in ("html", None) else None
    yield from decoded(chain([start], raw), source.name, encoding)


def _whole(chunks: Iterable[str]) -> str:
    parts, size = [], 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limits.LINE_BYTES:
            raise BadRecordError(f"it is over the limit of {limits.LINE_BYTES >> 20} MB. Split it.")
        if "\0" in chunk:
            raise BadRecordError("this is not a text file. Save it as UTF-8, or leave it out.")
        parts.append(chunk)
    return re.sub(r"\r\n?", "\n", "".join(parts)).removeprefix("\ufeff")


def _uses(text: str, form: str, slots: Slots) -> tuple[list[Use], str]:
    """A page's uses, each with its address as written, and its `base`."""
    if form == "notebook":
        return list(_in_notebook(text)), ""
    if is_markdown := form in ("markdown", "mdx", "quarto"):
        html = markdown_html(text, form, slots)
    elif form == "rst":
        html = rst_html(text, slots)
    elif form in ("jsx", "script"):
        has_jsx = form == "jsx" or re.search(r"<\w*[iI]ma?ge?\s", text)
        html = jsx_html(text, slots) if has_jsx else ""
    else:  # a notebook's `output` is capvar's own HTML
        html = text if form == "output" else masked(text, form, slots)
    uses, base = html_uses(html, slots)
    apply_comments(text, uses)
    return uses, "" if is_markdown else base


def _in_notebook(text: str) -> Iterator[Use]:
    for part in notebook_parts(text):
        for use in _uses(part.text, part.form, Slots())[0]:
            use.line = part.lines[min(use.line, len(part.lines)) - 1]
            if use.image.startswith("attachment:"):
                use.image, use.content = "", str(part.attachments.get(use.image[11:], use.image))
            yield use


@dataclass
class Site:
    """The pages in some files and folders."""

    paths: Iterable[Path]
    ignores: Callable[[Path], bool]
    form: str | None = None  # of named files, and in folders of those whose ending leaves it open
    base_url: str = ""

    def __post_init__(self) -> None:
        self.passed_over = Counter[str]()  # by ending
        self.logins: dict[str, str] = {}  # a `url`, and it with its password
        self._template = cache(site_template)

    def __iter__(self) -> Iterator[Page]:
        for path in self.paths:
            if path.is_dir():
                yield from self._in_folder(path)
            elif str(path) != "-" and self.ignores(path):
                log.count("pages ignored")
            else:
                # Pages that are named one by one share a root, so that an image has one id.
                root = path.parent if path.is_absolute() or self.base_url else Path()
                yield from self._in_file(path, root, self.form or _FORMATS.get(_ending(path)))

    def _walk(self, folder: Path, locked: list[OSError]) -> Iterator[Path]:
        """The files in name order, without what is hidden or installed."""
        for parent, children, names in os.walk(folder, onerror=locked.append):
            children[:] = sorted(
                name
                for name in children
                if not name.startswith(".")
                and name not in _NOT_OF_THE_SITE
                and not os.path.exists(Path(parent, name, "pyvenv.cfg"))  # noqa: PTH110
            )
            links = (name for name in children if Path(parent, name).is_symlink())
            self.passed_over.update("linked folders" for _ in links)
            yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))

    def _in_folder(self, folder: Path) -> Iterator[Page]:
        has_pages, locked = False, list[OSError]()
        for file in self._walk(folder, locked):
            ending = _ending(file)
            form = self.form if self.form and ending in ("md", "txt") else _FORMATS.get(ending)
            is_asset = is_image(file) or ending in _NO_PAGES
            has_pages = has_pages or bool(form)
            if form or is_asset:
                check_not_output(file)
            if self.ignores(file):
                log.count("pages ignored", 1 if form else 0)
            elif form and not file.is_file():
                yield Page(str(file), str(file), [], "it is a broken link, or no file. Mend it.")
            elif form:
                yield from self._in_file(file, folder, form)
            elif not is_asset:
                self.passed_over[f".{ending}" if ending else file.name] += 1
        for error in locked:
            if not self.ignores(Path(name := error.filename, "index.html")):
                yield Page(name, name, [], f"{error.strerror}. Open the folder, or --ignore it.")
        if not has_pages and not locked:
            others = f", only {', '.join(list(self.passed_over)[:5])}" if self.passed_over else ""
            raise CapvarError(
                f"{folder} holds no page that extract reads{others}. Give it the built site, or "
                "name a dump's file itself."
            )

    def _in_file(self, file: Path, root: Path, form: str | None) -> Iterator[Page]:
        source, start = Source(file), ""
        if source.is_terminal():
            log.say("waiting for a dump or a page on stdin (Ctrl-D ends), or name a file.")
        page, chunks = Page(source.name, source.name, []), _chunks(source, form)
        try:
            while len(start) < _SNIFFED and (chunk := next(chunks, None)) is not None:
                start += chunk
            if not start.strip():
                return
            form = form or next((name for name, sign in _SIGNS if re.search(sign, start)), None)
            if not form:
                raise CapvarError(
                    f"{source.name} is in no format that extract knows. Name its format with "
                    "--from, or use `capvar import` for tables and datasets."
                )
            if form == "mediawiki":
                from capvar_cli.alttext.mediawiki import Dump  # its word lists load slowly

                yield from Dump(source.name).pages(chain([start], chunks))
                return
            slots = Slots(partial(self._template, file.parent.absolute()))
            page.uses, base = _uses(_whole(chain([start], chunks)), form, slots)
            if self.base_url:
                url = urljoin(f"{self.base_url.rstrip('/')}/", file.relative_to(root).as_posix())
                base = urljoin(url, base)
            for use in page.uses:
                locate(use, base, file, root)
        except UnicodeError:
            page.fault = "its encoding is mixed, or it is no text file. Save it as UTF-8."
        except RecursionError:
            page.fault = "its markup is nested too deep. Close what is left open."
        except (BadRecordError, ValueError) as error:
            page.fault = str(error)
        if form != "script" or any(use.alt_status != "unread" for use in page.uses):
            yield page


def _unpaired(use: Use) -> str | None:
    """The first of Concadia's filters that the use fails."""
    texts = (use.description, use.caption)
    if use.media != "image":
        return "audio or video"
    if not all(texts):
        return "without alt text" if use.caption else "without a caption"
    if min(map(len, texts)) < SHORTEST_TEXT:
        return f"under {SHORTEST_TEXT} characters"
    if points_to_caption(use.description):
        return "pointing to the caption"
    return "with a filler" if any(map(is_filler, texts)) else None


def extract_images(site: Site, language: str | None, paired: bool) -> Iterator[ImageRecord]:
    """`language` is for pages that state none."""
    made_by, unread = {"extract": signature(filters="concadia" if paired else None)}, 0
    for page in log.progress(site, unit="pages"):
        log.count("pages")
        if page.fault:
            faulty = cast(ImageRecord, Located({"article": page.article}, page.file))
            yield from log.failed(faulty, BadRecordError(page.fault))
            continue
        for use in page.uses:
            use.image, use.content = without_login(use.image), without_login(use.content)
            if use.url and (url := without_login(use.url)) != use.url:
                site.logins[url], use.url = use.url, url
            if use.alt_status == "unread" and not use.ignored_rules:
                unread += 1
                if unread <= SHOWN_UNREAD:
                    log.warn(f"{page.file}:{use.line}: not read as an image: {use.content}")
        for number, use in enumerate((u for u in page.uses if u.alt_status != "unread"), 1):
            log.count("images")
            if paired and (reason := _unpaired(use)):
                log.count(f"left out ({reason})")
                continue
            log.count("with a caption", bool(use.caption))
            log.count("with alt text", bool(use.description))
            log.count("with computed alt text", use.alt_status == "computed")
            known = vars(use) | vars(page) | {"pair": f"{page.article}#{number}", "lang": language}
            with suppress(BadRecordError):
                known["lang"] = normalise_language(use.lang or "")
            for kind in [kind for kind in ("description", "caption") if known[kind]] or [""]:
                known.update(kind=kind, text=known.get(kind), made_by=made_by)
                given = {name: known[name] for name in _FIELDS if known[name]}
                yield cast(ImageRecord, Located(given, f"{page.file}, line {use.line}"))
    endings = [ending for ending, _ in site.passed_over.most_common()]
    named = " ".join([*endings[:SHOWN_ENDINGS], "..."] if endings[SHOWN_ENDINGS:] else endings)
    remedy = "; audit the built site to check every image"
    log.count(f"files passed over ({named}){'' if unread else remedy}", site.passed_over.total())
    log.count(f"that looked like an image but could not be read{remedy}", unread)
