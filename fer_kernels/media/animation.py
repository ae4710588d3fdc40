"""Decode animated GIF, PNG and WebP files with Pillow."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from fer_kernels.media.image import (
    DecodeError,
    decode_oriented_rgb,
    open_image,
    translate_decode_errors,
    validate_image_size,
)

# Browsers replace a frame duration up to the threshold with the default.
FRAME_DURATION_THRESHOLD_MS = 10
DEFAULT_FRAME_DURATION_MS = 100


def is_animated(path: Path, max_megapixels: float) -> bool:
    """Return whether a GIF, PNG or WebP file has several frames."""
    with open_image(path, max_megapixels) as image, translate_decode_errors(max_megapixels):
        return getattr(image, "is_animated", False)


def _get_frame_duration_ms(frame: Image.Image) -> float:
    duration_ms = frame.info.get("duration", 0)
    return duration_ms if duration_ms > FRAME_DURATION_THRESHOLD_MS else DEFAULT_FRAME_DURATION_MS


class AnimationDecoder:
    """The implementation of `VideoReader` for animated images, with the same arguments and attributes."""

    def __init__(self, path: Path, max_megapixels: float) -> None:
        self.path = path
        self.max_megapixels = max_megapixels
        self.end_time_s = 0.0
        with open_image(path, max_megapixels) as image:
            self.fps = 1000 / _get_frame_duration_ms(image)
            # A PNG can start with a fallback image that is not part of the animation.
            self._first_index = int(image.info.get("default_image", False))
            try:
                with translate_decode_errors():
                    self.frame_count = getattr(image, "n_frames", 1) - self._first_index
            except DecodeError:  # `iter_frames` reports it after the decodable frames
                self.frame_count = 0

    def iter_frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the time and the pixels of each frame, up to the first corrupt one."""
        time_ms = 0.0
        decoded_count = 0
        try:
            with open_image(self.path, self.max_megapixels) as image, translate_decode_errors(self.max_megapixels):
                for frame in islice(ImageSequence.Iterator(image), self._first_index, None):
                    validate_image_size(*frame.size, self.max_megapixels)
                    pixels = decode_oriented_rgb(frame)
                    time_s = time_ms / 1000
                    time_ms += _get_frame_duration_ms(frame)  # a WebP frame has its duration only after decoding
                    self.end_time_s = time_ms / 1000
                    decoded_count += 1
                    yield time_s, pixels
            if decoded_count < self.frame_count:
                raise DecodeError(f"the file is truncated after {decoded_count} of {self.frame_count} frames")
        except DecodeError as error:
            error.time_s = time_ms / 1000
            raise
