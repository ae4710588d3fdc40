"""Decode a video with PyAV, and convert its frames to the pixels that a player shows."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from fer_kernels.media.corruption import CorruptionDetector
from fer_kernels.media.image import DecodeError, validate_image_size
from fer_kernels.media.timeline import Timeline
from fer_kernels.media.video_input import find_video_stream, get_format_name, open_container

DEFAULT_FPS = 25.0
SQUARE_PIXEL_TOLERANCE = 0.01  # a pixel aspect ratio this close to 1 results from rounding the frame size


class VideoDecoder:
    """The implementation of `VideoReader` for video containers, with the same arguments and attributes."""

    def __init__(self, path: Path, max_megapixels: float) -> None:
        self.path = path
        self.max_megapixels = max_megapixels
        self.end_time_s = 0.0
        with open_container(path) as container:
            stream = _select_stream(container)
            validate_image_size(stream.codec_context.width, stream.codec_context.height, max_megapixels)
            self.fps = float(stream.guessed_rate or DEFAULT_FPS)
            self.frame_count = stream.frames

    def iter_frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the time and the pixels of every decodable frame, then raise `DecodeError` if any data was corrupt."""
        with ExitStack() as stack:
            with av.logging.Capture() as probe_records:
                container = stack.enter_context(open_container(self.path))
            stream = _select_stream(container)
            stream.codec_context.thread_count = 1  # detection uses the other CPUs, and threads defer decoding errors
            timeline = Timeline(container, stream)
            detector = CorruptionDetector(self.path, container, stream, timeline)
            detector.check_probe_log(probe_records)
            converter = _FrameConverter(stream, self.max_megapixels)
            has_pts = get_format_name(container) != "avi"  # FFmpeg's guesses are out of order for packed B-frames
            for frame in _decode_frames(stream, detector):
                duration_s = frame.duration * float(stream.time_base) or 1 / self.fps
                time_s = timeline.advance(frame.best_effort_timestamp if has_pts else frame.dts, duration_s)
                detector.check_frame(frame)
                try:
                    pixels = converter.convert_frame(frame)
                except av.FFmpegError:
                    detector.record_corruption(frame.pts)
                    continue
                self.end_time_s = timeline.end_time_s
                yield time_s, pixels
            detector.raise_if_corrupt()


def _select_stream(container: InputContainer) -> VideoStream:
    stream = find_video_stream(container)
    if stream is None:
        cause = "contains only audio" if container.streams.audio else "is corrupt or truncated"
        raise DecodeError(f"the file has no video stream; it {cause}")
    if stream.codec_context is None:
        raise DecodeError("the video codec is not supported; convert the file to H.264")
    return stream


def _decode_frames(stream: VideoStream, detector: CorruptionDetector) -> Iterator[av.VideoFrame]:
    for packet in detector.iter_video_packets():
        try:
            yield from stream.decode(packet)
        except av.FFmpegError:
            detector.record_decoder_error(packet)
    try:
        yield from stream.decode(None)
    except av.FFmpegError:
        detector.record_corruption(None)


class _FrameConverter:
    """Converts frames to RGB, scales their width by the pixel aspect ratio, then rotates and mirrors them."""

    def __init__(self, stream: VideoStream, max_megapixels: float) -> None:
        self._codec_context = stream.codec_context
        self._max_megapixels = max_megapixels
        self._reformatter = VideoReformatter()
        self._aspect_ratio = stream.sample_aspect_ratio
        self._has_container_aspect_ratio = bool(self._aspect_ratio) and (
            self._aspect_ratio != self._codec_context.sample_aspect_ratio
        )

    def convert_frame(self, frame: av.VideoFrame) -> np.ndarray:
        if frame.key_frame and not self._has_container_aspect_ratio:  # the codec's ratio can change at a keyframe
            self._aspect_ratio = self._codec_context.sample_aspect_ratio or self._aspect_ratio
        width_scale = float(self._aspect_ratio or 1)
        width = frame.width if abs(width_scale - 1) < SQUARE_PIXEL_TOLERANCE else round(frame.width * width_scale)
        validate_image_size(max(width, frame.width), frame.height, self._max_megapixels)
        pixels = self._reformatter.reformat(frame, max(width, 1), format="rgb24", threads=1).to_ndarray()
        display_matrix = frame.side_data.get("DISPLAYMATRIX")
        if display_matrix is not None:
            pixels = _apply_display_matrix(pixels, np.frombuffer(bytes(display_matrix), np.int32).reshape(3, 3))
        return np.ascontiguousarray(pixels)


def _apply_display_matrix(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply the quarter turn and reflection closest to `matrix`, which maps the row vector (x, y, 1) to the display."""
    (x_scale, x_to_y), (y_to_x, y_scale) = matrix[:2, :2].tolist()
    if abs(x_to_y) > abs(x_scale):
        pixels, x_scale, y_scale = cv2.transpose(pixels), y_to_x, x_to_y
    if x_scale < 0:
        pixels = cv2.flip(pixels, 1)
    if y_scale < 0:
        pixels = cv2.flip(pixels, 0)
    return pixels
