"""Identify and read videos and animated images.

The modules that use PyAV are imported on first use, so that prediction on still images does not load FFmpeg.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fer_kernels.media.animation import AnimationDecoder, is_animated
from fer_kernels.media.image import DecodeError, translate_decode_errors
from fer_kernels.media.limits import MAX_MEGAPIXELS

if TYPE_CHECKING:
    from fer_kernels.media.video_decoder import VideoDecoder

VIDEO_EXTENSIONS = frozenset(
    f".{name}" for name in "mp4 m4v mov 3gp mkv webm avi wmv flv mpg mpeg mts m2ts ogv mxf vob".split()
)
HEADER_SIZE = 16  # bytes

_ANIMATION_SIGNATURE = re.compile(rb"GIF8|\x89PNG|RIFF....WEBPVP8X", re.DOTALL)
# JPEG, TIFF, BMP, PPM and simple WebP, then the formats that FFmpeg would open as MP4: AVIF, HEIF, Canon CR3,
# JPEG 2000 and JPEG XL.
_STILL_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8|II\*\0|MM\0\*|BM|P[1-6]\s|RIFF....WEBP|....(?:ftyp(?:avi[fs]|hei|hev|mif1|msf1|crx )|jP  |JXL )",
    re.DOTALL,
)


def _read_header(path: Path) -> bytes:
    with translate_decode_errors(), path.open("rb") as file:
        return file.read(HEADER_SIZE)


def is_video(path: Path, max_megapixels: float = MAX_MEGAPIXELS) -> bool:
    """Return whether a file is an input for `VideoReader`, which also explains audio files and corrupt videos.

    The content decides. The extension is used only if FFmpeg cannot open the file.

    Raises:
        DecodeError: The file is unreadable, or is a GIF, PNG or WebP file that is corrupt or exceeds `max_megapixels`.
    """
    header = _read_header(path)
    if _ANIMATION_SIGNATURE.match(header):
        return is_animated(path, max_megapixels)
    if _STILL_IMAGE_SIGNATURE.match(header):
        return False
    from fer_kernels.media.video_input import open_container

    try:
        with open_container(path):
            return True
    except DecodeError:
        return path.suffix.lower() in VIDEO_EXTENSIONS


def has_video_stream(path: Path) -> bool:
    """Return whether a file is a supported container with a video stream. It is False for an unreadable file."""
    from fer_kernels.media.video_input import find_video_stream, open_container

    try:
        with open_container(path) as container:
            return find_video_stream(container) is not None
    except DecodeError:
        return False


class VideoReader:
    """An iterable of (playback time in seconds, uint8 RGB array of shape (H, W, 3)), as a player shows the frames.

    Rotation, mirroring and the pixel aspect ratio are applied. The shape can change between frames.

    Args:
        path: A video, or an animated GIF, PNG or WebP file.
        max_megapixels: The size limit for one frame.

    Attributes:
        is_animation: Whether the file is a GIF, PNG or WebP file.
        fps: The nominal number of frames per second.
        frame_count: The number of frames that the file declares, or 0 if it is unknown.

    Raises:
        DecodeError: The file is not a supported video, or exceeds the size limit. If the file is corrupt or
            truncated, iteration raises it after the last decodable frame, with `time_s` set.
    """

    def __init__(self, path: Path, max_megapixels: float = MAX_MEGAPIXELS) -> None:
        self.path = path
        header = _read_header(path)
        if not header:
            raise DecodeError("the file is empty")
        self.is_animation = _ANIMATION_SIGNATURE.match(header) is not None
        self._decoder: AnimationDecoder | VideoDecoder
        if self.is_animation:
            self._decoder = AnimationDecoder(path, max_megapixels)
        else:
            from fer_kernels.media import video_decoder

            self._decoder = video_decoder.VideoDecoder(path, max_megapixels)
        self.fps = self._decoder.fps
        self.frame_count = self._decoder.frame_count

    @property
    def end_time_s(self) -> float:
        """The time at which the display of the most recently read frame ends."""
        return self._decoder.end_time_s

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        return self._decoder.iter_frames()
