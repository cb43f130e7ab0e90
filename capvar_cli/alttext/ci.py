"""The audit in continuous integration: settings, baselines, and findings as lines or SARIF."""

import hashlib
import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import orjson
from pathspec import GitIgnoreSpec

from capvar_cli import __version__
from capvar_cli.alttext.rules import RULES, SEVERITIES, AuditedImage, Finding, Rule
from capvar_cli.alttext.tags import IMAGE_ENDING
from capvar_cli.alttext.uses import without_login
from capvar_cli.errors import CapvarError, UsageError
from capvar_cli.records import log
from capvar_cli.records.fields import has_error
from capvar_cli.records.kinds import is_audited
from capvar_cli.records.record import AnyRecord, Record, where
from capvar_cli.records.sources import check_not_output
from capvar_cli.render.document import Document, cell

SARIF_RESULTS = 25_000  # GitHub rejects a run that has more
_VERSION = re.compile(rf"^([^?]*{IMAGE_ENDING})\?.*")  # a query after a file's name
_UNDERSTANDING = "https://www.w3.org/WAI/WCAG22/Understanding/{}.html"
_CRITERIA = {"1.1.1": "non-text-content", "3.1.2": "language-of-parts"}
_TUTORIAL = "https://www.w3.org/WAI/tutorials/images/"


class FindingRow(Finding):
    location: str
    image: str
    description: str | None


def relative_to(file: Path | str, folder: Path) -> str:
    """A path from the folder, with forward slashes. A file outside it keeps its whole path."""
    path = Path(os.path.normpath(Path(file).absolute()))
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _table(file: Path) -> dict[str, list[str]] | None:
    check_not_output(file)
    content = file.read_bytes().decode("utf-8-sig", "replace")
    if "capvar" not in content:  # then its faults are no concern of ours
        return None
    try:
        ours = tomllib.loads(content).get("tool", {}).get("capvar")
    except (tomllib.TOMLDecodeError, AttributeError) as error:
        raise UsageError(f"{file} cannot be read: {error}. Mend it.") from None
    if ours is None:
        return None
    table = ours.get("audit") if isinstance(ours, dict) and ours.keys() == {"audit"} else None
    if not isinstance(table, dict):
        raise UsageError(f"{file}: put capvar's settings under [tool.capvar.audit].")
    for key, given in table.items():
        if key not in ("disable", "ignore"):
            raise UsageError(f"{file}: `{key}` is unknown. Choose from disable, ignore.")
        if not isinstance(given, list) or not all(isinstance(item, str) for item in given):
            raise UsageError(f'{file}: `{key}` takes a list of strings, as {key} = ["..."].')
    return table


class Config:
    """The flags, added to the nearest [tool.capvar.audit] up to the repository's top."""

    def __init__(self, disable: Iterable[str], ignore: Iterable[str]) -> None:
        self.disabled = dict.fromkeys(disable, "--disable")  # each rule, with where it was named
        self._specs: list[tuple[Path, GitIgnoreSpec]] = []
        self._ignore(ignore, here := Path.cwd(), "--ignore")
        for folder in (here, *here.parents):
            file = folder / "pyproject.toml"
            if file.is_file() and (table := _table(file)) is not None:
                self.disabled.update(dict.fromkeys(table.get("disable", ()), f"{file}: disable"))
                self._ignore(table.get("ignore", ()), folder, str(file))
                break
            if (folder / ".git").exists():
                break

    def _ignore(self, patterns: Iterable[str], folder: Path, origin: str) -> None:
        lines = []
        for pattern in filter(str.strip, patterns):
            rest = re.sub(f"^{re.escape(folder.as_posix())}/", "/", pattern.removeprefix("!"))
            rest = rest.removeprefix(".") if rest.startswith(("/", "./")) else f"**/{rest}"
            lines.append(f"!{rest}" if pattern.startswith("!") else rest)
        try:
            if lines:
                self._specs.append((folder, GitIgnoreSpec.from_lines(lines)))
        except ValueError as error:
            raise UsageError(f"{origin}: {error}. Write patterns as in .gitignore.") from None

    def ignores(self, file: Path | str) -> bool:
        return any(spec.match_file(relative_to(file, folder)) for folder, spec in self._specs)


def page_of(image: AnyRecord) -> str:
    """The page, by whatever path it was named. In a dump it is the article."""
    file, article = image.get("file"), str(image.get("article") or "")
    return relative_to(file, Path.cwd()) if isinstance(file, str) and file == article else article


def _identity(image: AnyRecord, rule: object) -> tuple[str, str, str]:
    """What a finding is known by within its page, but for the image's folder."""
    name = str(image.get("image")).partition("?")[0].rpartition("/")[2]
    return str(rule), name, str(image.get("description") or "")


def _addresses(image: AnyRecord) -> set[str]:
    """The image's id and its place, since the id depends on the folder that `extract` was given."""
    name, page = without_login(str(image.get("image"))), Path(page_of(image)).absolute()
    places = [folder / name for folder in page.parents]  # without `src`, any may be that folder
    if "src" in image:
        places = [page.parent / str(image["src"])]
    return {_VERSION.sub(r"\1", address) for address in (name, *map(os.path.normpath, places))}


