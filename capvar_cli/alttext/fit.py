"""`audit --images`: how well an alt text fits its picture, by the model that `ground` uses."""

from pathlib import Path

from capvar_cli.errors import BadRecordError
from capvar_cli.models.images import image_file
from capvar_cli.models.siglip import Siglip
from capvar_cli.records import log
from capvar_cli.records.record import Record

# A word or two are mostly a name or a link's target, of which a picture shows nothing.
FEWEST_WORDS = 3


class Fit:
    def __init__(self, folder: Path, model: Siglip) -> None:
        self.name, self._folder, self._model = model.name, folder, model

    def file(self, image: Record) -> Path | None:
        try:
            return image_file(image, self._folder)
        except BadRecordError:
            return None

    def of(self, image: Record, english: str | None) -> float | None:
        """The cosine of the two, where they can be compared. Each reason why not is counted."""
        why = "not in English" if not english else "not on disk"
        if english and (
            len(english.split()) < FEWEST_WORDS or image.get("markup") in ("area", "input")
        ):
            why = "a name or a target"
        elif english and (file := self.file(image)):
            try:
                fit = self._model.image_vector(file) @ self._model.text_vector(english)
            except BadRecordError:
                why = "SVG or unreadable"
            else:
                log.count("compared with their picture")
                return round(float(fit), 4)
        log.count(f"not compared ({why})")
        return None
