"""`extract --download`: fetch each image once and politely, and note what is known of it."""

import io
import ipaddress
import re
import socket
import ssl
import time
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import quote, unquote, urlencode, urljoin, urlsplit
from urllib.robotparser import RobotFileParser

import orjson
import requests
import urllib3
from PIL import Image
from selectolax.lexbor import LexborHTMLParser

from capvar_cli import __version__, limits
from capvar_cli.alttext.uses import ImageRecord, without_login
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.models.images import FORMATS
from capvar_cli.records import log
from capvar_cli.records.files import atomic_file, safe_name
from capvar_cli.records.record import Record, updated
from capvar_cli.records.sources import CHUNK_BYTES, check_not_output
from capvar_cli.records.streams import batches

NOTES = ".notes-v1"
AGENT = "capvar-bot"
RETRIES, REDIRECTS = 3, 5
SILENCE_SECONDS, TOTAL_SECONDS, LONGEST_WAIT = 30, 180, 120
UNREACHABLE_IN_A_ROW = 10

WIKIMEDIA = re.compile(
    r"(.+\.)?wik(imedia|ipedia|tionary|ibooks|inews|iquote|isource|iversity|ivoyage)\.org"
)
# Wikimedia's robot policy and rate limits, which hold whatever --rate says.
PAUSES = {"api": 0.31, "media": 0.06, "web": 0}  # under 200 a minute, and under 20 a second
SLOW_ANSWER_SECONDS, SECONDS_OF_REST = 1, 5
MEDIA_BYTES_A_SECOND = 25_000_000 / 8
REFUSED_IN_A_ROW = 3
THUMBNAIL_WIDTH = 960  # it serves only certain widths, and asks programs not to take originals

COMMONS_API = "https://commons.wikimedia.org/w/api.php"
TITLES_PER_REQUEST = 50
LONGEST_TITLES = 6000  # in an address, of which servers take about 8 kB
LONGEST_TITLE_BYTES = len("File:") + 255
_WIKI_FILE = re.compile(
    r"Special:FilePath/([^/]+)$|/wikipedia/(?:(commons)|[\w-]+)/(?:thumb/)?\w/\w\w/([^/]+)"
)
_OF_THE_WHOLE_WIKI = ("maxlag", "ratelimited", "readapidenied", "readonly")
_CREDITS = {"license": "LicenseShortName", "license_url": "LicenseUrl", "author": "Artist"}
_QUERY = {
    "action": "query",
    "format": "json",
    "formatversion": 2,
    "maxlag": 5,
    "redirects": 1,
    "prop": "imageinfo",
    "iiprop": "url|extmetadata",
    "iiurlwidth": THUMBNAIL_WIDTH,
    "iiextmetadatafilter": "|".join(_CREDITS.values()),
}

# A wiki's API, its files, or any other address.
Service = Literal["api", "media", "web"]


def _is_on_wikimedia(url: str) -> bool:
    return bool(WIKIMEDIA.fullmatch(urlsplit(url).hostname or ""))


