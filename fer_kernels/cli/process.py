"""Process-wide settings of Pillow, OpenCV and FFmpeg, which the library leaves to its caller.

Each context manager restores the previous setting on exit. The libraries are imported on entry, so that `--help` and
usage errors do not load them.
"""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from fer_kernels.media.limits import MAX_MEGAPIXELS, PIXELS_PER_MEGAPIXEL


@contextmanager
def configure_image_decoders(max_megapixels: float = MAX_MEGAPIXELS) -> Iterator[None]:
    """Make Pillow accept images of up to `max_megapixels`, and hide the warnings of Pillow and OpenCV.

    `open_image` rejects a larger image, and the command reports an undecodable one itself.

    Args:
        max_megapixels: The size limit. Pillow's limit is never lowered.
    """
    import cv2
    from PIL import Image

    max_pixels = max_megapixels * PIXELS_PER_MEGAPIXEL
    previous_limit = Image.MAX_IMAGE_PIXELS
    if previous_limit is not None and math.isfinite(max_pixels):  # the command reports an invalid limit
        Image.MAX_IMAGE_PIXELS = max(previous_limit, int(max_pixels))
    previous_log_level = cv2.utils.logging.getLogLevel()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
            yield
    finally:
        cv2.utils.logging.setLogLevel(previous_log_level)
        Image.MAX_IMAGE_PIXELS = previous_limit


@contextmanager
def disable_opencv_threads() -> Iterator[None]:
    """Run OpenCV on the calling thread only, for a command that already processes one image per CPU."""
    import cv2

    previous_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_thread_count)


@contextmanager
def enable_ffmpeg_error_log() -> Iterator[None]:
    """Let `CorruptionDetector` read the errors that FFmpeg only logs, without printing them."""
    import av

    previous_level, previous_skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
    logger, handler = logging.getLogger("libav"), logging.NullHandler()
    previous_propagate = logger.propagate
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)  # consecutive files can cause the same message
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        av.logging.set_level(previous_level)
        av.logging.set_skip_repeated(previous_skip_repeated)
        logger.removeHandler(handler)
        logger.propagate = previous_propagate
