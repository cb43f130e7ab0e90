"""Find the image files in a folder, and name new ones."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePath

from capvar_cli.records.files import safe_name

IMAGE_ENDINGS = frozenset(
    ".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .avif .heic .heif .jp2 .ppm .pgm".split()
)
CAPTION_ENDINGS = (".txt", ".caption")
_MAGIC = {
    ".jpg": rb"\xff\xd8\xff",
    ".png": rb"\x89PNG",
    ".gif": rb"GIF8",
    ".webp": rb"RIFF....WEBP",
    ".tif": rb"II\*\0|MM\0\*",
    ".bmp": rb"BM",
    ".avif": rb"....ftypavif",
    ".heic": rb"....ftyphei",
}
PLAIN_STEM = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)\Z)[a-z0-9][\w-]{0,99}", re.I | re.A)


def files_below(folder: Path) -> Iterator[Path]:
    """In name order, without hidden files and what macOS adds to archives."""
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_ENDINGS


def file_id(path: Path) -> str:
    """The same on every system. macOS can store `é` as two characters, which nobody types."""
    name = path.as_posix()
    return unicodedata.normalize("NFC", name) if sys.platform == "darwin" else name


def file_stem(image: str) -> str:
    """For the file of an image with this id: without a dot, and harmless on any system."""
    stem, dot, suffix = image.rpartition(".")
    stem = stem if dot and f".{suffix.lower()}" in IMAGE_ENDINGS else image
    return stem if PLAIN_STEM.fullmatch(stem) else safe_name(stem, image)


def suffix_of(content: bytes, name: PurePath) -> str:
    suffixes = (suffix for suffix, magic in _MAGIC.items() if re.match(magic, content, re.DOTALL))
    return next(suffixes, name.suffix.lower() if is_image(name) else ".jpg")
