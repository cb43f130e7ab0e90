"""`extract`: a record for each text of each image on a page."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from capvar_cli.alttext.documents import read_pages
from capvar_cli.alttext.phrases import is_filler, points_to_caption
from capvar_cli.alttext.uses import Page, Use
from capvar_cli.errors import BadRecordError
from capvar_cli.records import log
from capvar_cli.records.record import Located, Record
from capvar_cli.records.signatures import signature
from capvar_cli.text.languages import normalise_language

SHORTEST_TEXT = 3
SHOWN_UNREAD = 20
SHOWN_ENDINGS = 4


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


def _records(use: Use, page: Page, number: int, language: str | None) -> Iterator[Record]:
    with suppress(BadRecordError):
        language = normalise_language(use.lang or "")
    start = {"image": use.image, "lang": language}
    rest = {
        **{"alt_status": use.alt_status, "context": use.context, "article": page.article},
        **{"pair": f"{page.article}#{number}", "url": use.url, "path": use.path},
        **{"media": use.media, "markup": use.markup, "file": page.file, "line": use.line},
        **{"flags": use.flags, "ignored_rules": use.ignored_rules},
    }
    texts = {"description": use.description, "caption": use.caption}
    for text_fields in [{"kind": kind, "text": text} for kind, text in texts.items() if text] or [
        {}
    ]:
        fields = {name: value for name, value in (start | text_fields | rest).items() if value}
        yield Located(fields, f"{page.file}, line {use.line}")


def _count_misses(passed_over: Counter[str], unread: int) -> None:
    """At the end of the closing line, with the way to see what they hold."""
    endings = [ending for ending, _ in passed_over.most_common(SHOWN_ENDINGS)]
    named = " ".join(endings) + " ..." * (len(passed_over) > SHOWN_ENDINGS)
    remedy = "; audit the built site to check every image"
    log.count(f"files passed over ({named}){remedy * (not unread)}", passed_over.total())
    log.count(f"that looked like an image but could not be read{remedy}", unread)


def extract_images(
    paths: Iterable[Path | str],
    *,
    form: str | None = None,
    language: str | None = None,
    base_url: str = "",
    paired: bool = False,
    ignored: Container[Path] = (),
) -> Iterator[Record]:
    """`language` is for pages that state none. `base_url` is where the folder is published."""
    made_by = {"extract": signature(filters="concadia" if paired else None)}
    passed_over, unread = Counter[str](), 0
    pages = read_pages(map(Path, paths), form, base_url, ignored, passed_over)
    for page in log.progress(pages, unit="pages"):
        log.count("pages")
        if page.fault:
            faulty = Located({"article": page.article}, page.file)
            yield from log.failed(faulty, BadRecordError(page.fault))
            continue
        for use in page.uses:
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
            for record in _records(use, page, number, language):
                record["made_by"] = made_by
                yield record
    _count_misses(passed_over, unread)
