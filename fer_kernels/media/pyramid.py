"""A lazy image pyramid, which decodes a JPEG only at the resolutions that are requested."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fer_kernels.errors import UserError
from fer_kernels.media.image import (
    array_to_rgb,
    decode_file_rgb,
    decode_oriented_rgb,
    get_oriented_size,
    open_image,
    read_content,
    translate_decode_errors,
)
from fer_kernels.media.jpeg import END_MARKER, lacks_only_end_marker
from fer_kernels.media.limits import MAX_MEGAPIXELS

ImageSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_JPEG_LEVEL = 3  # the JPEG decoder can downscale by 2, 4 or 8 at no extra cost
_LOG_TOLERANCE = 1e-9  # keeps an exact power of two from rounding down to the previous level


class ImagePyramid:
    """An RGB image and its downscaled versions. Level k has 1 / 2**k of the full width and height.

    All coordinates are in full-resolution pixels, after the EXIF orientation is applied. Not thread-safe.

    Args:
        source: A path, the content of an image file, a PIL image, or an array that `array_to_rgb` accepts.
        max_megapixels: The size limit for a path or file content.

    Attributes:
        width: The full-resolution width.
        height: The full-resolution height.

    Raises:
        DecodeError: The file cannot be decoded or exceeds a size limit. A JPEG is decoded lazily, so the methods
            that return pixels can also raise this.
        UserError: `source` has an unsupported type, shape or dtype.
    """

    def __init__(self, source: ImageSource, max_megapixels: float = MAX_MEGAPIXELS) -> None:
        self._levels: dict[int, np.ndarray] = {}
        self._jpeg_file: Path | bytes | None = None
        self._max_megapixels = max_megapixels
        if isinstance(source, np.ndarray):
            self._levels[0] = array_to_rgb(source)
        elif isinstance(source, Image.Image):
            with translate_decode_errors():
                self._levels[0] = decode_oriented_rgb(source)
        elif isinstance(source, str | os.PathLike | bytes):
            file = source if isinstance(source, bytes) else Path(source)
            with open_image(file, max_megapixels) as image, translate_decode_errors(max_megapixels):
                if image.format in ("JPEG", "MPO"):
                    self._jpeg_file = file
                    self.width, self.height = get_oriented_size(image)
                    return
                self._levels[0] = decode_file_rgb(image, file)
        else:
            raise UserError(
                f"expected image to be a path, bytes, a PIL image or a NumPy array, got {type(source).__name__}"
            )
        self.height, self.width = self._levels[0].shape[:2]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The (x1, y1, x2, y2) box of the entire image."""
        return 0, 0, self.width, self.height

    def select_level(self, scale: float) -> int:
        """Return the coarsest level that has at least `scale` times the full resolution."""
        max_level = math.log2(min(self.width, self.height))
        return max(0, math.floor(min(-math.log2(scale), max_level) + _LOG_TOLERANCE))

    def get_level(self, level: int) -> np.ndarray:
        """Return the pixels of `level` as a uint8 array of shape (H, W, 3). The result is cached."""
        if level not in self._levels:
            has_finer_level = any(cached_level < level for cached_level in self._levels)
            if self._jpeg_file is not None and level <= MAX_JPEG_LEVEL and not has_finer_level:
                self._load_jpeg(self._jpeg_file, level)
            if level not in self._levels:
                self._levels[level] = _downscale_by_two(self.get_level(level - 1))
        return self._levels[level]

    def _load_jpeg(self, file: Path | bytes, level: int) -> None:
        """Cache `level`, or level 0 for a lossless JPEG, which the decoder cannot downscale."""
        with open_image(file, self._max_megapixels) as image, translate_decode_errors(self._max_megapixels):
            is_downscaled = image.draft(None, (image.width >> level, image.height >> level)) is not None
            try:
                self._levels[level if is_downscaled else 0] = decode_oriented_rgb(image)
            except OSError:
                content = read_content(file)
                if content.endswith(END_MARKER) or not lacks_only_end_marker(content):
                    raise
                self._jpeg_file = content + END_MARKER
                self._load_jpeg(self._jpeg_file, level)

    def crop_and_resize(self, box: Sequence[float], size: int, bicubic: bool = False) -> np.ndarray:
        """Resample a region of the image from the coarsest level that has enough resolution.

        Args:
            box: The region as (x1, y1, x2, y2). Outside the image, edge pixels are replicated.
            size: The width and height of the result.
            bicubic: Use bicubic instead of bilinear interpolation when the region is upscaled.

        Returns:
            A uint8 array of shape (size, size, 3).
        """
        x1, y1, x2, y2 = box
        short_side = max(min(x2 - x1, y2 - y1), 1)
        level = self.select_level(size / short_side)
        level_scale = 0.5**level
        step_x = (x2 - x1) * level_scale / size
        step_y = (y2 - y1) * level_scale / size
        output_to_source = np.array(
            [
                [step_x, 0, x1 * level_scale + (step_x - 1) / 2],
                [0, step_y, y1 * level_scale + (step_y - 1) / 2],
            ]
        )
        interpolation = cv2.INTER_CUBIC if bicubic and step_x < 1 else cv2.INTER_LINEAR
        return cv2.warpAffine(
            self.get_level(level),
            output_to_source,
            (size, size),
            flags=cv2.WARP_INVERSE_MAP | interpolation,
            borderMode=cv2.BORDER_REPLICATE,
        )


def _downscale_by_two(pixels: np.ndarray) -> np.ndarray:
    """Average 2x2 blocks, dropping the last row or column of an odd size."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    return cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
