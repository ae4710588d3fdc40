"""Annotated videos, decoded with the ffmpeg command line."""

from pathlib import Path

import numpy as np
import pytest
from ffmpeg_reference import (
    AUDIO_INPUT,
    H264,
    VIDEO_INPUT,
    decode_with_ffmpeg,
    read_video,
    requires_ffmpeg,
    run_ffmpeg,
    run_ffprobe,
)
from PIL import Image
from synthetic_images import compute_mean_absolute_error, make_two_face_frames, write_video

from fer_kernels.inference.annotated_video import write_annotated_video
from fer_kernels.inference.drawing import draw_faces
from fer_kernels.inference.results import Frame
from fer_kernels.media.image import DecodeError
from fer_kernels.media.video import VideoReader

pytestmark = requires_ffmpeg

OUTPUT_PATH = Path("out/annotated.mp4")
MAX_PIXEL_ERROR = 8  # the mean absolute difference, out of 255
# A tone from 1 to 2 seconds.
TONE_INPUT = "-f lavfi -i \"aevalsrc='between(t,1,2)*sin(2*PI*440*t)/2':d=3\""


def iter_annotated_frames(source_path):
    source = VideoReader(Path(source_path))
    frames = (Frame(index, time_s, [], pixels) for index, (time_s, pixels) in enumerate(source))
    return write_annotated_video(frames, OUTPUT_PATH, source)


def get_duration(path):
    return float(run_ffprobe(path)["format"]["duration"])


@pytest.mark.parametrize(
    "arguments",
    [
        f"{VIDEO_INPUT} -vf \"select='lt(n,4)+not(mod(n,7))'\" -vsync vfr {H264} variable_rate.mkv",
        f"-itsoffset 1.5 {VIDEO_INPUT} {AUDIO_INPUT} -vsync passthrough {H264} delayed_video.mp4",
        f"{VIDEO_INPUT} -r 30000/1001 -c:v mpeg4 fractional_rate.avi",
        f"{VIDEO_INPUT} -frames:v 1 {H264} single_frame.mp4",
    ],
    ids=lambda arguments: arguments.split()[-1],
)
def test_annotated_video_keeps_timestamps(arguments):
    run_ffmpeg(arguments)
    source_path = arguments.split()[-1]
    list(iter_annotated_frames(source_path))
    assert decode_with_ffmpeg(OUTPUT_PATH)[0] == pytest.approx(decode_with_ffmpeg(source_path)[0], abs=1e-3)
    assert get_duration(OUTPUT_PATH) == pytest.approx(get_duration(source_path), abs=0.01)


@pytest.mark.parametrize(("filename", "duration_s"), [("variable_frame_rate.mp4", 4), ("media_recorder.webm", 3)])
def test_annotated_video_keeps_duration_of_real_file(get_real_data_path, filename, duration_s):
    list(iter_annotated_frames(get_real_data_path("regressions") / filename))
    assert get_duration(OUTPUT_PATH) == pytest.approx(duration_s, abs=0.1)


def test_annotated_video_keeps_durations_of_animation():
    first_image, *other_images = make_two_face_frames(3)
    first_image.save("a.webp", save_all=True, append_images=other_images, duration=[50, 200, 700], method=0)
    list(iter_annotated_frames("a.webp"))
    assert (decode_with_ffmpeg(OUTPUT_PATH)[0], get_duration(OUTPUT_PATH)) == ([0, 0.05, 0.25], 0.95)


