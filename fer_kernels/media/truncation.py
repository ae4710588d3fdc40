"""Compare the packets that were read from a video with what its container declares."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fer_kernels.media.video_input import get_format_name, is_cover_art, open_container

MAX_PACKET_TRAILER_SIZE = 32  # bytes of a Matroska block that are not part of its packet
# Upper bounds on the size of the index at the end of an AVI file or a fragmented MP4 file.
INDEX_HEADER_SIZE = 256
INDEX_ENTRY_SIZE = 32
TRANSPORT_PACKET_SIZES = 188, 192, 204
DURATION_TOLERANCE_SECONDS = 1.0  # for formats whose declared duration is approximate
STREAMED_AVI_FRAME_COUNT = 2**30  # what FFmpeg declares if it cannot update the header


@dataclass
class PacketStatistics:
    """A summary of the packets that were read.

    Attributes:
        end_offset: The byte offset at which the last packet of any stream ends.
        read_size: The number of bytes in the file's header and in the packets of all streams.
        end_timestamp_s: The time at which the last packet of any stream ends, in the container's timestamps.
        keyframe_count: The number of keyframes in all streams.
        video_packet_count: The number of video packets.
        video_end_timestamp_s: The time at which the last video packet ends.
        first_pts: The presentation timestamp of the first video packet.
        last_dts: The decoding timestamp of the last video packet.
        last_duration: The duration of the last video packet, or 0 if it is unknown.
    """

    end_offset: int = 0
    read_size: int = 0
    end_timestamp_s: float = 0.0
    keyframe_count: int = 0
    video_packet_count: int = 0
    video_end_timestamp_s: float = 0.0
    first_pts: int | None = None
    last_dts: int = 0
    last_duration: int = 0


def is_start_missing(path: Path, stream: VideoStream, statistics: PacketStatistics) -> bool:
    """Return whether a Matroska file has lost the video before the first packet that was read."""
    if get_format_name(stream.container) != "matroska" or not statistics.first_pts:
        return False
    # After an error in the header, FFmpeg reads the track list twice and does not find the index.
    has_duplicate = any(not other.index_entries and not is_cover_art(other) for other in stream.container.streams.video)
    return has_duplicate or min(_read_index_timestamps(path, stream.index), default=math.inf) < statistics.first_pts


def is_end_missing(path: Path, container: InputContainer, stream: VideoStream, statistics: PacketStatistics) -> bool:
    """Return whether a container that has been read to its end declares more data than it has."""
    file_size = container.size or 0
    unread_size = file_size - statistics.end_offset
    duration_s = 0 if container.duration_estimation_method == "bitrate" else (container.duration or 0) / av.time_base
    missing_duration_s = duration_s - statistics.end_timestamp_s
    match get_format_name(container):
        case "mov":
            is_fragmented = stream.frames < statistics.video_packet_count
            max_index_size = INDEX_HEADER_SIZE + INDEX_ENTRY_SIZE * statistics.keyframe_count
            indexes = [track.index_entries for track in (stream, *container.streams.audio)]
            # An edit list can exclude declared frames, but then the declared duration excludes them too.
            min_end_timestamp = (stream.start_time or 0) + (stream.duration or 0) - statistics.last_duration
            is_short = statistics.video_end_timestamp_s < min_end_timestamp * float(stream.time_base)
            return (
                statistics.video_packet_count < len(stream.index_entries)
                or (statistics.video_packet_count < stream.frames and is_short)
                or any(len(index) > 0 and index[len(index) - 1].pos >= file_size for index in indexes)
                or (is_fragmented and unread_size > max_index_size)
            )
        case "avi":
            if statistics.video_packet_count < len(stream.index_entries):
                return True
            # The declared count includes empty chunks, which repeat a frame. Only the index tells them from lost ones.
            is_short = statistics.last_dts + statistics.last_duration < stream.frames != STREAMED_AVI_FRAME_COUNT
            max_index_size = INDEX_HEADER_SIZE + INDEX_ENTRY_SIZE * (statistics.keyframe_count + stream.frames)
            return is_short and (
                file_size - statistics.read_size > max_index_size
                or statistics.last_dts not in _read_index_timestamps(path, stream.index)[1:]
            )
        case "matroska":
            has_trailer = unread_size > MAX_PACKET_TRAILER_SIZE
            if duration_s == 0:  # a live recording, which has no index
                return has_trailer
            video_duration_s = _parse_duration_tag(stream)
            is_finalized = 0 < video_duration_s <= duration_s  # the muxers that write the tag also write an index
            if is_finalized and len(_read_index_timestamps(path, stream.index)) <= 2 < len(stream.index_entries):
                return True
            if is_finalized:
                missing_duration_s = max(missing_duration_s, video_duration_s - statistics.video_end_timestamp_s)
            # A file that was written to a pipe can declare a wrong duration, but it ends with its last packet.
            tolerance_s = statistics.last_duration * float(stream.time_base) / 2 or DURATION_TOLERANCE_SECONDS
            return (is_finalized or has_trailer) and missing_duration_s > tolerance_s
        case "mpegts":
            return all(file_size % packet_size for packet_size in TRANSPORT_PACKET_SIZES)
        case "asf" | "flv" | "mxf":
            return missing_duration_s > DURATION_TOLERANCE_SECONDS
    return False


def _parse_duration_tag(stream: VideoStream) -> float:
    """Return the duration of a Matroska track in seconds, or 0 if it has no valid tag."""
    match = re.fullmatch(r"(\d{1,9}):(\d\d):(\d\d\.\d+)", stream.metadata.get("DURATION", ""))
    return round(3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]), 3) if match else 0.0


def _read_index_timestamps(path: Path, stream_index: int) -> list[int]:
    """Return the timestamps in a file's index. The file is opened again, because demuxing adds entries."""
    with open_container(path, probe_streams=False) as container:
        stream = container.streams[stream_index]
        if get_format_name(container) == "matroska":
            with suppress(av.FFmpegError, OSError):
                container.seek(0, stream=stream)  # loads the index, or otherwise reads up to two keyframes
        return [entry.timestamp for entry in stream.index_entries]
