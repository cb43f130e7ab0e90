"""`extract --download`: fetch each image once, and note beside it what is known of it."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import orjson
from PIL import Image

from capvar_cli import defaults
from capvar_cli.alttext import commons
from capvar_cli.alttext.fetcher import Fetcher
from capvar_cli.errors import BadRecordError
from capvar_cli.models.images import FORMATS
from capvar_cli.records import log
from capvar_cli.records.batches import batches
from capvar_cli.records.files import atomic_file, safe_name
from capvar_cli.records.record import Record, updated

NOTES = ".notes-v1"


@dataclass(frozen=True)
class DownloadSettings:
    folder: Path
    rate: float = defaults.REQUESTS_A_SECOND
    contact: str | None = None
    commons_api: str | None = None  # given, it is asked about the files of any wiki


def _ending(content: bytes) -> str:
    """By the content, since neither the address nor the server can be trusted."""
    with suppress(Exception), Image.open(io.BytesIO(content), formats=FORMATS) as image:
        return {"JPEG": "jpg", "MPO": "jpg"}.get(str(image.format), str(image.format).lower())
    start = content[:2048].lower()
    if b"<svg" in start and b"<html" not in start:
        return "svg"
    raise BadRecordError("what the server sends is no image. Check the address.")


class _Downloads:
    def __init__(self, settings: DownloadSettings) -> None:
        self._settings = settings
        self._fetcher = Fetcher(settings.rate, settings.contact)
        self._failures: dict[str, BadRecordError] = {}
        self._on_commons: dict[str, Record | None] = {}

    def _name(self, url: str) -> str:
        return safe_name(Path(unquote(url.partition("?")[0]).replace("\0", "")).stem, url)

    def _note_file(self, url: str) -> Path:
        return self._settings.folder / NOTES / f"{self._name(url)}.json"

    def _noted(self, url: str) -> Record | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            note: Record = orjson.loads(self._note_file(url).read_bytes())
            if note["file"] is None or (self._settings.folder / note["file"]).is_file():
                return note
        return None

    def _title(self, url: str) -> str | None:
        with suppress(ValueError):
            return commons.title_of(url, any_wiki=bool(self._settings.commons_api))
        return None

    def prepare(self, urls: Iterable[str]) -> None:
        new = (url for url in urls if url not in self._failures and not self._noted(url))
        titles = sorted({title for url in new if (title := self._title(url))})
        api = self._settings.commons_api or commons.API
        self._on_commons = commons.look_up(titles, api, self._fetcher) if titles else {}

    def _fetch(self, url: str) -> Record:
        title = self._title(url)
        about = self._on_commons[title] if title else {"download_url": url}
        if about and "error" in about:
            raise BadRecordError(about["error"])
        note: Record = {"file": None}
        self._note_file(url).parent.mkdir(parents=True, exist_ok=True)
        if about:
            content = self._fetcher.get(about["download_url"], "media" if title else "web")
            note = {"file": f"{self._name(url)}.{_ending(content)}", **(about if title else {})}
            with atomic_file(self._settings.folder / note["file"]) as file:
                file.write_bytes(content)
            log.count("downloaded")
        with atomic_file(self._note_file(url)) as file:
            file.write_bytes(orjson.dumps(note))
        return note

    def add_to(self, record: Record) -> list[Record]:
        url = record["url"]
        try:
            if url in self._failures:
                raise self._failures[url]
            note = self._noted(url) or self._fetch(url)
        except BadRecordError as error:
            self._failures[url] = error
            return log.failed(record, BadRecordError(f"no download: {error}"))
        if note["file"] is None:
            log.count("records left out (not on Commons)")
            return []
        path = self._settings.folder / note.pop("file")
        return [updated(record, path=str(path), **note)]


def download_images(records: Iterable[Record], settings: DownloadSettings) -> Iterator[Record]:
    def is_wanted(record: Record) -> bool:
        return "url" in record and record.get("media") == "image"

    downloads = _Downloads(settings)
    for batch in batches(records, commons.TITLES_PER_REQUEST):
        downloads.prepare(record["url"] for record in filter(is_wanted, batch))
        for record in batch:
            yield from downloads.add_to(record) if is_wanted(record) else [record]
