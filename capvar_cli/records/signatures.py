"""What made a result: a stage's model and settings, written as `key:value|...|version:x`."""

import re
from collections import UserDict
from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations
from typing import Any

from capvar_cli import __version__
from capvar_cli.errors import CapvarError
from capvar_cli.records.kinds import marked
from capvar_cli.records.record import AnyRecord, Record

_STAGES = ("caption", "translate", "sample", "split", "parse-sg", "ground", "union", "coverage")
_SEPARATOR = " ; "
# Figures compare only if these ran in one way. Languages may well have their own translators.
_UNIFORM_STAGES = ("parse-sg", "ground", "union", "coverage")
# Where and on what a stage ran, which is no setting. `compare` checks coverage's sets itself.
_CIRCUMSTANCES = frozenset({"version", "cpu", "langs", "sources", "plan", "size"})
# Parts of capvar, which differ between its versions without the user's doing.
_BUILT_IN = frozenset({"rules", "linker", "scale"})
_BUILD_OF_A_MODEL = re.compile(r"(-int8)?(@[^,]*)?(?=,|$)")


class Signature(UserDict[str, str]):
    @staticmethod
    def of(**settings: object) -> "Signature":
        """By this version, leaving out the settings that are None."""
        stated = {**settings, "version": __version__}
        return Signature({key: str(value) for key, value in stated.items() if value is not None})

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Signature":
        return Signature(pair.partition(":")[::2] for pair in text.split("|"))

    def listed(self, key: str) -> list[str]:
        return self[key].split(",") if key in self else []

    def conflicts(self, other: "Signature") -> list[str]:
        """The settings that differ. A version or a machine can have its own build of a model."""
        keys = sorted({*self, *other} - _CIRCUMSTANCES)
        if self._edition() == other._edition():
            return [key for key in keys if self.get(key) != other.get(key)]
        return [key for key in keys if key not in _BUILT_IN and self.bare(key) != other.bare(key)]

    def _edition(self) -> tuple[str | None, str | None, bool]:
        return self.get("version"), self.get("cpu"), "-int8" in str(self)

    def bare(self, key: str) -> str:
        return _BUILD_OF_A_MODEL.sub("", self.get(key, ""))

    def __str__(self) -> str:
        return "|".join(f"{key}:{value}" for key, value in self.items())


def signature(**settings: object) -> str:
    return str(Signature.of(**settings))


class Provenance:
    """The `made_by` of a summary: every signature that its input had, stage by stage."""

    def __init__(self, records: Iterable[AnyRecord] = ()) -> None:
        self._seen: dict[str, set[str]] = {}
        self.flags: set[str] = set()  # of the texts that count
        for record in records:
            self.add(record)

    def add(self, record: AnyRecord) -> None:
        if isinstance(made_by := record.get("made_by"), dict):
            for stage, text in made_by.items():
                if text is not None:
                    self._seen.setdefault(stage, set()).update(str(text).split(_SEPARATOR))

    def signatures(self, stage: str) -> list[Signature]:
        return [Signature.parse(text) for text in sorted(self._seen.get(stage, ()))]

    def values(self, key: str, *stages: str) -> list[str]:
        """The setting's different values, in those stages or else in all."""
        found = (s.get(key) for stage in stages or self.stages() for s in self.signatures(stage))
        return list(dict.fromkeys(filter(None, found)))

    def require_uniform(self) -> None:
        """Graphs that were made in different ways differ for that alone."""
        for stage in _UNIFORM_STAGES:
            # A stream has a signature for each mix of languages that it met.
            ways = {repr({**s, "langs": "", "sources": ""}): s for s in self.signatures(stage)}
            for first, second in combinations(ways.values(), 2):
                for key in first.conflicts(second):
                    raise CapvarError(
                        f"the input was made with different models or settings: `{stage}` had "
                        f"{key} {first.get(key, 'unset')} for some of it, and "
                        f"{second.get(key, 'unset')} for the rest. That alone can make a "
                        f"difference. Run `capvar {stage}` on all of it in one way."
                    )

    def stages(self) -> dict[str, str]:
        # In the pipeline's order, whichever record happened to come first.
        names = sorted(self._seen, key=lambda name: ((*_STAGES, name).index(name), name))
        return {name: _SEPARATOR.join(sorted(self._seen[name])) for name in names}

    def made_by(self, stage: str, text: str) -> dict[str, str]:
        return {**self.stages(), stage: text}

    def marked(self, kind: str, rows: Iterable[Record], stage: str, text: str) -> list[Any]:
        """Rows with their kind, their signatures, and the flags of their input, if it has any."""
        if self.flags:
            rows = ({**row, "flags": sorted({*self.flags, *row.get("flags", ())})} for row in rows)
        return marked(kind, rows, self.made_by(stage, text))
