"""`VideoReader` on corrupt and truncated files."""

import random
from pathlib import Path

import numpy as np
import pytest
from ffmpeg_reference import AUDIO_INPUT, H264, VIDEO_INPUT, read_video, requires_ffmpeg, run_ffmpeg, run_ffprobe
from PIL import Image

from fer_kernels.cli.process import enable_ffmpeg_error_log

FRAME_COUNT = 30
CORRUPTIONS_PER_FILE = 100
ENCODER_OPTIONS = {
    "video.mp4": f"{H264} -movflags faststart",
    "video.mkv": f"{H264} -c:a aac",
    "video.webm": "-c:v libvpx-vp9 -deadline realtime -g 10",
    "video.avi": "-c:v mpeg4",
}


def write_source(filename, options=""):
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} {ENCODER_OPTIONS[filename]} {options} -fflags +bitexact {filename}")
    return Path(filename).read_bytes()


def iter_corrupt_contents(content):
    """Yield a description and a copy of `content` with a flipped bit, an overwritten or deleted range, or no end."""
    rng = random.Random(0)
    for _ in range(CORRUPTIONS_PER_FILE // 5):
        for kind in ("flip", "zero", "noise", "delete", "truncate"):
            start = rng.randrange(len(content))
            size = min(rng.choice([4, 64, 512, 4096]), len(content) - start)
            replacement, end = {
                "flip": (bytes([content[start] ^ 1 << rng.randrange(8)]), start + 1),
                "zero": (bytes(size), start + size),
                "noise": (rng.randbytes(size), start + size),
                "delete": (b"", start + size),
                "truncate": (b"", len(content)),
            }[kind]
            yield (kind, start, end), content[:start] + replacement + content[end:]


@requires_ffmpeg
@pytest.mark.parametrize("filename", ENCODER_OPTIONS)
def test_video_reader_never_loses_frames_without_error(filename):
    for description, content in iter_corrupt_contents(write_source(filename)):
        Path(filename).write_bytes(content)
        times, _, error = read_video(filename)
        assert len(times) >= FRAME_COUNT or error is not None, description
        assert not (times and error) or error.time_s is not None, description


@requires_ffmpeg
def test_video_reader_never_loses_frames_of_live_recording_with_ffmpeg_log():
    for description, content in iter_corrupt_contents(write_source("video.webm", "-c:v libvpx -live 1")):
        Path("video.webm").write_bytes(content)
        with enable_ffmpeg_error_log():
            times, _, error = read_video("video.webm")
        assert len(times) >= FRAME_COUNT or error is not None, description


@requires_ffmpeg
def test_predict_reports_each_corruption_that_ffmpeg_only_logs(run_cli):
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} -fflags +bitexact first.ogv")
    content = bytearray(Path("first.ogv").read_bytes())
    content[len(content) // 2] ^= 1  # the demuxer skips the page, whose checksum no longer matches
    for filename in ("first.ogv", "second.ogv"):
        Path(filename).write_bytes(content)
    status, stdout, stderr = run_cli("predict", "--cropped", "first.ogv", "second.ogv")
    assert (status, stdout.count("the video is corrupt"), len(stderr.splitlines())) == (1, 2, 1)


@requires_ffmpeg
@pytest.mark.parametrize("filename", ENCODER_OPTIONS)
def test_video_reader_continues_after_corrupt_packet(filename):
    content = bytearray(write_source(filename))
    packet = run_ffprobe(filename, "-select_streams", "v", "-show_packets")["packets"][14]
    offset, size = int(packet["pos"]), int(packet["size"])
    content[offset : offset + size] = bytes(size)
    Path(filename).write_bytes(content)
    times, _, error = read_video(filename)
    assert times[-1] > 2.85
    assert 1.0 <= error.time_s <= 2.0


@requires_ffmpeg
@pytest.mark.parametrize(
    ("filename", "options"),
    [
        *((filename, "") for filename in ENCODER_OPTIONS),
        ("video.webm", "-live 1"),
        ("video.mp4", "-movflags frag_keyframe+empty_moov"),
        ("video.mkv", "-f mpegts"),
        ("video.mkv", "-f flv"),
    ],
)
def test_video_reader_reports_truncation_after_last_frame(filename, options):
    content = write_source(filename, options)
    packet = run_ffprobe(filename, "-select_streams", "v", "-show_packets")["packets"][20]
    Path(filename).write_bytes(content[: int(packet["pos"]) + 101])
    times, _, error = read_video(filename)
    assert 20 <= len(times) <= 21
    assert 1.7 <= error.time_s <= 2.3


@requires_ffmpeg
@pytest.mark.parametrize("marker", [b"Lavc", b"\x1fC\xb6u"], ids=["header", "first_cluster"])
def test_video_reader_reports_missing_start_of_matroska_file(marker):
    content = bytearray(write_source("video.mkv"))
    offset = content.index(marker)
    content[offset : offset + 1000] = bytes(1000)
    Path("video.mkv").write_bytes(content)
    times, _, error = read_video("video.mkv")
    assert (len(times), error.time_s) == (20, 0)


@requires_ffmpeg
def test_video_reader_reports_frames_missing_from_mp4_index():
    content = bytearray(write_source("video.mp4"))
    content[content.index(b"stco") + 11] -= 8  # the low byte of the chunk count
    Path("video.mp4").write_bytes(content)
    times, _, error = read_video("video.mp4")
    assert len(times) < FRAME_COUNT
    assert error is not None


@pytest.mark.parametrize("filename", ["animation.gif", "animation.png"])
def test_video_reader_reports_truncated_animation(filename):
    images = [Image.fromarray(pixels) for pixels in np.random.default_rng(0).integers(0, 256, (4, 32, 32), np.uint8)]
    images[0].save(filename, save_all=True, append_images=images[1:], duration=100)
    content = Path(filename).read_bytes()
    Path(filename).write_bytes(content[:-300])
    times, _, error = read_video(filename)
    assert (times, error.time_s) == ([0, 0.1, 0.2], 0.3)


@pytest.mark.parametrize(
    ("filename", "frame_count", "start_s", "has_error"),
    [
        ("damaged_packets.mp4", 45, 0, True),
        ("repeated_frames.ogv", 40, 0, False),
        ("delayed_video_stream.mp4", 60, 1.5, False),
        ("media_recorder.webm", 92, 0, False),
        ("variable_frame_rate.mp4", 33, 0, False),
    ],
)
def test_video_reader_reads_real_file(get_real_data_path, filename, frame_count, start_s, has_error):
    times, _, error = read_video(get_real_data_path("regressions") / filename)
    assert (len(times), times[0], error is not None) == (frame_count, start_s, has_error)
