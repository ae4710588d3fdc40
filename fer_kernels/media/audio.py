"""Copy the audio of a video to an MP4 file, as AAC."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Self

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer

from fer_kernels.media.timeline import Timeline
from fer_kernels.media.video_input import select_default_stream

SAMPLE_RATE = 48_000
MAX_JITTER_SAMPLES = SAMPLE_RATE // 10  # a shorter gap between frames is a rounding error of their timestamps


class AudioTrack:
    """An audio stream that is written in step with the video. Corrupt audio packets are skipped.

    AAC is copied if the source has the codec configuration that MP4 requires. Other audio is transcoded.

    Args:
        source: A container from which no packet has been read.
        source_stream: Its audio stream.
        output: The MP4 container, to which nothing has been written.
    """

    def __init__(self, source: InputContainer, source_stream: AudioStream, output: OutputContainer) -> None:
        self._source = source
        self._source_stream = source_stream
        self._output = output
        self._timeline = Timeline(source, source_stream)
        context = source_stream.codec_context
        if context.name == "aac" and context.extradata:
            self._packets = self._copy_packets(output.add_stream_from_template(source_stream))
        else:
            layout = "mono" if context.channels == 1 else "stereo"
            self._packets = self._transcode_packets(output.add_stream("aac", SAMPLE_RATE, layout=layout))

    @classmethod
    def create(cls, source: InputContainer, output: OutputContainer) -> Self | None:
        """Add the default audio stream of `source`, or otherwise its first, to `output`. Return None if it has none."""
        streams = [stream for stream in source.streams.audio if stream.cctx is not None and stream.cctx.sample_rate]
        stream = select_default_stream(streams)
        return None if stream is None else cls(source, stream, output)

    def write_until(self, time_s: float) -> None:
        """Write the packets up to the playback time `time_s`."""
        while self._timeline.end_time_s <= time_s and (packet := next(self._packets, None)) is not None:
            self._output.mux(packet)

    def _demux_packets(self) -> Iterator[av.Packet]:
        with suppress(av.FFmpegError):  # the video reader reports a corrupt container
            yield from (packet for packet in self._source.demux(self._source_stream) if packet.size > 0)

    def _copy_packets(self, stream: AudioStream) -> Iterator[av.Packet]:
        time_base = float(self._source_stream.time_base)
        previous_pts = None
        for packet in self._demux_packets():
            pts = round(self._timeline.advance(packet.pts, (packet.duration or 0) * time_base) / time_base)
            if previous_pts is None or pts > previous_pts:
                packet.pts = packet.dts = previous_pts = pts
                packet.stream = stream
                yield packet

    def _transcode_packets(self, stream: AudioStream) -> Iterator[av.Packet]:
        next_pts = 0
        for time_s, frame in self._iter_resampled_frames(stream):
            pts = round(time_s * SAMPLE_RATE)
            if pts + MAX_JITTER_SAMPLES < next_pts:  # it overlaps the audio that was written
                continue
            frame.pts = pts if pts > next_pts + MAX_JITTER_SAMPLES or next_pts == 0 else next_pts
            frame.time_base = Fraction(1, SAMPLE_RATE)
            next_pts = frame.pts + frame.samples
            yield from stream.encode(frame)
        yield from stream.encode(None)

    def _iter_resampled_frames(self, stream: AudioStream) -> Iterator[tuple[float, av.AudioFrame]]:
        input_format = None
        for packet in self._demux_packets():
            with suppress(av.FFmpegError):
                for frame in self._source_stream.decode(packet):
                    time_s = self._timeline.advance(frame.pts, frame.samples / frame.sample_rate)
                    frame_format = frame.format.name, frame.layout.name, frame.sample_rate
                    if frame_format != input_format:  # broadcasts switch between stereo and surround sound
                        resampler = av.AudioResampler("fltp", stream.codec_context.layout, SAMPLE_RATE)
                        input_format = frame_format
                    yield from ((time_s, resampled_frame) for resampled_frame in resampler.resample(frame))
