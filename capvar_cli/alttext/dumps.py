"""The articles of a MediaWiki XML dump, streamed."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.parsers import expat

from capvar_cli import limits
from capvar_cli.alttext.uses import Page
from capvar_cli.alttext.wikitext import PageReader
from capvar_cli.alttext.wikiwords import Wiki
from capvar_cli.errors import BadRecordError, CapvarError
from capvar_cli.records import log

_KEPT = ("title", "ns", "text", "base", "dbname", "namespace")
# Expat reads an unfinished tag again with every chunk.
_LONGEST_TAG = 1 << 20


class _Article(NamedTuple):
    title: str
    text: str
    line: int


class _Dump:
    def __init__(self, name: str) -> None:
        self._name = name
        self.articles: list[_Article] = []
        self.language, self.namespaces, self.fields = "", dict[str, str](), dict[str, str]()
        self._pieces: list[str] | None = None
        self._depth = self._size = self._text_line = self._fed = 0
        self._key = ""
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        parser.StartDoctypeDeclHandler = self._refuse_doctype

    def _fault(self, cause: str) -> CapvarError:
        return CapvarError(f"{self._name}, line {self._parser.CurrentLineNumber}: {cause}")

    def _refuse_doctype(self, *_: object) -> None:
        raise self._fault("a DOCTYPE can declare entities, and no dump has one. Remove it.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise self._fault(f"tags are nested over {limits.NESTING} deep. This is no real dump.")
        if tag in _KEPT:
            self._pieces, self._size, self._key = [], 0, attributes.get("key", "")
        if tag == "text":
            self._text_line = self._parser.CurrentLineNumber
        elif tag == "redirect":
            self.fields[tag] = ""
        elif tag == "mediawiki":
            self.language = attributes.get("xml:lang", "")

    def _characters(self, text: str) -> None:
        if self._pieces is not None:
            self._pieces.append(text)
            self._size += len(text)
            if self._size > limits.LINE_BYTES:
                raise self._fault(f"a page is over the limit of {limits.LINE_BYTES >> 20} MB.")

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if tag in _KEPT and self._pieces is not None:
            # Of several revisions, the last one stays.
            text, self._pieces = "".join(self._pieces), None
            self.namespaces.update({self._key: text} if tag == "namespace" else {})
            self.fields[tag] = text
        elif tag == "page":
            title, text = self.fields.pop("title", ""), self.fields.pop("text", "")
            prefix, colon, _ = title.partition(":")  # old dumps have no `ns`
            is_other = colon and prefix in self.namespaces.values()
            namespace = self.fields.pop("ns", "other" if is_other else "0").strip()
            has_mark = self.fields.pop("redirect", None) is not None
            if namespace != "0":
                log.count("pages that are no articles")
            elif has_mark or re.match(r"\s*#redirect", text, re.IGNORECASE):
                log.count("redirects")
            else:
                self.articles.append(_Article(title, text, self._text_line))

    def feed(self, chunk: bytes, is_last: bool = False) -> None:
        try:
            self._parser.Parse(chunk, is_last)
        except expat.ExpatError as error:
            cause = "the dump is cut off" if is_last else expat.ErrorString(error.code)
            raise self._fault(
                f"{cause}. The records so far are complete. Download the dump again."
            ) from None
        self._fed += len(chunk)
        if self._fed - self._parser.CurrentByteIndex > _LONGEST_TAG:
            raise self._fault("a tag does not end. This is no real dump.")


def dump_pages(chunks: Iterable[bytes], name: str) -> Iterator[Page]:
    dump, reader = _Dump(name), None

    def finished() -> Iterator[Page]:
        nonlocal reader
        articles, dump.articles = dump.articles, []
        for title, text, line in articles:
            if not reader:
                dump.language = dump.language or dump.fields.get("dbname", "").partition("wik")[0]
                base = dump.fields.get("base", "").strip()
                reader = PageReader(Wiki(dump.language.lower(), dump.namespaces, base))
            try:
                page = Page(title, name, reader.uses(text))
            except BadRecordError as error:
                page = Page(title, f"{name}, line {line}", [], str(error))
            for use in page.uses:
                use.line, use.lang = use.line + line, dump.language
            yield page

    try:
        for chunk in chunks:
            dump.feed(chunk)
            yield from finished()
        dump.feed(b"", is_last=True)
    except CapvarError:
        yield from finished()
        raise
    yield from finished()
