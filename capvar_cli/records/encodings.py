"""Bytes as text. JSON shows its encoding in its first bytes, and chardet tells that of the rest."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from capvar_cli import limits
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.sources import Source

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def check_encoding(encoding: str | None) -> None:
    try:
        b"a ".decode(encoding or "utf-8", "ignore")
    except LookupError:
        raise UsageError(f"--encoding {encoding} is unknown. Try cp1251 or shift_jis.") from None


def _decode(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """What comes before a fault is given first, so that the fault's line can be named."""
    try:
        yield from codecs.iterdecode(chunks, encoding)
    except UnicodeDecodeError as error:
        yield error.object[: error.start].decode(encoding, "ignore")
        raise


def json_chunks(source: Source) -> Iterator[bytes]:
    """As UTF-8, without a leading mark."""
    chunks, start = source.raw_chunks(), b""
    while len(start) < 4 and not start.endswith(b"}\n") and (chunk := next(chunks, b"")):
        start += chunk
    encoding = source.encoding or json.detect_encoding(start)
    if encoding in ("utf-8", "utf-8-sig"):
        yield from chain([start.removeprefix(codecs.BOM_UTF8)], chunks)
        return
    try:
        yield from (text.encode() for text in _decode(chain([start], chunks), encoding))
    except UnicodeError as error:
        raise CapvarError(
            f"{source.name}: this starts as {encoding.upper()} but is cut off or mixes "
            "encodings. Save it again as UTF-8."
        ) from error


def _is_partly_utf8(sample: bytes) -> bool:
    """As when `cat` has joined two files. A code page would garble those lines."""
    lines = [line for line in sample.splitlines() if not line.isascii()]
    valid = sum(line.decode(errors="ignore").encode() == line for line in lines)
    return 4 * valid > len(lines)


def decoded(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    for chunk in () if encoding else chunks:
        # Plain ASCII says nothing of the encoding, so the choice waits for another byte.
        if chunk.isascii() and b"\0" not in chunk:
            yield chunk.decode()
            continue
        import chardet

        sample = b"".join([chunk, *islice(chunks, 2)])
        found = chardet.detect(
            sample, max_bytes=len(sample), prefer_superset=True, compat_names=False
        )
        encoding = found["encoding"] or "utf-8"  # what is no text then fails as such
        if not encoding.startswith("utf") and _is_partly_utf8(sample):
            encoding = "utf-8"  # which fails at the line where it changes
        if not encoding.startswith("utf"):
            words = re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}", sample.decode(encoding, "replace"))
            log.warn(
                f"{name} is not UTF-8, and is read as {encoding}: {', '.join(words[:3])}. If that "
                "looks wrong, save it as UTF-8, or give `capvar import` its --encoding."
            )
        chunks = chain([sample], chunks)
        break
    yield from _decode(chunks, encoding or "utf-8")


def text_lines(path: Path | Source, encoding: str | None = None) -> Iterator[str]:
    """Lines with their ends. Only CR and LF end one; U+2028 and form feeds are text."""
    source = path if isinstance(path, Source) else Source(path)
    number, pending, size = 0, [""], 0
    try:
        for chunk in decoded(source.raw_chunks(), source.name, encoding or source.encoding):
            if "\0" in chunk:
                raise CapvarError(f"{source.name} is not a text file. Export it as CSV or JSONL.")
            pending.append(chunk)
            size += len(chunk)
            if "\n" in chunk or "\r" in chunk:
                lines = _LINE.findall("".join(pending))
                pending = [] if lines[-1].endswith("\n") else [lines.pop()]
                size = sum(map(len, pending))
                number += len(lines)
                yield from (line.removeprefix("\ufeff") for line in lines)
            if size > limits.LINE_BYTES:
                raise CapvarError(
                    f"{source.name}, line {number + 1}: this line is over the limit of "
                    f"{limits.LINE_BYTES >> 20} MB. Check the file's format."
                )
    except UnicodeDecodeError as error:
        raise CapvarError(
            f"{source.name}, line {number + 1}: this is not a text file, or its encoding changes "
            "here. Export it as CSV or JSONL in UTF-8."
        ) from error
    yield from _LINE.findall("".join(pending).removeprefix("\ufeff"))
