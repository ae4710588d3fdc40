"""Open a video container with FFmpeg, without access to other files or to the network."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import Container, InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from fer_kernels.media.image import DecodeError, translate_decode_errors

# FFmpeg's demuxers for self-contained formats. Playlists, such as HLS, DASH and concat, reference other inputs.
VIDEO_DEMUXERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,ogg,mxf"
AUDIO_DEMUXERS = "aac,ac3,aiff,amr,caf,flac,mp3,wav"  # allowed so that the error can state that there is no video
CONTAINER_OPTIONS = {"format_whitelist": f"{VIDEO_DEMUXERS},{AUDIO_DEMUXERS}", "protocol_whitelist": "none"}
MIN_PROBE_SIZE = "32"  # bytes
COVER_ART_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails


class _InputFile(io.FileIO):
    """A file that reports a seek to an invalid offset with FFmpeg's error code. PyAV would print the exception."""

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError as error:
            return -(error.errno or 1)


@contextmanager
def open_container(path: Path, probe_streams: bool = True) -> Iterator[InputContainer]:
    """Open a file for demuxing. The content determines the format.

    Args:
        path: The file.
        probe_streams: Whether to read several packets to determine the parameters of the streams.

    Raises:
        DecodeError: The file is unreadable, or is not in one of the allowed formats.
    """
    options = CONTAINER_OPTIONS if probe_streams else CONTAINER_OPTIONS | {"probesize": MIN_PROBE_SIZE}
    with translate_decode_errors():
        named_file = path.open("rb")
    # FFmpeg interprets a filename as a URL and as a format hint, so it gets a file object without one.
    with named_file, _InputFile(named_file.fileno(), closefd=False) as file:
        try:
            container = av.open(file, "r", container_options=options)
        except (av.FFmpegError, OSError) as error:
            raise DecodeError("not a video in a supported format, or the file is corrupt or truncated") from error
        with container:
            yield container


def get_format_name(container: Container) -> str:
    """Return the name of a container's demuxer, such as "mov" for MP4 and "matroska" for WebM."""
    return container.format.name.split(",")[0]


def is_cover_art(stream: VideoStream) -> bool:
    """Return whether a stream holds cover art or chapter thumbnails."""
    return bool(stream.disposition & COVER_ART_DISPOSITIONS)


def find_video_stream(container: InputContainer) -> VideoStream | None:
    """Return the default video stream, otherwise the first one, or None if there is none. Cover art is excluded."""
    return select_default_stream(stream for stream in container.streams.video if not is_cover_art(stream))


def select_default_stream[StreamType: Stream](streams: Iterable[StreamType]) -> StreamType | None:
    """Return the stream that is marked as the default, otherwise the first one, or None if there is none."""
    return max(streams, key=lambda stream: Disposition.default in stream.disposition, default=None)
