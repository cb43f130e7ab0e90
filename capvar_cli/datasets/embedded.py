"""Images that lie inside Parquet files and archives: their ids, and `--extract-images`."""

import hashlib
import os
from pathlib import Path, PurePosixPath

from capvar_cli.records import log
from capvar_cli.records.diskmap import DiskMap
from capvar_cli.records.imagefiles import ending_of, file_stem


class Embedded:
    def __init__(self, folder: Path | None, owners: DiskMap) -> None:
        self.folder, self._owners = folder, owners
        self.has_seen_images = False

    def id_for(self, name: str | None, content: bytes) -> str:
        """Its name, or else its digest. Shards and splits often use one name for two images."""
        digest = hashlib.sha256(content).hexdigest()[:16]
        if not name or self._owners.setdefault(name, digest) == digest:
            return name or digest
        log.warn(
            f"different images are called {name}, so the later ones get longer ids.",
            kind="one name, two images",
        )
        return f"{name}-{digest[:8]}"

    def extract(self, image: str, content: bytes) -> str | None:
        """The file's path. No file that is there already is changed."""
        self.has_seen_images = True
        if not self.folder:
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        stem, ending = file_stem(image), ending_of(content, PurePosixPath(image))
        target, number = self.folder / f"{stem}{ending}", 1
        while os.path.lexists(target):
            is_alike = target.is_file() and target.stat().st_size == len(content)
            if is_alike and target.read_bytes() == content:
                return target.as_posix()
            number += 1
            target = self.folder / f"{stem}-{number}{ending}"
        partial = self.folder / f".part-{os.getpid()}"
        try:
            partial.write_bytes(content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        log.count("images extracted")
        return target.as_posix()
