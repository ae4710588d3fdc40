"""Draw face boxes and labels on images."""

import base64
import functools
import importlib.util
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fer_kernels.inference.formatters import escape_control_characters
from fer_kernels.inference.results import Face

# Indexed by class, cyclically. Black text is legible on each.
CLASS_COLORS = "#ff6b6b #8bd450 #c79bff #ffd43b #5cb8ff #ff9f43 #c3cbd4 #4fe0c8 #ff9ad5 #d9b38c".split()
DATA_URI_JPEG_QUALITY = 90

# The font size is proportional to the box width, within bounds that are proportional to the image's short side.
BOX_WIDTH_PER_FONT_SIZE = 6
SHORT_SIDE_PER_MIN_FONT_SIZE = 70
SHORT_SIDE_PER_MAX_FONT_SIZE = 18
MIN_FONT_SIZE = 11
FONT_CACHE_SIZE = 64
LABEL_HEIGHT_EM = 1.4
LABEL_PADDING_EM = 0.25
OUTLINE_WIDTH_EM = 0.125
MIN_OUTLINE_WIDTH = 2


def _get_matplotlib_data_path(relative_path: str) -> Path:
    """Locate a data file of matplotlib without importing it, which is slow."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "mpl-data" / relative_path


def sample_photo() -> Path:
    """Return the path of a public-domain portrait of Grace Hopper."""
    return _get_matplotlib_data_path("sample_data/grace_hopper.jpg")


@functools.lru_cache(FONT_CACHE_SIZE)
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_get_matplotlib_data_path("fonts/ttf/DejaVuSans.ttf"), size)


def get_class_color(class_index: int) -> str:
    """Return the color of a class, as `#rrggbb`."""
    return CLASS_COLORS[class_index % len(CLASS_COLORS)]


def encode_data_uri(pixels: np.ndarray) -> str:
    """Encode a uint8 array of shape (H, W) or (H, W, 3) as a JPEG data URI, for embedding in HTML."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=DATA_URI_JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def draw_faces(pixels: np.ndarray, faces: Sequence[Face], numbered: bool = False) -> Image.Image:
    """Draw the box and label of each face. An uncertain label has a question mark.

    Args:
        pixels: A uint8 RGB array of shape (H, W, 3). It is not modified.
        faces: The faces in the image.
        numbered: Prefix each label with the face's index in `faces`.

    Returns:
        The annotated image.
    """
    image = Image.fromarray(pixels)
    for index, face in enumerate(faces):
        label = _format_label(face)
        if numbered:
            label = f"{index}: {label}"
        _draw_face(image, face, label)
    return image


def _format_label(face: Face) -> str:
    track_prefix = "" if face.track is None else f"#{face.track} "
    uncertain_suffix = "?" if face.uncertain else ""
    return f"{track_prefix}{escape_control_characters(face.expression)}{uncertain_suffix} {face.confidence:.0%}"


def _compute_font_size(box_width: int, short_side: int) -> int:
    size = min(box_width / BOX_WIDTH_PER_FONT_SIZE, short_side / SHORT_SIDE_PER_MAX_FONT_SIZE)
    return round(max(size, short_side / SHORT_SIDE_PER_MIN_FONT_SIZE, MIN_FONT_SIZE))


def _draw_face(image: Image.Image, face: Face, label: str) -> None:
    x1, y1, x2, y2 = face.box
    color = get_class_color(list(face.probabilities).index(face.expression))
    font_size = _compute_font_size(x2 - x1, min(image.size))
    font = _load_font(font_size)
    padding = font_size * LABEL_PADDING_EM
    label_width = round(font.getlength(label) + 2 * padding)
    label_height = round(font_size * LABEL_HEIGHT_EM)
    left = max(0, min(x1, image.width - label_width))
    top = y1 - label_height
    if top < 0:  # the label does not fit above the box
        top = min(y2, image.height - label_height)

    draw = ImageDraw.Draw(image)
    draw.rectangle(face.box, outline=color, width=max(MIN_OUTLINE_WIDTH, int(font_size * OUTLINE_WIDTH_EM)))
    draw.rectangle((left, top, left + label_width, top + label_height), fill=color)
    draw.text((left + padding, top + label_height / 2), label, "black", font, anchor="lm")
