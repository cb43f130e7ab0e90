"""What made a result: a stage's model and settings, written as `key:value|...|version:x`."""

from collections import UserDict
from collections.abc import Iterable
from functools import lru_cache

from capvar_cli import __version__
from capvar_cli.records.kinds import marked
from capvar_cli.records.record import AnyRecord, Record

_STAGES = ("caption", "translate", "sample", "split", "parse-sg", "ground", "union", "coverage")
_SEPARATOR = " ; "
MIXED_SETTINGS = "mixed-settings"
# Figures compare only if these ran in one way. Languages may well have their own translators.
_UNIFORM_STAGES = ("parse-sg", "ground", "union", "coverage")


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

    def varies(self, stage: str) -> bool:
        """Shards and streams may have seen different languages, which is no other setting."""
        settings = [{**seen, "langs": "", "sources": ""} for seen in self.signatures(stage)]
        return any(other != settings[0] for other in settings)

    def stages(self) -> dict[str, str]:
        # In the pipeline's order, whichever record happened to come first.
        names = sorted(self._seen, key=lambda name: ((*_STAGES, name).index(name), name))
        return {name: _SEPARATOR.join(sorted(self._seen[name])) for name in names}

    def made_by(self, stage: str, text: str) -> dict[str, str]:
        return {**self.stages(), stage: text}

    def marked(self, kind: str, rows: Iterable[Record], stage: str, text: str) -> list[Record]:
        """Rows with their kind, their signatures, and the flags of their input, if it has any."""
        if flags := self.flags | set([MIXED_SETTINGS] * any(map(self.varies, _UNIFORM_STAGES))):
            rows = ({**row, "flags": sorted({*flags, *row.get("flags", ())})} for row in rows)
        return marked(kind, rows, self.made_by(stage, text))
