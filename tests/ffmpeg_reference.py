"""Generate and decode test videos with the ffmpeg command line, which is independent of PyAV's FFmpeg build."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from fer_kernels.media.image import DecodeError
from fer_kernels.media.video import VideoReader

requires_ffmpeg = pytest.mark.skipif(not (shutil.which("ffmpeg") and shutil.which("ffprobe")), reason="requires ffmpeg")

VIDEO_INPUT = "-f lavfi -i testsrc2=size=96x64:rate=10:duration=3"
AUDIO_INPUT = "-f lavfi -i sine=frequency=440:duration=3"
H264 = "-c:v libx264 -preset veryfast -g 10 -pix_fmt yuv420p"


def run_ffmpeg(arguments):
    """Run ffmpeg with a string of arguments, and return its stdout."""
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *shlex.split(arguments)]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


def run_ffprobe(path, *arguments):
    """Return ffprobe's description of a file's format and streams."""
    command = ["ffprobe", "-v", "quiet", "-of", "json", "-show_format", "-show_streams", *arguments, str(path)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def decode_with_ffmpeg(path, video_filter="null"):
    """Return the playback times and the RGB pixels of the frames of a video with a constant frame size."""
    output_options = f"-map 0:V:0 -vf {video_filter} -vsync passthrough -enc_time_base 1/90000 -pix_fmt rgb24"
    # ffmpeg counts time from the earliest stream that is mapped, so the audio is mapped too.
    content = run_ffmpeg(
        f"-i {path} {output_options} -f rawvideo - {output_options} -f framecrc frames.txt -map 0 -c copy -f null -"
    )
    lines = Path("frames.txt").read_text().splitlines()
    width, height = map(int, next(line for line in lines if line.startswith("#dimensions")).split()[-1].split("x"))
    times = [int(line.split(",")[2]) / 90000 for line in lines if not line.startswith("#")]
    return times, np.frombuffer(content, np.uint8).reshape(-1, height, width, 3)


def read_video(path):
    """Return the times and the frames that `VideoReader` yields, and the `DecodeError` that it raises, or None."""
    times, frames = [], []
    try:
        for time_s, pixels in VideoReader(Path(path)):
            times.append(time_s)
            frames.append(pixels)
    except DecodeError as error:
        return times, frames, error
    return times, frames, None
