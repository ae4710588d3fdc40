"""Encode frames as an H.264 MP4 file, with the audio of a source video."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from fer_kernels.media.audio import AudioTrack
from fer_kernels.media.video import VideoReader
from fer_kernels.media.video_input import open_container

TIME_BASE = Fraction(1, 90_000)
MAX_PACKET_DURATION = 2**31 - 1  # the limit of MP4, in units of TIME_BASE
COLORSPACE_BT601 = 6  # AVCOL_SPC_SMPTE170M
MAX_NOMINAL_FPS = 60  # affects only the H.264 level; a browser's recording declares 1000
MAX_SIDE_LENGTH = 8192  # pixels; libx264 rejects much larger frames
# This preset has no B-frames, so packets are in presentation order and MP4 stores variable frame durations exactly.
ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "23", "coder": "cabac", "deblock": "0:0"}


class VideoWriter:
    """Encodes the frames of one video. Create it with `open_video_writer`."""

    def __init__(self, container: OutputContainer, width: int, height: int, fps: float) -> None:
        self.audio: AudioTrack | None = None
        self._container = container
        self._packets: deque[av.Packet] = deque()
        self._last_pts = -1
        scale = min(1, MAX_SIDE_LENGTH / max(width, height))
        width, height = max(1, round(width * scale)), max(1, round(height * scale))
        rate = max(1, min(round(fps), MAX_NOMINAL_FPS))
        self._stream = container.add_stream("libx264", rate, ENCODER_OPTIONS, time_base=TIME_BASE)
        context = self._stream.codec_context
        context.width, context.height = width + width % 2, height + height % 2  # 4:2:0 requires even dimensions
        context.pix_fmt = "yuv420p"
        context.time_base = TIME_BASE
        context.thread_count = 1
        context.colorspace = COLORSPACE_BT601
        context.color_range = ColorRange.MPEG
        context.color_primaries = ColorPrimaries.BT709
        context.color_trc = ColorTrc.BT709

    def write_frame(self, time_s: float, pixels: np.ndarray) -> None:
        """Encode a uint8 RGB array of shape (H, W, 3) at `time_s`, and copy the audio up to that time."""
        context = self._stream.codec_context
        pixels = _fit_frame(pixels, context.width, context.height)
        # OpenCV converts to limited-range BT.601, four times faster than FFmpeg does.
        planes: np.ndarray = cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        frame.pts = self._last_pts = max(round(time_s / TIME_BASE), self._last_pts + 1)
        frame.time_base = TIME_BASE
        self._encode_frame(frame)
        if self.audio is not None:
            self.audio.write_until(time_s)

    def finish(self, end_time_s: float) -> None:
        """Write the buffered frames, the last of which lasts until `end_time_s`, and the remaining audio."""
        self._encode_frame(None)
        if self._packets:
            self._mux_packet(self._packets.pop(), round(end_time_s / TIME_BASE))
        if self.audio is not None:
            self.audio.write_until(float("inf"))

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        """Encode `frame`, or flush the encoder if it is None, and write every packet except the last."""
        self._packets.extend(self._stream.encode(frame))
        while len(self._packets) > 1:  # a packet's duration is known when the next one arrives
            packet = self._packets.popleft()
            self._mux_packet(packet, self._packets[0].pts)

    def _mux_packet(self, packet: av.Packet, end_pts: int | None) -> None:
        packet.duration = max(1, min((end_pts or 0) - (packet.pts or 0), MAX_PACKET_DURATION))
        self._container.mux(packet)


@contextmanager
def open_video_writer(path: Path, source: VideoReader, width: int, height: int) -> Iterator[VideoWriter]:
    """Create an MP4 file, which is complete if the `with` block succeeds.

    Args:
        path: The file to write.
        source: The video that supplies the audio and the duration of the last frame.
        width: The frame width. An odd width is padded by one pixel.
        height: The frame height. An odd height is padded by one pixel.

    Raises:
        OSError: Writing failed.
    """
    with ExitStack() as stack:
        container = av.open(stack.enter_context(path.open("wb")), "w", format="mp4")
        try:
            writer = VideoWriter(container, width, height, source.fps)
            if not source.is_animation:
                writer.audio = AudioTrack.create(stack.enter_context(open_container(source.path)), container)
            yield writer
            writer.finish(source.end_time_s)
        except BaseException:
            with suppress(av.FFmpegError, OSError):  # a second error would hide the cause
                container.close()
            raise
        container.close()


def _fit_frame(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Scale a frame to fit `width` x `height` without distortion, and center it on black."""
    frame_height, frame_width = pixels.shape[:2]
    padded_size = frame_width + frame_width % 2, frame_height + frame_height % 2
    if padded_size == (frame_width, frame_height) == (width, height):
        return pixels
    if padded_size == (width, height):
        return cv2.copyMakeBorder(pixels, 0, frame_height % 2, 0, frame_width % 2, cv2.BORDER_REPLICATE)
    scale = min(width / frame_width, height / frame_height)
    frame_width, frame_height = max(1, round(frame_width * scale)), max(1, round(frame_height * scale))
    left, top = (width - frame_width) // 2, (height - frame_height) // 2
    canvas = np.zeros((height, width, 3), np.uint8)
    canvas[top : top + frame_height, left : left + frame_width] = cv2.resize(
        pixels, (frame_width, frame_height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    return canvas
