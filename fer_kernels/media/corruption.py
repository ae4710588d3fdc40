"""Detect corruption while a video is read.

Demuxers and decoders often skip invalid data without an error, so this module checks the packets and frames for
consistency. It also reads the demuxer's error messages if the process has enabled FFmpeg's log, as the CLI does.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from fer_kernels.media.image import DecodeError
from fer_kernels.media.timeline import Timeline
from fer_kernels.media.truncation import PacketStatistics, is_end_missing, is_start_missing
from fer_kernels.media.video_input import get_format_name

# The maximum number of bytes between consecutive packets, in the formats whose demuxers skip invalid data.
MAX_PACKET_HEADER_SIZES = {"matroska": 64, "flv": 64, "mov": 2048}
MATROSKA_INDEX_ENTRY_SIZE = 32  # an upper bound, in bytes
MAX_REORDER_DEPTH = 16  # packets by which a timestamp gap can follow its cause
TIMESTAMP_GAP_FACTOR = 1.5  # an interval longer than this multiple of the frame duration is a gap
MAX_PLACEHOLDER_PACKET_SIZE = 19  # an MPEG-4 Part 2 packet up to this size can be a placeholder without a frame
# These demuxers skip invalid data and log an error. Others also log errors for harmless irregularities in a header.
RESYNCHRONIZING_FORMATS = "matroska", "ogg", "asf", "flv"

type LogRecord = tuple[int, str, str]  # the level, the component's name and the message


class CorruptionDetector:
    """Demuxes a video stream, and records the earliest time at which data is corrupt or missing.

    A timestamp gap alone is not corruption, because the frame rate can be variable. Neither are skipped bytes alone,
    which can be padding or metadata. Both together are.

    Args:
        path: The file.
        container: Its container, from which no packet has been read.
        stream: Its video stream.
        timeline: The timeline of `stream`, which the caller advances.
    """

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream, timeline: Timeline) -> None:
        self._path = path
        self._container = container
        self._stream = stream
        self._timeline = timeline
        self._format = get_format_name(container)
        self._corruption_time_s = math.inf
        self._has_probe_error = False
        self._statistics = PacketStatistics()
        self._last_skip_index = -math.inf  # the index of the video packet that follows skipped bytes
        self._first_keyframe: av.Packet | None = None
        self._has_trailing_packet = False  # leading packets precede all others that follow the first keyframe
        self._last_packet: av.Packet | None = None
        self._last_timestamp: int | None = None
        self._last_interval = 0
        self._frame_count = self._expected_frame_count = 0
        self._pending_timestamps: set[int] = set()  # of the packets whose frames have not been decoded
        # Broadcast formats can start anywhere, and their packets do not have to be frames.
        self._expects_frame_per_packet = not self._format.startswith("mpeg")

    def iter_video_packets(self) -> Iterator[av.Packet]:
        """Yield the packets to decode. Empty packets are omitted, because they would flush the decoder."""
        try:
            for packet in self._iter_packets():
                if packet.size > 0:
                    self._check_packet(packet)
                    if packet.stream_index == self._stream.index:
                        self._check_video_packet(packet)
                        yield packet
        except av.FFmpegError, OSError:
            self.record_corruption(None)
        if self._format == "matroska":
            self._check_matroska_trailer()

    def check_probe_log(self, records: list[LogRecord]) -> None:
        """Check the messages from opening the container, which demuxes the first packets."""
        self._has_probe_error = self._format in RESYNCHRONIZING_FORMATS and self._has_demuxer_error(records)

    def check_frame(self, frame: av.VideoFrame) -> None:
        """Register a decoded frame."""
        if self._frame_count == 0 and frame.pict_type != PictureType.I and frame.pts is not None:
            # A stream with intra refresh has no complete picture until the first refresh has finished.
            self._expected_frame_count -= sum(timestamp < frame.pts for timestamp in self._pending_timestamps)
        self._frame_count += 1
        self._pending_timestamps.discard(frame.pts)
        if frame.interlaced_frame:  # each field can be a separate packet
            self._expects_frame_per_packet = False
        if frame.is_corrupt and self._first_keyframe is not None:
            self.record_corruption(frame.pts)
        if self._format != "mov":
            self._check_timestamp_gap(frame.pts, frame.duration)

    def record_decoder_error(self, packet: av.Packet) -> None:
        """Record that a packet failed to decode, unless it depends on frames before the start of the file."""
        if not self._is_leading_packet(packet):
            self.record_corruption(packet.pts)

    def record_corruption(self, timestamp: int | None) -> None:
        """Record corruption at a timestamp of the video stream, or after the most recent frame if it is None."""
        self._corruption_time_s = min(self._corruption_time_s, self._timeline.convert_timestamp(timestamp))

    def raise_if_corrupt(self) -> None:
        """Run the checks that need the entire stream. Call it after the last frame.

        Raises:
            DecodeError: The video is corrupt or truncated, or has no frames.
        """
        if self._frame_count == 0:
            raise DecodeError("the video has no decodable frames; it is corrupt or truncated", time_s=0.0)
        if self._expects_frame_per_packet and self._frame_count < self._expected_frame_count:
            self.record_corruption(min(self._pending_timestamps, default=None))
        if is_start_missing(self._path, self._stream, self._statistics):
            self._corruption_time_s = 0.0
        is_truncated = is_end_missing(self._path, self._container, self._stream, self._statistics)
        end_time_s = self._timeline.convert_timestamp(None)
        if self._corruption_time_s < math.inf:
            time_s = max(0.0, min(self._corruption_time_s, end_time_s))
            suffix = f", and truncated after {end_time_s:.2f} seconds" if is_truncated else ""
            raise DecodeError(f"the video is corrupt at {time_s:.2f} seconds{suffix}", time_s=time_s)
        if is_truncated:
            raise DecodeError(f"the video is corrupt or truncated after {end_time_s:.2f} seconds", time_s=end_time_s)
        if self._has_probe_error:
            raise DecodeError("the video is corrupt near its start", time_s=0.0)

    def _iter_packets(self) -> Iterator[av.Packet]:
        """Yield the packets of all streams, and record the errors that the demuxer only logs."""
        packets = self._container.demux()
        while True:
            with av.logging.Capture() as records:  # captures the current thread only
                packet = next(packets, None)
            if self._has_demuxer_error(records):
                self.record_corruption(None)
            if packet is None:
                return
            yield packet

    def _has_demuxer_error(self, records: list[LogRecord]) -> bool:
        return any(level <= av.logging.ERROR and name == self._container.format.name for level, name, _ in records)

    def _check_packet(self, packet: av.Packet) -> None:
        """Check a packet of any stream."""
        statistics = self._statistics
        statistics.keyframe_count += packet.is_keyframe
        if packet.pts is not None:
            end_timestamp_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            statistics.end_timestamp_s = max(statistics.end_timestamp_s, end_timestamp_s)
            if packet.stream_index == self._stream.index:
                statistics.video_end_timestamp_s = max(statistics.video_end_timestamp_s, end_timestamp_s)
        if packet.is_corrupt and self._format == "mpegts":  # the flag is also set where two files were concatenated
            self._last_skip_index = statistics.video_packet_count
        elif packet.is_corrupt:
            self.record_corruption(packet.pts if packet.stream_index == self._stream.index else None)
        start_offset = packet.pos
        if start_offset is None:
            return
        statistics.read_size += packet.size if statistics.end_offset else start_offset + packet.size
        max_header_size = MAX_PACKET_HEADER_SIZES.get(self._format, math.inf)
        if statistics.end_offset and start_offset - statistics.end_offset > max_header_size:
            self._last_skip_index = statistics.video_packet_count
        size = packet.size
        if self._format == "matroska":
            start_offset = max(start_offset, statistics.end_offset)  # laced packets have the position of their block
            size += sum(side_data.data_size for side_data in packet.iter_sidedata())
        statistics.end_offset = max(statistics.end_offset, start_offset + size)

    def _check_video_packet(self, packet: av.Packet) -> None:
        statistics = self._statistics
        if statistics.video_packet_count == 0:
            statistics.first_pts = packet.pts
        if self._first_keyframe is None and self._is_first_keyframe(packet):
            self._first_keyframe = packet
        elif not self._is_leading_packet(packet):
            self._has_trailing_packet = True
        if self._format == "mov":  # its durations are intervals between decoding timestamps
            self._check_timestamp_gap(packet.dts, packet.duration)
        if self._expects_frame_per_packet and self._is_visible_frame(packet):
            self._expected_frame_count += 1
            if packet.pts is not None:
                self._pending_timestamps.add(packet.pts)
        self._last_packet = packet
        statistics.last_dts, statistics.last_duration = packet.dts or 0, packet.duration or 0
        statistics.video_packet_count += 1

    def _check_timestamp_gap(self, timestamp: int | None, duration: int | None) -> None:
        interval = 0
        if timestamp is not None and self._last_timestamp is not None:
            interval = timestamp - self._last_timestamp
            follows_skip = self._statistics.video_packet_count - self._last_skip_index <= MAX_REORDER_DEPTH
            if follows_skip and interval > TIMESTAMP_GAP_FACTOR * self._last_interval:
                self.record_corruption(self._last_timestamp + self._last_interval)
        self._last_timestamp, self._last_interval = timestamp, duration or interval

    def _check_matroska_trailer(self) -> None:
        """Check the bytes after the last video packet, before the decoder returns its buffered frames."""
        statistics = self._statistics
        if self._last_skip_index == statistics.video_packet_count:
            self.record_corruption(None)
        # FFmpeg writes only the index after the packets. Other muxers can also write tags and attachments there.
        streams = self._stream, *self._container.streams.subtitles
        max_index_size = MATROSKA_INDEX_ENTRY_SIZE * (1 + sum(len(stream.index_entries) for stream in streams))
        unread_size = (self._container.size or 0) - statistics.end_offset
        if self._container.metadata.get("ENCODER", "").startswith("Lavf") and unread_size > max_index_size:
            self._last_skip_index = statistics.video_packet_count

    def _is_first_keyframe(self, packet: av.Packet) -> bool:
        """Consult the index too, because FFmpeg clears the flag of a keyframe that it cannot parse."""
        index = self._stream.index_entries
        is_indexed = len(index) > 0 and index[0].is_keyframe and index[0].timestamp in (packet.pts, packet.dts)
        return packet.is_keyframe or is_indexed

    def _is_leading_packet(self, packet: av.Packet) -> bool:
        """Return whether a packet is shown before the first keyframe, as in a trimmed stream or an open GOP."""
        keyframe = self._first_keyframe
        if keyframe is None:
            return True
        if self._has_trailing_packet:
            return False
        if packet.pts is None or keyframe.pts is None:
            return self._format == "matroska"  # its demuxer omits negative timestamps
        return packet.pts < keyframe.pts

    def _is_visible_frame(self, packet: av.Packet) -> bool:
        if packet.is_discard or self._is_leading_packet(packet):
            return False
        if self._stream.name == "mpeg4":
            return packet.size > MAX_PLACEHOLDER_PACKET_SIZE
        if self._stream.name == "vp8" and self._last_packet is not None:
            # An invisible reference frame is within one tick of an adjacent frame.
            return (packet.pts or 0) - (self._last_packet.pts or 0) > 1
        return True
