"""Polite, bounded requests to addresses that strangers' pages name."""

import ipaddress
import socket
import time
from contextlib import suppress
from typing import Literal
from urllib.robotparser import RobotFileParser

import httpx2

from capvar_cli import __version__, limits
from capvar_cli.errors import BadRecordError, CapvarError, UsageError
from capvar_cli.generation.answers import retry_after
from capvar_cli.generation.endpoint import LONGEST_WAIT
from capvar_cli.records import log

AGENT = "capvar-bot"
ATTEMPTS = 4
REDIRECTS = 5
SILENCE_SECONDS = 30
TOTAL_SECONDS = 180
UNREACHABLE_IN_A_ROW = 10
WIKIMEDIA = (
    "wikimedia.org", "wikipedia.org", "wiktionary.org", "wikibooks.org", "wikinews.org",
    "wikiquote.org", "wikisource.org", "wikiversity.org", "wikivoyage.org",
)  # fmt: skip
# Wikimedia's robot policy and rate limits, which hold whatever --rate says.
API_PAUSE = 0.31  # under 200 requests a minute
SLOW_ANSWER_SECONDS, SECONDS_OF_REST = 1, 5
MEDIA_PAUSE = 0.06  # under 20 requests a second
MEDIA_BYTES_A_SECOND = 25_000_000 / 8
REFUSED_IN_A_ROW = 3

# A wiki's API, its files, or any other address.
Service = Literal["api", "media", "web"]


class _TryAgainError(Exception):
    def __init__(self, cause: str, wait: float | None = None, is_refusal: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.is_refusal = wait, is_refusal


def is_wikimedia(host: str) -> bool:
    return f".{host}".endswith(tuple(f".{domain}" for domain in WIKIMEDIA))


def reach_of(host: str) -> str:
    """`link-local` (where clouds keep their credentials), `private` or `public`."""
    with suppress(OSError, ValueError):  # then the request fails, or a proxy resolves it
        found = [ipaddress.ip_address(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
        found = [getattr(address, "ipv4_mapped", None) or address for address in found]
        if any(address.is_link_local for address in found):
            return "link-local"
        return "public" if all(address.is_global for address in found) else "private"
    return "public"


class Fetcher:
    """One request at a time, at most `rate` a second."""

    def __init__(self, rate: float, contact: str | None) -> None:
        if contact and not (contact.isascii() and contact.isprintable()):
            raise UsageError("--contact takes an e-mail or web address, in ASCII.")
        self._pause, self._contact = 1 / rate, contact
        agent = f"{AGENT}/{__version__} {f'({contact}) ' if contact else ''}httpx2"
        self._client = httpx2.Client(headers={"User-Agent": agent}, timeout=SILENCE_SECONDS)
        self._next_turn, self._unreachable, self._refused = 0.0, 0, 0
        self._robots: dict[str, RobotFileParser] = {}

    def _check(self, url: httpx2.URL, origin: httpx2.URL) -> None:
        if url.scheme not in ("http", "https") or not url.host:
            raise BadRecordError(f"only http and https are fetched, and this is {url.scheme}.")
        if is_wikimedia(url.host) and not self._contact:
            raise UsageError("Wikimedia asks every program for a contact. Add --contact EMAIL.")
        reach = reach_of(url.host)
        if reach == "link-local" or (reach == "private" and reach_of(origin.host) == "public"):
            raise BadRecordError(
                f"{url.host} is a {reach} address, which is not fetched from here."
            )

    def _read(self, response: httpx2.Response) -> bytes:
        too_large = BadRecordError(f"it is over the limit of {limits.DOWNLOAD_BYTES >> 20} MB.")
        stated = response.headers.get("content-length", "")
        if stated.isdecimal() and int(stated) > limits.DOWNLOAD_BYTES:
            raise too_large
        content, deadline = bytearray(), time.monotonic() + TOTAL_SECONDS
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > limits.DOWNLOAD_BYTES:
                raise too_large
            if time.monotonic() > deadline:
                raise BadRecordError("the server is too slow. Run again to retry it.")
        return bytes(content)

    def _check_robots(self, url: httpx2.URL) -> None:
        address = url.join("/robots.txt")
        if url == address:
            return
        if str(address) not in self._robots:
            self._robots[str(address)] = rules = RobotFileParser()
            rules.parse([])
            with suppress(BadRecordError):  # then there are none
                rules.parse(self.get(address).decode(errors="replace").splitlines())
        if not self._robots[str(address)].can_fetch(AGENT, str(url)):
            raise BadRecordError(f"the robots.txt of {url.host} forbids this address.")

    def _rest(self, seconds: float) -> None:
        self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def _answer(self, response: httpx2.Response, service: Service) -> bytes | None:
        """None for a redirect."""
        status, wait = response.status_code, retry_after(response.headers)
        # MediaWiki reports a lagging database with the status 200.
        if status == 429 or status >= 500 or "x-database-lag" in response.headers:
            wait = SECONDS_OF_REST if wait is None and service != "web" else wait
            is_refusal = status == 429 and service != "web"
            raise _TryAgainError(f"the server answers {status}", wait, is_refusal)
        self._refused = 0
        if response.is_success:
            return self._read(response)
        if not response.has_redirect_location:
            raise BadRecordError(f"the server answers {status}. Check the address.")
        return None

    def _once(self, origin: httpx2.URL, asked: Service) -> bytes:
        url = origin
        for _ in range(REDIRECTS + 1):
            self._check(url, origin)
            service = asked
            # The policy gives the API rules of its own, though robots.txt names it too.
            if is_wikimedia(url.host) and asked != "api":
                service = "media"
                self._check_robots(url)
            time.sleep(max(0, self._next_turn - time.monotonic()))
            started, content = time.monotonic(), None
            self._rest(
                max(self._pause, {"api": API_PAUSE, "media": MEDIA_PAUSE, "web": 0}[service])
            )
            log.count("requests")
            try:
                with self._client.stream("GET", url) as response:
                    self._unreachable = 0
                    if (content := self._answer(response, service)) is not None:
                        return content
                    url = url.join(response.headers["location"])
            finally:
                taken = time.monotonic() - started
                if service != "web":
                    self._client.cookies.clear()
                if service == "api" and taken > SLOW_ANSWER_SECONDS:
                    self._rest(SECONDS_OF_REST)
                if service == "media":
                    self._rest(len(content or b"") / MEDIA_BYTES_A_SECOND - taken)
        raise BadRecordError("it redirects too often. Check the address.")

    def get(self, address: str | httpx2.URL, service: Service = "web") -> bytes:
        for attempt in range(ATTEMPTS):
            try:
                return self._once(httpx2.URL(address), service)
            except (httpx2.InvalidURL, UnicodeError):
                raise BadRecordError("the address is malformed. Mend it.") from None
            except httpx2.HTTPError as error:
                last = _TryAgainError(str(error) or type(error).__name__, 0.2 * attempt)
            except _TryAgainError as error:
                last = error
            if (wait := 2**attempt if last.wait is None else last.wait) > LONGEST_WAIT:
                raise CapvarError(f"{last}, and asks to wait {wait:.0f} s. Run again then.")
            self._rest(wait)
        self._unreachable += 1
        self._refused += last.is_refusal
        if self._refused >= REFUSED_IN_A_ROW:
            raise CapvarError(f"{last} to every request. Run again later, with a lower --rate.")
        if self._unreachable >= UNREACHABLE_IN_A_ROW:
            raise CapvarError(f"no server answers ({last}). Check the network, and run again.")
        raise BadRecordError(f"{last}. Run again to retry it.")
