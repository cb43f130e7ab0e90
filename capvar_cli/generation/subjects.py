"""What `caption` is to caption: image files, folders or records, each image once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from capvar_cli.errors import CapvarError
from capvar_cli.records.imagefiles import file_id, files_below, is_image
from capvar_cli.records.reader import RecordReader
from capvar_cli.records.record import Located, Record
from capvar_cli.records.sources import Place


class SubjectReader:
    """A record for each image file, and the records of every other file."""

    def __init__(self, paths: Iterable[Place]) -> None:
        self._paths = list(paths)
        self._reader: RecordReader | None = None
        self._taken: dict[str, Path] = {}

    def has_more_soon(self) -> bool:
        return self._reader is None or self._reader.has_more_soon()

    def _image(self, file: Path, name: str) -> Record:
        # Two folders can each have a 001.jpg, which are not one image.
        if self._taken.setdefault(name, file) != file:
            name = file_id(file)
        return Located({"image": name, "path": file.as_posix()}, str(file))

    def __iter__(self) -> Iterator[Record]:
        for path in self._paths:
            if isinstance(path, Path) and path.is_dir():
                if not (files := list(filter(is_image, files_below(path)))):
                    raise CapvarError(f"{path} holds no images. Check the folder.")
                yield from (self._image(file, file_id(file.relative_to(path))) for file in files)
            elif isinstance(path, Path) and is_image(path):
                yield self._image(path, file_id(Path(path.name)))
            else:
                self._reader = RecordReader([path])
                yield from self._reader
                self._reader = None
