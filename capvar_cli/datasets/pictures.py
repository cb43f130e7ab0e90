"""Image files as they are shared: without metadata, and in a format that every loader opens."""

import hashlib
import io
import os
import re
import struct
import zlib
from functools import lru_cache
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from capvar_cli.datasets.training_set import Picture
from capvar_cli.models.images import check_size, load_image, opened_image

# Their metadata is cut out, and the compressed pixels stay as they are. Others become PNG.
_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "WEBP": ".webp"}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
# The parts that a decoder needs for pixels and colours. Any other can hold anything.
_JPEG_SEGMENT = re.compile(rb"\xff(?:[\xc0-\xdf]|\xe2..ICC_PROFILE\0|\xee\0\x0eAdobe)", re.DOTALL)
_PNG_CHUNKS = b"PLTE IDAT tRNS gAMA cHRM sRGB iCCP cICP sBIT bKGD pHYs acTL fcTL fdAT IEND".split()
_WEBP_CHUNKS = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP")


def _bare_jpeg(content: bytes, exif: bytes) -> bytes:
    """Up to the first image's end, which drops trailers and a phone's further pictures."""
    jfif, kept, at, is_scan = b"", [], 2, False
    while (marker := _JPEG_MARKER.search(content, at)) and marker[0] != b"\xff\xd9":
        start = marker.start()
        if is_scan:
            kept.append(content[at:start])
        at = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if content.startswith(b"JFIF\0", start + 4):  # which can end in a thumbnail
            jfif = b"\xff\xe0\0\x10" + content[start + 4 : start + 16] + b"\0\0"
        elif _JPEG_SEGMENT.match(content, start):
            kept.append(content[start:at])
        is_scan = marker[0] == b"\xff\xda"
    if is_scan:
        kept.append(content[at : marker.start() if marker else None])
    if exif:
        exif = b"\xff\xe1" + (len(exif) + 8).to_bytes(2) + b"Exif\0\0" + exif
    return b"".join([b"\xff\xd8", jfif, exif, *kept, b"\xff\xd9"])


def _bare_png(content: bytes, exif: bytes) -> bytes:
    kept, at, name = [content[:33]], 33, b""  # the signature and IHDR
    if exif:
        chunk = b"eXIf" + exif
        kept += [len(exif).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4)]
    while at + 8 <= len(content) and name != b"IEND":
        size, name = struct.unpack(">I4s", content[at : at + 8])
        end = at + 12 + size
        if name in _PNG_CHUNKS:
            kept.append(content[at:end])
        at = end
    return b"".join(kept)


def _bare_webp(content: bytes, exif: bytes) -> bytes:
    kept, at = bytearray(b"WEBP"), 12
    while at < min(len(content), 8 + int.from_bytes(content[4:8], "little")):
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        end = at + 8 + size + size % 2
        if content[at : at + 4] in _WEBP_CHUNKS:
            kept += content[at:end]
        at = end
    if kept[4:8] == b"VP8X":  # its flags announce EXIF (8) and XMP (4)
        kept[12] &= ~0b1100
        if exif:
            kept[12] |= 0b1000
            kept += b"EXIF" + len(exif).to_bytes(4, "little") + exif
    return b"RIFF" + len(kept).to_bytes(4, "little") + kept


_STRIPPERS = {".jpg": _bare_jpeg, ".png": _bare_png, ".webp": _bare_webp}


def examined(file: Path) -> tuple[str, str, int, int, int, str]:
    """A Picture's fields from `file` to `digest`.

    Copies have one digest: JPEGs that differ only in metadata, and others with the same pixels.
    """
    check_size(file)
    with opened_image(file) as image:
        suffix = _SUFFIXES.get(str(image.format), ".png")
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        orientation = int(orientation) if orientation in range(1, 9) else 1
        if suffix == ".jpg":
            size = image.size[::-1] if orientation > 4 else image.size
            digest = hashlib.sha256(_bare_jpeg(file.read_bytes(), b""))
        else:
            ImageOps.exif_transpose(image, in_place=True)
            size = image.size
            digest = hashlib.sha256(image.tobytes())
            digest.update(repr([size, image.mode, image.getpalette()]).encode())
    return os.path.realpath(file), suffix, *size, orientation, digest.hexdigest()[:32]


@lru_cache(maxsize=1)  # most layouts ask again for each text
def _converted(picture: Picture, suffix: str) -> bytes:
    with opened_image(Path(picture.file)) as original:
        image = ImageOps.exif_transpose(original)
        content = io.BytesIO()
    exif = image.getexif().tobytes() if picture.keeps_metadata else b""
    if suffix == ".jpg" or image.mode not in _PNG_MODES:
        image = load_image(Path(picture.file), None)
    image.save(content, "JPEG" if suffix == ".jpg" else "PNG", quality=95, exif=exif)
    return content.getvalue()


def shared_content(picture: Picture, suffix: str) -> bytes:
    """Of all metadata, only the orientation stays, since without it a photo lies on its side."""
    content = Path(picture.file).read_bytes()
    exif = b""
    if suffix != picture.suffix or (suffix == ".png" and not content.startswith(b"\x89PNG")):
        content = _converted(picture, suffix)
    elif picture.orientation > 1:
        tags = Image.Exif()
        tags[ExifTags.Base.Orientation] = picture.orientation
        exif = tags.tobytes().removeprefix(b"Exif\0\0")
    return content if picture.keeps_metadata else _STRIPPERS[suffix](content, exif)
