"""The data card of an exported folder. Its front matter tells loaders the splits' files."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from capvar_cli import __version__
from capvar_cli.datasets.training_set import TrainingSet
from capvar_cli.errors import CapvarError
from capvar_cli.records.record import Record
from capvar_cli.records.signatures import Provenance
from capvar_cli.render.tables import to_markdown

FORMAT_VERSION = 1
NAME = "README.md"
LISTED = 30
_MARK = re.compile(r"^capvar:\s+format: (\d{1,9})\s+layout: (\S+)", re.MULTILINE)


def exported_layout(folder: Path) -> str | None:
    """The format's name, if `export` wrote this folder."""
    with suppress(OSError), (folder / NAME).open(encoding="utf-8", errors="replace") as card:
        if mark := _MARK.search(card.read(1 << 16)):
            if int(mark[1]) > FORMAT_VERSION:
                raise CapvarError(f"{folder} was exported by a later capvar. Update this one.")
            return mark[2]
    return None


class Card:
    def __init__(self, layout: str, signature: str) -> None:
        self._layout, self._signature, self._provenance = layout, signature, Provenance()
        self._groups: Counter[tuple[str, str]] = Counter()
        self._last_made_by: object = None
        self.left_out: Counter[str] = Counter()

    def add(self, record: Record, row: Record) -> None:
        if record.get("made_by") != self._last_made_by:
            self._last_made_by = record.get("made_by")
            self._provenance.add(record)
        language = str(row.get("original_lang", row["lang"]))
        group = language, str(row.get("source", ""))
        is_listed = group in self._groups or len(self._groups) < LISTED
        self._groups[group if is_listed else ("others", "")] += 1

    def _front_matter(self, files: dict[str, str]) -> list[str]:
        lines = ["capvar:", f"  format: {FORMAT_VERSION}", f"  layout: {self._layout}"]
        lines += ["task_categories:", "- image-to-text"]
        lines += ["configs:", "- config_name: default", "  data_files:"] if files else []
        for split, pattern in files.items():
            lines += [f'  - split: "{split}"', f'    path: "{pattern}"']
        return ["---", *lines, "---"]

    def write(self, folder: Path, data: TrainingSet, files: dict[str, str]) -> None:
        splits = [{"split": s, "images": data.images[s], "texts": n} for s, n in data.texts.items()]
        groups = [
            {"written in": language, "source": source, "texts": count}
            for (language, source), count in self._groups.most_common()
        ]
        stages = self._provenance.made_by("export", self._signature)
        images = "with their images" if data.has_images else "without images"
        left_out = ", ".join(f"{count:,} {why}" for why, count in self.left_out.items() if count)
        parts = [
            "\n".join(self._front_matter(files)) + "\n",
            "# Captions\n",
            f"{data.texts.total():,} texts {images}, written by capvar {__version__} in the layout "
            f"`{self._layout}`." + (f" Left out: {left_out}.\n" if left_out else "\n"),
            to_markdown(splits),
            to_markdown(groups),
            "## How it was made\n",
            to_markdown([{"stage": name, "settings": text} for name, text in stages.items()]),
            "## Terms\n",
            "The images and texts keep their owners' licences, which capvar does not know. "
            "State them here before you share this folder.\n",
        ]
        (folder / NAME).write_bytes("\n".join(parts).encode())