class Baseline:
    """An earlier audit's findings. Each excuses one of today's, of an image at the same address."""

    def __init__(self, audited: Iterable[Record]) -> None:
        # By page and identity, the addresses of each finding. Pages that are gone are under None.
        self._known: dict[str | None, defaultdict[object, list[set[str]]]] = {}
        for image in (record for record in audited if not has_error(record)):
            found = image["findings"] if is_audited(image) else None
            if not isinstance(found, list) or not all(isinstance(one, dict) for one in found):
                raise CapvarError(
                    f"{where(image)}: this is no record of an audit. Make the baseline with "
                    "`capvar audit -o FILE`, without --summary and --format."
                )
            known = self._known.setdefault(page_of(image), defaultdict(list))
            for finding in found:
                known[_identity(image, finding.get("rule"))].append(_addresses(image))

    def allow_moves(self, pages: Collection[str]) -> None:
        """A page that is neither among today's nor on disk may have been renamed."""
        moved = self._known[None] = defaultdict(list)
        for page in [page for page in self._known if page and page not in pages]:
            if not os.path.exists(page):  # noqa: PTH110 (Path.exists raises for a long title)
                for identity, findings in self._known.pop(page).items():
                    moved[identity] += findings

    def excuses(self, image: AuditedImage, rule: str) -> bool:
        known = self._known.get(page_of(image), self._known[None])[_identity(image, rule)]
        addresses = _addresses(image)
        if same := next((other for other in known if other & addresses), None):
            known.remove(same)
        return bool(same)


def _findings(audited: Iterable[AuditedImage]) -> Iterator[tuple[AuditedImage, Finding]]:
    return ((image, one) for image in audited if not has_error(image) for one in image["findings"])


def finding_rows(audited: Iterable[AuditedImage]) -> Iterator[FindingRow]:
    for image, finding in _findings(audited):
        if finding.get("new", True):
            place, name, text = image["location"], str(image["image"]), image["description"]
            yield {"location": place, "image": name, "description": text, **finding}


def finding_lines(rows: Sequence[FindingRow]) -> Document:
    """The findings as compilers write them, so that an editor can jump to each."""
    form = "{location}: {severity}: {image}: {reason} [{rule}]"
    return Document(listing=[cell(form.format_map(row)) for row in rows])


def _sarif_rule(name: str, rule: Rule) -> Record:
    link = _UNDERSTANDING.format(_CRITERIA[rule.wcag]) if rule.wcag else _TUTORIAL
    title = f"WCAG {rule.wcag}" if rule.wcag else "The W3C's tutorial on images"
    way_out = f"To let one image off, put a comment with `capvar-ignore {name}` before it."
    return {
        "id": name,
        "name": name.title().replace("-", ""),
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": f"{rule.summary} {rule.help}"},
        "help": {
            "text": f"{rule.help} {way_out}",
            "markdown": f"{rule.help}\n\n{way_out}\n\n[{title}]({link})",
        },
        "helpUri": link,
        "defaultConfiguration": {"level": rule.severity},
        "properties": {
            "tags": ["accessibility", title] if rule.wcag else ["accessibility"],
            "problem.severity": rule.severity.replace("note", "recommendation"),
        },
    }


def _sarif_results(audited: Iterable[AuditedImage]) -> Iterator[Record]:
    seen = Counter[str]()  # findings that are alike within a page are numbered
    for image, finding in _findings(audited):
        identity = repr([page_of(image), *_identity(image, finding["rule"])])
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        seen[digest] += 1
        file, _, line = image["location"].rpartition(":")
        # A code host knows the files of its repository by their paths from the working folder.
        path = Path(relative_to(file or image["location"], Path.cwd()))
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
        region = {"region": {"startLine": max(1, int(line))}} if line.isdecimal() else {}
        message = f"{image['image']}: {finding['reason']}"
        result = {
            "ruleId": finding["rule"],
            "ruleIndex": list(RULES).index(finding["rule"]),
            "level": finding["severity"],
            "message": {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", message)},  # brackets make a link
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}],
            # GitHub follows an alert only by this one. Its upload action logs that ours differs.
            "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
        }
        if "new" in finding:
            result["baselineState"] = "new" if finding["new"] else "unchanged"
        yield result


def to_sarif(audited: Iterable[AuditedImage]) -> str:
    results = list(_sarif_results(audited))
    if len(results) > SARIF_RESULTS:
        log.warn(
            f"GitHub takes at most {SARIF_RESULTS:,} results, so the SARIF has the new and the "
            f"most severe of the {len(results):,} findings. The other formats have all."
        )
        results.sort(key=lambda one: (one.get("baselineState", ""), SEVERITIES.index(one["level"])))
    rules = [_sarif_rule(name, rule) for name, rule in RULES.items()]
    tool = {"driver": {"name": "capvar", "version": __version__, "rules": rules}}
    whole: Record = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"}
    whole["runs"] = [{"tool": tool, "results": results[:SARIF_RESULTS]}]
    return orjson.dumps(whole, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