def reach_of(host: str) -> str:
    """`link-local` (where clouds keep their credentials), `private` or `public`."""
    with suppress(OSError, ValueError):  # then the request fails, or a proxy resolves it
        found = [ipaddress.ip_address(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
        found = [getattr(address, "ipv4_mapped", None) or address for address in found]
        if any(address.is_link_local for address in found):
            return "link-local"
        return "public" if all(address.is_global for address in found) else "private"
    return "public"


def _body(response: requests.Response) -> bytes:
    stated = response.headers.get("content-length", "")
    size = int(stated) if stated.isdecimal() else 0
    content, deadline = bytearray(), time.monotonic() + TOTAL_SECONDS
    while size <= limits.DOWNLOAD_BYTES:
        if not (chunk := response.raw.read1(CHUNK_BYTES, decode_content=True)):
            return bytes(content)
        content += chunk
        size = max(size, len(content))
        if time.monotonic() > deadline:
            raise BadRecordError("the server is too slow. Run again to retry it.")
    raise BadRecordError(f"it is over the limit of {limits.DOWNLOAD_BYTES >> 20} MB.")


class Fetcher:
    """Bounded requests to addresses that strangers' pages name, one at a time."""

    def __init__(self, rate: float, contact: str | None, api: str | None) -> None:
        if contact and not (contact.isascii() and contact.isprintable()):
            raise UsageError("--contact takes an e-mail or web address, in ASCII.")
        self._pause, self._contact = 1 / rate, contact
        self.api = api  # in place of Commons', and then asked about the files of any wiki
        # Without a session, there are no cookies, no .netrc and no unchecked redirects.
        self._adapter = requests.adapters.HTTPAdapter()
        self._started = self._next_turn = 0.0
        self._unreachable = self._refused = self._status = 0
        self._robots: dict[str, RobotFileParser] = {}

    def _rest(self, seconds: float) -> None:
        self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def _wait_for_turn(self, service: Service) -> None:
        time.sleep(max(0, self._next_turn - time.monotonic()))
        self._started, self._status = time.monotonic(), 0
        self._rest(max(self._pause, PAUSES[service]))
        log.count("requests")

    def _send(self, request: requests.PreparedRequest, service: Service) -> requests.Response:
        fetcher = self

        class PacedRetry(urllib3.Retry):
            # MediaWiki reports a lagging database with the status 200 and a Retry-After.
            RETRY_AFTER_STATUS_CODES = frozenset([200] if service == "api" else [])

            def increment(self, *arguments: Any, **details: Any) -> Any:
                if response := details.get("response"):
                    fetcher._status, fetcher._unreachable = response.status, 0
                    response.close()  # urllib3 would read it to its end, however long
                    wait: float = 2 ** len(self.history) if service == "web" else SECONDS_OF_REST
                    with suppress(KeyError, urllib3.exceptions.InvalidHeader):
                        wait = self.parse_retry_after(response.headers["retry-after"])
                    if wait > LONGEST_WAIT:
                        raise CapvarError(f"the server asks to wait {wait:.0f} s. Run again then.")
                    fetcher._rest(wait)
                return super().increment(*arguments, **details)

            def sleep(self, response: object = None) -> None:
                fetcher._wait_for_turn(service)

        self._adapter.max_retries = PacedRetry(RETRIES, status_forcelist={429, *range(500, 600)})
        self._wait_for_turn(service)
        proxies = requests.utils.get_environ_proxies(str(request.url))
        trusted = ssl.get_default_verify_paths().cafile or True
        return self._adapter.send(request, True, SILENCE_SECONDS, trusted, proxies=proxies)

    def _request(self, address: str, first: str) -> requests.PreparedRequest:
        """The request for an address that `first` has led to, if it may be made."""
        if (scheme := urlsplit(address).scheme) not in ("http", "https"):
            raise BadRecordError(f"only http and https are fetched, and this is {scheme}.")
        request = requests.Request("GET", address, requests.utils.default_headers()).prepare()
        url = without_login(str(request.url))
        host, agent = urlsplit(url).hostname or "", f"{AGENT}/{__version__}"
        if _is_on_wikimedia(url) and not self._contact:
            raise UsageError("Wikimedia asks every program for a contact. Add --contact EMAIL.")
        reach, start = reach_of(host), urlsplit(first).hostname or ""
        if reach == "link-local" or (reach == "private" and reach_of(start) == "public"):
            raise BadRecordError(f"{host} is a {reach} address, which is not fetched from here.")
        wiki = without_login(urljoin(self.api or COMMONS_API, "/")).lower()
        if self._contact and (_is_on_wikimedia(url) or url.startswith(wiki)):
            agent += f" ({self._contact})"
        request.headers["User-Agent"] = f"{agent} requests"
        return request

    def _check_robots(self, address: str) -> None:
        if address == (robots := urljoin(address, "/robots.txt")):
            return
        if robots not in self._robots:
            self._robots[robots] = rules = RobotFileParser()
            rules.parse([])
            with suppress(BadRecordError):  # then there are none
                rules.parse(self.get(robots, "web").decode(errors="replace").splitlines())
        if not self._robots[robots].can_fetch(AGENT, address):
            raise BadRecordError(f"{without_login(robots)} forbids this address.")

    def _follow(self, first: str, asked: Service) -> bytes:
        address = first
        for _ in range(REDIRECTS + 1):
            request, service = self._request(address, first), asked
            # The policy gives the API rules of its own, though robots.txt names it too.
            if asked != "api" and _is_on_wikimedia(address):
                service = "media"
                self._check_robots(address)
            with self._send(request, service) as response:
                self._unreachable = self._refused = 0
                if response.is_redirect:
                    # The join keeps a login only where the host is not named anew.
                    address = urljoin(address, response.headers["location"])
                    continue
                if (status := response.status_code) >= 300:
                    raise BadRecordError(f"the server answers {status}. Check the address.")
                content = _body(response)
            taken = time.monotonic() - self._started
            if service == "api" and taken > SLOW_ANSWER_SECONDS:
                self._rest(SECONDS_OF_REST)
            if service == "media":
                self._rest(len(content) / MEDIA_BYTES_A_SECOND - taken)
            return content
        raise BadRecordError("it redirects too often. Check the address.")

    def get(self, address: str, service: Service) -> bytes:
        try:
            return self._follow(address, service)
        except ValueError:
            raise BadRecordError("the address is malformed. Mend it.") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            cause = f"the server answers {self._status}" if self._status else type(error).__name__
        self._unreachable += 1
        if self._status == 429 and (service != "web" or _is_on_wikimedia(address)):
            self._refused += 1
        if self._refused >= REFUSED_IN_A_ROW:
            raise CapvarError(f"{cause} to every request. Run again later, with a lower --rate.")
        if self._unreachable >= UNREACHABLE_IN_A_ROW:
            raise CapvarError(f"no server answers ({cause}). Check the network, and run again.")
        raise BadRecordError(f"{cause}. Run again to retry it.")


def _file_on_commons(title: str, reply: Record, is_from_commons: bool) -> Record | None:
    """A file's address and credits, or an `error`. None where Commons does not have it."""
    if error := reply.get("error"):
        return {"error": f"Commons refuses the title: {error.get('info')}"}
    # A title can be normalised twice, as Unicode and as a title, and then redirected.
    moves = {
        unquote(move["from"]) if move.get("fromencoded") else move["from"]: move["to"]
        for step in ("normalized", "converted", "redirects")
        for move in reply["query"].get(step, ())
    }
    while title in moves:
        title = moves.pop(title)
    pages = (page for page in reply["query"].get("pages", ()) if page.get("title") == title)
    if (page := next(pages, None)) is None:
        return {"error": f"Commons says nothing of {title}. Check the name."}
    if "invalid" in page:
        return {"error": f"Commons refuses the title: {page.get('invalidreason')} Check the name."}
    info: Record = next(iter(page.get("imageinfo") or ()), {})
    is_shared = is_from_commons or page.get("imagerepository") == "shared"
    if not is_shared or not (url := info.get("thumburl") or info.get("url")):
        return None
    about = {"download_url": url, "commons_url": info.get("descriptionurl")}
    for field, name in _CREDITS.items():
        html = (info.get("extmetadata") or {}).get(name, {}).get("value", "")
        about[field] = " ".join(LexborHTMLParser(str(html)).text().split()) or None
    return about


def _ending(content: bytes) -> str:
    """A file's ending by its content, since neither the address nor the server can be trusted."""
    with suppress(Exception), Image.open(io.BytesIO(content), formats=FORMATS) as image:
        return {"JPEG": "jpg", "MPO": "jpg"}.get(str(image.format), str(image.format).lower())
    start = content[:2048].lower()
    if b"<svg" in start and b"<html" not in start:
        return "svg"
    raise BadRecordError("what the server sends is no image. Check the address.")


class Downloads:
    """A folder of images with their notes. `logins` gives addresses their passwords back."""

    def __init__(self, folder: Path, fetcher: Fetcher, logins: Mapping[str, str]) -> None:
        self._folder, self._fetcher, self._logins = folder, fetcher, logins
        self._failures: dict[str, BadRecordError] = {}
        self._about: dict[tuple[str, str], Record | None] = {}  # by API and title

    def _wiki_file(self, url: str) -> tuple[str, str] | None:
        """The API to ask and the file's title, for a file on a wiki. A local upload has no API."""
        with suppress(ValueError):
            name = _WIKI_FILE.search(urlsplit(url).path)
            if name and (self._fetcher.api or _is_on_wikimedia(url)):
                # Only a wiki knows whether it has a file of its own by that name.
                api = urljoin(url, "/w/api.php") if name[1] else ""
                api = COMMONS_API if name[2] else api
                # A bar would part two titles, and the API mangles control characters.
                title = re.sub(r"[_|\0-\x1f]", " ", unquote(name[1] or name[3]))
                return self._fetcher.api or api, f"File:{unicodedata.normalize('NFC', title)}"
        return None

    def _look_up(self, api: str, titles: Sequence[str]) -> None:
        """Halves the titles until the address fits, and until a refused title stands alone."""
        if len(titles) == 1 or len(quote("|".join(titles))) <= LONGEST_TITLES:
            query = urlencode({**_QUERY, "titles": "|".join(titles)})
            reply = orjson.loads(self._fetcher.get(urljoin(api, f"?{query}"), "api"))
            if (error := reply.get("error")) and error.get("code") in _OF_THE_WHOLE_WIKI:
                raise BadRecordError(f"{error.get('info')}. Run again later.")
            if not error or len(titles) == 1:
                is_commons = api in (COMMONS_API, self._fetcher.api)
                self._about |= {(api, t): _file_on_commons(t, reply, is_commons) for t in titles}
                return
        self._look_up(api, titles[: len(titles) // 2])
        self._look_up(api, titles[len(titles) // 2 :])

    def _ask_wikis(self, urls: Iterable[str]) -> None:
        new = (url for url in urls if url not in self._failures and not self._noted(url))
        files = sorted(set(filter(None, map(self._wiki_file, new))))
        too_long = {"error": "the name is longer than a wiki's titles can be. Check it."}
        self._about = {file: too_long if file[0] else None for file in files}
        asked = (file for file in files if file[0] and len(file[1].encode()) <= LONGEST_TITLE_BYTES)
        try:
            for api, of_one_wiki in groupby(asked, key=lambda file: file[0]):
                self._look_up(api, [title for _, title in of_one_wiki])
        except BadRecordError as error:
            raise CapvarError(f"Commons gives no answer: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise CapvarError("the answer is not MediaWiki's. Check --commons-api.") from None

    def _note_file(self, url: str) -> Path:
        name = safe_name(Path(unquote(url.partition("?")[0]).replace("\0", "")).stem, url)
        check_not_output(file := self._folder / NOTES / f"{name}.json")
        return file

    def _noted(self, url: str) -> Record | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            note: Record = orjson.loads(self._note_file(url).read_bytes())
            if note["file"] is None or (self._folder / note["file"]).is_file():
                return note
        return None

    def _fetch(self, url: str) -> Record:
        if url in self._failures:
            raise self._failures[url]
        on_wiki = self._wiki_file(url)
        about = self._about[on_wiki] if on_wiki else {"download_url": self._logins.get(url, url)}
        if about and "error" in about:
            raise BadRecordError(about["error"])
        note: Record = {"file": None}
        (note_file := self._note_file(url)).parent.mkdir(parents=True, exist_ok=True)
        if about:
            content = self._fetcher.get(about["download_url"], "media" if on_wiki else "web")
            note = {"file": f"{note_file.stem}.{_ending(content)}", **(about if on_wiki else {})}
            with atomic_file(self._folder / note["file"]) as file:
                file.write_bytes(content)
            log.count("downloaded")
        with atomic_file(note_file) as file:
            file.write_bytes(orjson.dumps(note))
        return note

    def _with_file(self, record: Record) -> list[Record]:
        try:
            note = self._noted(record["url"]) or self._fetch(record["url"])
        except BadRecordError as error:
            self._failures[record["url"]] = error
            return log.failed(record, BadRecordError(f"no download: {error}"))
        if (name := note.pop("file")) is None:
            log.count("records left out (not on Commons)")
            return []
        check_not_output(path := self._folder / name)
        return [updated(record, path=str(path), **note)]

    def add_to(self, records: Iterable[Any]) -> Iterator[ImageRecord]:
        """The records, with `path` and with what Commons says."""
        for batch in batches(records, TITLES_PER_REQUEST):
            urls = {r["url"] for r in batch if "url" in r and r.get("media") == "image"}
            self._ask_wikis(urls)
            for record in batch:
                made = self._with_file(record) if record.get("url") in urls else [record]
                yield from cast(list[ImageRecord], made)
