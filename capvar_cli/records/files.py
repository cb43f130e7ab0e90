"""Find image files, name new ones, and write files and folders whole or not at all."""

import hashlib
import os
import re
import shutil
import sys
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from capvar_cli.errors import CapvarError, UsageError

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
COMPRESSED_ENDINGS = (".gz", ".bz2", ".xz", ".zst")

Write = Callable[[bytes], object]


def safe_name(name: str, *others: str) -> str:
    """For a file: readable, harmless on any system, and different for different arguments."""
    digest = hashlib.sha256(repr([name, *others]).encode()).hexdigest()[:10]
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[-60:].strip('_') or 'image'}-{digest}"


def link_or_copy(file: Path, target: Path) -> None:
    try:
        target.hardlink_to(file)
    except OSError:  # a file system without links
        shutil.copyfile(file, target)


@contextmanager
def _owned(partial: Path) -> Iterator[None]:
    """Removes it afterwards. A lock ends with its process, so a free one marks abandoned work."""
    from filelock import FileLock

    lock = FileLock(f"{partial}.lock", blocking=False)
    lock.acquire()
    try:
        yield
    finally:
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def remove_leftovers(target: Path) -> None:
    """What killed runs left of `target`. A run that is still writing keeps its own."""
    target = target.resolve()
    name = re.compile(rf"\.part-[0-9a-f]{{8}}-{re.escape(target.name[-60:])}")
    for path in target.parent.glob(".part-*"):
        if name.fullmatch(path.name):
            with suppress(OSError), _owned(path):  # filelock's Timeout is an OSError
                pass


@contextmanager
def _beside(target: Path, make: Callable[[Path], object]) -> Iterator[Path]:
    # The file's name comes last, because its suffix selects the compression.
    partial = target.with_name(f".part-{uuid.uuid4().hex[:8]}-{target.name[-60:]}")
    try:
        with _owned(partial):
            make(partial)
            yield partial
    except OSError as error:
        if partial.name in str(error.filename):  # a name that the user has never seen
            error.filename = str(target)
        raise


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yields a path to write. It replaces `target` if the block ends without an error."""
    if target.exists() and not target.is_file():  # /dev/null or a named pipe
        yield target
        return
    target = target.resolve()
    with _beside(target, Path.touch) as partial:
        yield partial
        with partial.open("r+b") as written:  # Windows syncs only what is open for writing
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        try:
            partial.replace(target)
        except PermissionError:  # on Windows, while a spreadsheet has it open
            kept = partial.rename(partial.with_name(partial.name.replace(".part", "new", 1)))
            raise CapvarError(
                f"{target} cannot be replaced: it is read-only, or open in another program. "
                f"The result is in {kept}; rename it."
            ) from None


@contextmanager
def atomic_folder(target: Path, is_shared: bool = True) -> Iterator[Path]:
    """Yields a folder to fill. If another process makes a shared one first, that will do."""
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(target)
    with _beside(target, Path.mkdir) as partial:
        yield partial
        try:
            if sys.platform == "win32" and target.is_dir():  # elsewhere, an empty one is replaced
                target.rmdir()
            partial.rename(target)
        except OSError:
            if not (is_shared and target.is_dir()):
                raise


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
    for suffix, magic in _MAGIC.items():
        if re.match(magic, content, re.DOTALL):
            return suffix
    return name.suffix.lower() if is_image(name) else ".jpg"


def check_output(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"-o {path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise UsageError(f"-o {path}: the folder {path.parent} does not exist. Make it first.")


def uncompressed(path: Path) -> Path:
    """`t.csv` of `t.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_ENDINGS else path


@contextmanager
def file_output(target: Path) -> Iterator[Write]:
    """The file's ending selects its compression."""
    remove_leftovers(target)
    with atomic_file(target) as path:
        if target.suffix in COMPRESSED_ENDINGS:
            from xopen import xopen

            with xopen(path, "wb", threads=0) as compressed:
                yield compressed.write
        else:
            with path.open("wb") as plain:
                yield plain.write