@pytest.mark.parametrize(
    ("options", "filename"),
    [
        (H264, "aac.mp4"),
        (f"{H264} -c:a aac", "aac.mkv"),
        (f"{H264} -c:a aac", "adts.ts"),
        (f"{H264} -c:a ac3 -ac 6", "surround.ts"),
        ("-c:v libvpx", "opus.webm"),
        ("-c:a pcm_u8 -ar 8000", "pcm.avi"),
    ],
)
def test_annotated_video_has_h264_and_synchronized_aac(options, filename):
    run_ffmpeg(f"{VIDEO_INPUT} {TONE_INPUT} {options} {filename}")
    list(iter_annotated_frames(filename))
    streams = run_ffprobe(OUTPUT_PATH)["streams"]
    assert [(stream["codec_name"], stream.get("pix_fmt")) for stream in streams] == [("h264", "yuv420p"), ("aac", None)]
    content = run_ffmpeg(f"-i {OUTPUT_PATH} -af aresample=8000:async=1:first_pts=0 -ac 1 -f f32le -")
    tone_times = np.flatnonzero(np.abs(np.frombuffer(content, np.float32)) > 0.1) / 8000
    video_start_s = decode_with_ffmpeg(OUTPUT_PATH)[0][0]
    assert tone_times[[0, -1]] - video_start_s == pytest.approx([1, 2], abs=0.03)


def test_annotated_video_copies_aac_without_transcoding():
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} {H264} source.mp4")
    list(iter_annotated_frames("source.mp4"))
    expected, actual = (run_ffmpeg(f"-i {path} -vn -c copy -f adts -") for path in ("source.mp4", OUTPUT_PATH))
    assert actual == expected


def test_annotated_video_shows_faces(recognizer):
    source = VideoReader(write_video(Path("source.mp4"), make_two_face_frames(2)))
    frames = list(write_annotated_video(recognizer.stream().run(source), OUTPUT_PATH, source))
    for frame, actual in zip(frames, decode_with_ffmpeg(OUTPUT_PATH)[1], strict=True):
        error = compute_mean_absolute_error(actual, draw_faces(frame.image, frame.faces))
        assert error < min(MAX_PIXEL_ERROR, compute_mean_absolute_error(actual, frame.image))


def test_annotated_video_pads_odd_size():
    images = [Image.new("RGB", (33, 21), color) for color in ("red", "green")]
    images[0].save("source.png", save_all=True, append_images=images[1:])
    list(iter_annotated_frames("source.png"))
    frames = decode_with_ffmpeg(OUTPUT_PATH)[1]
    assert frames.shape == (2, 22, 34, 3)
    assert compute_mean_absolute_error(frames[:, :21, :33], images) < 2


def test_annotated_video_fits_frames_of_another_size():
    for filename, size in [("first.ts", "96x64"), ("second.ts", "128x128")]:
        run_ffmpeg(f"-f lavfi -i color=white:size={size}:rate=10:duration=1 {AUDIO_INPUT} -t 1 {H264} {filename}")
    Path("source.ts").write_bytes(Path("first.ts").read_bytes() + Path("second.ts").read_bytes())
    list(iter_annotated_frames("source.ts"))
    frames = decode_with_ffmpeg(OUTPUT_PATH)[1]
    assert frames.shape == (20, 64, 96, 3)
    assert np.flatnonzero(frames[-1, 32, :, 0] > 128).tolist() == list(range(16, 80))
    assert get_duration(OUTPUT_PATH) == pytest.approx(2, abs=0.1)


def test_annotated_video_keeps_decodable_frames_of_truncated_file():
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} {H264} source.mkv")
    Path("source.mkv").write_bytes(Path("source.mkv").read_bytes()[:-10_000])
    with pytest.raises(DecodeError, match="truncated"):
        list(iter_annotated_frames("source.mkv"))
    assert len(decode_with_ffmpeg(OUTPUT_PATH)[0]) == len(read_video("source.mkv")[0])


@pytest.mark.parametrize("error_type", [SystemExit, KeyboardInterrupt, GeneratorExit])
def test_annotated_video_leaves_no_file_after_interruption(error_type):
    frames = iter_annotated_frames(write_video("source.mp4", make_two_face_frames(3)))
    next(frames)
    assert len(list(OUTPUT_PATH.parent.iterdir())) == 1
    with pytest.raises(error_type):
        frames.throw(error_type())
    assert list(OUTPUT_PATH.parent.iterdir()) == []
