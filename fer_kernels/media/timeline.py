"""Convert the timestamps of a stream to playback time."""

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Stream

MAX_TIMESTAMP_JUMP_SECONDS = 10  # FFmpeg's threshold for a discontinuity
TIME_DECIMALS = 6  # the precision of a container's start time


class Timeline:
    """The playback time of one stream, which counts from the start of the container's earliest stream.

    MPEG and Ogg timestamps can restart or jump where recordings were concatenated. Playback time is continuous there.

    Attributes:
        time_s: The start of the most recent frame, in seconds.
        end_time_s: The end of the most recent frame, in seconds.
    """

    def __init__(self, container: InputContainer, stream: Stream) -> None:
        self.time_s = self.end_time_s = 0.0
        self._time_base = float(stream.time_base)
        self._offset_s = -(container.start_time or 0) / av.time_base
        self._allows_discontinuities = bool(container.format.flags & Flags.ts_discont.value)
        self._has_started = False

    def convert_timestamp(self, timestamp: int | None) -> float:
        """Return the playback time of a timestamp in the stream's time base. None follows the most recent frame."""
        time_s = self.end_time_s if timestamp is None else timestamp * self._time_base + self._offset_s
        return round(time_s, TIME_DECIMALS) + 0.0  # adding 0.0 normalizes -0.0

    def advance(self, timestamp: int | None, duration_s: float) -> float:
        """Register the next frame in presentation order, and return its playback time."""
        time_s = self.convert_timestamp(timestamp)
        is_continuous = self.time_s < time_s <= self.end_time_s + MAX_TIMESTAMP_JUMP_SECONDS
        if self._allows_discontinuities and self._has_started and not is_continuous:
            self._offset_s += self.end_time_s - time_s
            time_s = self.convert_timestamp(timestamp)
        self._has_started = True
        self.time_s, self.end_time_s = time_s, time_s + duration_s
        return time_s
