"""Draw where the LSTM looked: a tile for each word."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from capvar_cli.models.images import load_image
from capvar_cli.records.files import atomic_file, safe_name
from capvar_cli.render.markup import xml_text
from capvar_cli.render.pictures import svg_to_png
from capvar_cli.training.describer.subjects import Subject
from capvar_cli.training.describer.writer import Look

TILE, GAP, LINE, COLUMNS = 160, 10, 20, 6
DARKEST = 0.15


def _lit(picture: Image.Image, look: Look) -> str:
    """The picture as a data address, dark where the model did not look."""
    grid = np.asarray(look.on_image, np.float32)
    light = Image.fromarray(grid / grid.max()).resize(picture.size, Image.Resampling.BICUBIC)
    scale = DARKEST + (1 - DARKEST) * np.asarray(light).clip(0, 1)[..., None]
    saved = io.BytesIO()
    Image.fromarray((np.asarray(picture) * scale).astype(np.uint8)).save(saved, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(saved.getvalue()).decode()


def draw_attention(subject: Subject, looks: Sequence[Look], folder: Path) -> Path:
    picture = load_image(subject.file) if subject.file else None
    if picture:
        picture.thumbnail((TILE, TILE))
    picture_height = picture.height if picture else 0
    row_height = picture_height + LINE * (1 + bool(subject.context)) + 2 * GAP
    parts = []
    for number, look in enumerate(looks):
        left, top = GAP + number % COLUMNS * (TILE + GAP), GAP + number // COLUMNS * row_height
        place = f'x="{left}" y="{top + LINE - 4}"'
        parts.append(f'<text {place} font-weight="bold">{xml_text(look.word)}</text>')
        if picture:
            box = f'width="{picture.width}" height="{picture.height}"'
            parts.append(f'<image x="{left}" y="{top + LINE}" {box} href="{_lit(picture, look)}"/>')
        if look.context_word:
            place = f'x="{left}" y="{top + picture_height + 2 * LINE - 4}"'
            parts.append(f'<text {place} fill="#444">reads: {xml_text(look.context_word)}</text>')
    width, height = GAP + COLUMNS * (TILE + GAP), max(1, -(-len(looks) // COLUMNS)) * row_height
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="15"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(parts)}</svg>"
    )
    target = folder / f"{safe_name(subject.image, subject.pair, subject.context)}.png"
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_file(target) as path:
        path.write_bytes(svg_to_png(svg, scale=1))
    return target
