"""What a project has turned off: by flags, and under [tool.capvar.audit] in its pyproject.toml."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from capvar_cli.errors import UsageError
from capvar_cli.records.sources import check_not_output


def relative_to(file: Path | str, folder: Path) -> str:
    """A path from the folder, with forward slashes. A file outside it keeps its whole path."""
    path = Path(os.path.normpath(Path(file).absolute()))
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _at_any_depth(pattern: str) -> str:
    sign, rest = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    return sign + (rest.removeprefix(".") if rest.startswith(("/", "./")) else f"**/{rest}")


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
    """The flags, added to the nearest such table from here up to the repository's top."""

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
        inside = (p.removeprefix(folder.as_posix().rstrip("/")) for p in patterns if p.strip())
        try:
            if lines := list(map(_at_any_depth, inside)):
                self._specs.append((folder, GitIgnoreSpec.from_lines(lines)))
        except ValueError as error:
            raise UsageError(f"{origin}: {error}. Write patterns as in .gitignore.") from None

    def ignores(self, file: Path | str) -> bool:
        return any(spec.match_file(relative_to(file, folder)) for folder, spec in self._specs)
