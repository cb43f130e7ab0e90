"""Images as a person would see them: upright, in sRGB, on white, in 8 bits."""

import base64
import hashlib
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import register_heif_opener

from capvar_cli import limits
from capvar_cli.errors import BadRecordError
from capvar_cli.records.fields import identifier, lookup
from capvar_cli.records.files import IMAGE_ENDINGS
from capvar_cli.records.record import AnyRecord
from capvar_cli.records.sources import check_not_output

# No model looks at more, and requests stay small.
LONGEST_SIDE = 1536
# Pillow would hand other formats, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO")

register_heif_opener()


def _candidates(name: str, folder: Path) -> Iterator[Path]:
    yield folder / name
    yield from (Path(f"{folder / name}{suffix}") for suffix in sorted(IMAGE_ENDINGS))
    # `import photos` writes `photos/a.jpg`, which is in the folder already.
    parents = Path(os.path.abspath(name)).parents  # noqa: PTH100 (the file may be a link)
    if any(parent.resolve() == folder.resolve() for parent in parents):
        yield Path(name)


def image_file(record: AnyRecord, folder: Path | None) -> Path:
    """The file of `path`, or else of `image`. A relative one lies in `folder` if one is given."""
    has_path = record.get("path") not in (None, "")
    name = identifier(record, "path" if has_path or lookup(record, "image") is None else "image")
    folder = folder or Path()
    with suppress(OSError, ValueError):
        for path in _candidates(name, folder):
            if path.is_file():
                check_not_output(path)
                return path
    raise BadRecordError(
        f"there is no image at {folder / name}. Give the images' folder with --images."
    )


def check_size(path: Path) -> None:
    if path.stat().st_size > limits.IMAGE_BYTES:
        raise BadRecordError(
            f"{path} is over the limit of {limits.IMAGE_BYTES >> 20} MB. Scale it down."
        )


def image_digest(path: Path) -> str:
    try:
        check_size(path)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise BadRecordError(f"cannot read {path}: {error.strerror}.") from error


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips such values, which turns the picture white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.nan_to_num(np.asarray(image, np.float32))
    brightest = float(values.max())
    scales = [65535] if image.mode.startswith("I;16") else [1, 255, 65535]
    white = next((scale for scale in scales if brightest <= scale), brightest)
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and image.mode in ("RGB", "CMYK"):
        with suppress(OSError, ImageCms.PyCMSError):  # viewers pass over a damaged profile too
            profiles = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, *profiles, outputMode="RGB") or image
    if image.mode == "LAB":
        lab, srgb = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(lab, srgb, "LAB", "RGB")
        return ImageCms.applyTransform(image, transform) or image
    return image.convert("RGB")


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    """Only an image within the limit passes. What fails in the block is that file's fault."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as opened:
            if opened.width * opened.height > limits.PIXELS:
                raise Image.DecompressionBombError
            yield opened
    except Image.DecompressionBombError:
        raise BadRecordError(
            f"{path} is over the limit of {limits.PIXELS // 10**6} million pixels. Scale it down."
        ) from None
    except Exception as error:  # each decoder has errors of its own
        raise BadRecordError(
            f"{path} cannot be read as an image ({error}). Replace it with a whole JPEG or PNG."
        ) from error


def load_image(path: Path, longest_side: int | None = LONGEST_SIDE) -> Image.Image:
    with opened_image(path) as opened:
        profile = opened.info.get("icc_profile")
        opened.draft(None, (longest_side, longest_side) if longest_side else None)
        image = _eight_bits(ImageOps.exif_transpose(opened))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
        image = _in_srgb(image, profile)
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    image.info.clear()
    return image


def jpeg_url(image: Image.Image, quality: int) -> str:
    image.save(content := io.BytesIO(), "JPEG", quality=quality)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
