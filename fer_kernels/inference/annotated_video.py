"""Write a video with boxes and labels drawn on its frames."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from fer_kernels.files import atomic_output_path
from fer_kernels.inference.drawing import draw_faces
from fer_kernels.inference.results import Frame
from fer_kernels.media.image import DecodeError
from fer_kernels.media.video import VideoReader


def write_annotated_video(frames: Iterable[Frame], path: Path, source: VideoReader) -> Iterator[Frame]:
    """Annotate frames as they are consumed, and encode them as H.264 with the audio and timestamps of `source`.

    The video has the size of the first frame. Frames of another size are scaled to fit it.

    Args:
        frames: The frames and their predictions.
        path: The MP4 file. It is written atomically when the iterator is exhausted, unless there are no frames.
        source: The video that the frames were read from.

    Yields:
        Each input frame, unchanged.

    Raises:
        DecodeError: `frames` raised it. The preceding frames are written first.
        OSError: Writing failed.
    """
    from fer_kernels.media.video_writer import open_video_writer  # still images do not need to load FFmpeg

    writer = None
    decode_error = None
    with ExitStack() as stack:
        try:
            for frame in frames:
                if writer is None:
                    height, width = frame.image.shape[:2]
                    temporary_path = stack.enter_context(atomic_output_path(path))
                    writer = stack.enter_context(open_video_writer(temporary_path, source, width, height))
                pixels = np.asarray(draw_faces(frame.image, frame.faces)) if frame.faces else frame.image
                writer.write_frame(frame.time_s, pixels)
                yield frame
        except DecodeError as error:
            if writer is None:
                raise
            decode_error = error
    if decode_error is not None:
        raise decode_error
