"""What a finding is known by when its lines move, and the findings of an earlier audit."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from capvar_cli.alttext.config import relative_to
from capvar_cli.errors import CapvarError
from capvar_cli.records.inclusion import has_error
from capvar_cli.records.kinds import is_audited
from capvar_cli.records.record import Record, where

Identity = tuple[str, str, str]


def page_of(image: Record) -> str:
    """The same, by whatever path the page was named. In a dump it is the article."""
    file, article = image.get("file"), str(image.get("article") or "")
    return relative_to(file, Path.cwd()) if isinstance(file, str) and file == article else article


def identity(image: Record, rule: object) -> Identity:
    """Without the image's folder, which depends on the folder that `extract` was given."""
    name = str(image.get("image")).partition("?")[0].rpartition("/")[2]
    return str(rule), name, str(image.get("description") or "")


class Fingerprints:
    """Findings that are alike within a page are numbered."""

    def __init__(self) -> None:
        self._seen = Counter[str]()

    def of(self, image: Record, rule: str) -> str:
        content = repr([page_of(image), *identity(image, rule)])
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        self._seen[digest] += 1
        return f"{digest}:{self._seen[digest]}"


class Baseline:
    """Each of its findings excuses one finding of today's."""

    def __init__(self, audited: Iterable[Record]) -> None:
        self._known: defaultdict[str, Counter[Identity]] = defaultdict(Counter)
        self._moved = Counter[Identity]()
        for image in (record for record in audited if not has_error(record)):
            found = image["findings"] if is_audited(image) else None
            if not isinstance(found, list) or not all(isinstance(one, dict) for one in found):
                raise CapvarError(
                    f"{where(image)}: this is no record of an audit. Make the baseline with "
                    "`capvar audit -o FILE`, without --summary and --format."
                )
            self._known[page_of(image)].update(identity(image, one.get("rule")) for one in found)

    def allow_moves(self, pages: Collection[str]) -> None:
        """A page that is neither among today's nor on disk may have been renamed."""
        for page in [page for page in self._known if page not in pages]:
            if page.isprintable() and len(page) < 255 and not Path(page).exists():
                self._moved += self._known.pop(page)

    def excuses(self, image: Record, rule: str) -> bool:
        key, page = identity(image, rule), page_of(image)
        known = self._known.get(page, self._moved)
        known[key] -= 1
        return known[key] >= 0
