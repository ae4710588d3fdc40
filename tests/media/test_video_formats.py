"""`VideoReader` on intact files, compared with the ffmpeg command line."""

import socket
import struct
from pathlib import Path

import numpy as np
import pytest
from ffmpeg_reference import AUDIO_INPUT, H264, VIDEO_INPUT, decode_with_ffmpeg, read_video, requires_ffmpeg, run_ffmpeg
from PIL import Image
from synthetic_images import compute_mean_absolute_error

from fer_kernels.cli.process import enable_ffmpeg_error_log
from fer_kernels.media.image import DecodeError
from fer_kernels.media.video import VideoReader, has_video_stream, is_video

pytestmark = requires_ffmpeg

MAX_PIXEL_ERROR = 3  # the mean absolute difference, out of 255
MAX_TIME_ERROR_SECONDS = 0.008  # FFmpeg versions differ in whether they subtract an audio codec's delay
WITH_AUDIO = f"{VIDEO_INPUT} {AUDIO_INPUT}"
VARIABLE_RATE = "-vf \"select='lt(n,4)+not(mod(n,7))'\" -vsync vfr"
OPEN_GOP = f"{H264} -x264-params open-gop=1:b-adapt=0:bframes=3"
LONG_AUDIO = "-f lavfi -i sine=duration=5"
# The ffmpeg commands that generate each file. The filename is appended to the last one.
COMMANDS = {
    "h264.mp4": [f"{WITH_AUDIO} {H264}"],
    "h264.mkv": [f"{WITH_AUDIO} {H264}"],
    "h264.flv": [f"{WITH_AUDIO} {H264} -c:a aac"],
    "h264.ts": [f"{WITH_AUDIO} {H264}"],
    "h264.m2ts": [f"{WITH_AUDIO} {H264} -c:a ac3"],
    "hevc_10_bit.mp4": [f"{VIDEO_INPUT} -c:v libx265 -preset ultrafast -pix_fmt yuv444p10le"],
    "av1.mkv": [f"{VIDEO_INPUT} -t 1 -c:v libaom-av1 -cpu-used 8 -usage realtime"],
    "vp9.webm": [f"{WITH_AUDIO} -c:v libvpx-vp9 -deadline realtime"],
    "vp8_invisible_frames.webm": [
        f"{VIDEO_INPUT} -c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -pass 1 -f null -",
        f"{VIDEO_INPUT} -c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -pass 2",
    ],
    "mpeg4.avi": [f"{WITH_AUDIO} -c:v mpeg4"],
    "xvid_packed.avi": [f"{VIDEO_INPUT} -c:v libxvid -bf 2"],
    "mjpeg.avi": [f"{VIDEO_INPUT} -c:v mjpeg"],
    "variable_rate.avi": [f"{VIDEO_INPUT} {VARIABLE_RATE} -c:v mpeg4"],
    "streamed.avi": [f"{VIDEO_INPUT} -c:v mpeg4 -seekable 0"],
    "prores.mov": [f"{VIDEO_INPUT} -t 1 -c:v prores"],
    "wmv2.wmv": [f"{WITH_AUDIO} -c:v wmv2"],
    "mpeg4.3gp": [f"{VIDEO_INPUT} -vf scale=128:96,setsar=1 -c:v mpeg4"],
    "theora.ogv": [WITH_AUDIO],
    "theora_empty_packets.ogv": ["-f lavfi -i color=red:size=96x64:rate=10:duration=3"],
    "variable_rate.ogv": [f"{WITH_AUDIO} {VARIABLE_RATE}"],
    "variable_rate.flv": [f"{WITH_AUDIO} {VARIABLE_RATE} {H264} -c:a aac"],
    "mpeg1.mpg": [f"{WITH_AUDIO} -r 25"],
    "mpeg2.vob": [f"{WITH_AUDIO} -r 25 -bf 2 -c:a ac3"],
    "mpeg2.mxf": [f"{WITH_AUDIO} -r 25 -ar 48000 -bf 2"],
    "interlaced.mp4": [f"{VIDEO_INPUT} {H264} -flags +ildct"],
    "bt709.mp4": [f"{VIDEO_INPUT} {H264} -colorspace bt709"],
    "full_range.mp4": [f"{VIDEO_INPUT} {H264} -color_range pc"],
    "odd_size.mkv": [f"{VIDEO_INPUT} -s 95x63 -c:v ffv1 -pix_fmt yuv444p"],
    "single_frame.mkv": [f"{VIDEO_INPUT} {H264} -frames:v 1"],
    "variable_rate.mp4": [f"{WITH_AUDIO} {VARIABLE_RATE} {H264}"],
    "variable_rate.mkv": [f"{WITH_AUDIO} {VARIABLE_RATE} {H264}"],
    "variable_rate_alpha.webm": [f"{VIDEO_INPUT} {VARIABLE_RATE} -c:v libvpx-vp9 -pix_fmt yuva420p"],
    "fragmented.mp4": [f"{WITH_AUDIO} {H264} -movflags frag_keyframe+empty_moov"],
    "fragmented_variable_rate.mp4": [f"{WITH_AUDIO} {VARIABLE_RATE} {H264} -g 3 -movflags frag_keyframe"],
    "live.webm": [f"{WITH_AUDIO} -c:v libvpx -live 1"],
    "long_audio.mkv": [f"{VIDEO_INPUT} {LONG_AUDIO} {H264}"],
    "long_audio.flv": [f"{VIDEO_INPUT} {LONG_AUDIO} {H264} -c:a aac"],
    "delayed_video.mp4": [f"-itsoffset 1.5 {WITH_AUDIO} {H264} -vsync passthrough"],
    "delayed_video.mkv": [f"-itsoffset 1.5 {WITH_AUDIO} {H264} -vsync passthrough"],
    "start_offset.mkv": [f"{WITH_AUDIO} {H264} -output_ts_offset 100"],
    "edit_list.mp4": [f"{WITH_AUDIO} {H264} source.mp4", "-ss 1.35 -i source.mp4 -t 1 -c copy"],
    "trimmed.mkv": [f"{WITH_AUDIO} {H264} source.mkv", "-ss 1.35 -i source.mkv -t 1 -c copy"],
    "trimmed_streamed.mkv": [f"{WITH_AUDIO} {H264} source.mkv", "-ss 1.35 -i source.mkv -c copy -seekable 0"],
    "trimmed_open_gop.mp4": [f"{VIDEO_INPUT} {OPEN_GOP} source.mp4", "-ss 1.35 -i source.mp4 -c copy"],
    "trimmed_open_gop.mkv": [f"{VIDEO_INPUT} {OPEN_GOP} source.mkv", "-ss 1.35 -i source.mkv -c copy"],
    "trimmed_intra_refresh.mp4": [
        f"{VIDEO_INPUT} {H264} -intra-refresh 1 source.mp4",
        "-i source.mp4 -ss 0.35 -c copy",
    ],
    "trimmed_hevc.mkv": [f"{VIDEO_INPUT} -c:v libx265 -g 10 source.mkv", "-ss 1.35 -i source.mkv -c copy"],
    "no_initial_keyframe.ts": [f"{VIDEO_INPUT} {H264} source.ts", "-i source.ts -ss 0.35 -c copy -copyinkf"],
    "no_initial_keyframe.mkv": [f"{VIDEO_INPUT} {H264} source.mkv", "-i source.mkv -ss 0.35 -c copy -copyinkf"],
}


def assert_matches_ffmpeg(path, video_filter="null"):
    expected_times, expected_frames = decode_with_ffmpeg(path, video_filter)
    times, frames, error = read_video(path)
    assert error is None
    assert np.shape(frames) == expected_frames.shape
    assert times == pytest.approx(expected_times, abs=MAX_TIME_ERROR_SECONDS)
    assert max(map(compute_mean_absolute_error, frames, expected_frames, strict=True)) < MAX_PIXEL_ERROR


@pytest.mark.parametrize("filename", COMMANDS)
def test_video_reader_matches_ffmpeg(filename):
    *preparation_commands, command = COMMANDS[filename]
    for preparation_command in preparation_commands:
        run_ffmpeg(preparation_command)
    run_ffmpeg(f"{command} {filename}")
    assert is_video(Path(filename).copy("no_extension"))
    with enable_ffmpeg_error_log():  # adds a source of errors, which an intact file must not trigger
        assert_matches_ffmpeg(filename)


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)]
)
def test_video_reader_applies_display_matrix(matrix):
    run_ffmpeg(f"{VIDEO_INPUT} -t 0.3 {H264} video.mp4")
    content = bytearray(Path("video.mp4").read_bytes())
    a, b, c, d = (value << 16 for value in matrix)  # fixed-point values
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    Path("video.mp4").write_bytes(content)
    assert_matches_ffmpeg("video.mp4")


@pytest.mark.parametrize(("filename", "options"), [("codec.ts", ""), ("container.mkv", "-aspect 2:1")])
def test_video_reader_scales_width_by_pixel_aspect_ratio(filename, options):
    run_ffmpeg(f"{VIDEO_INPUT} -t 0.5 -vf setsar=2 {H264} -pix_fmt yuv444p source.mp4")
    run_ffmpeg(f"-i source.mp4 -c copy {options} {filename}")
    assert_matches_ffmpeg(filename, "scale=iw*sar:ih:flags=bilinear")


def test_video_reader_follows_size_and_time_changes_in_concatenated_streams():
    run_ffmpeg(f"{VIDEO_INPUT} -t 1 {H264} first.ts")
    run_ffmpeg(f"{VIDEO_INPUT} -t 1 -vf scale=64:48,setsar=2 {H264} second.ts")
    Path("video.ts").write_bytes(Path("first.ts").read_bytes() + Path("second.ts").read_bytes())
    times, frames, error = read_video("video.ts")
    assert error is None
    assert times == pytest.approx(np.arange(20) / 10)
    assert [frame.shape for frame in frames] == [(64, 96, 3)] * 10 + [(48, 128, 3)] * 10


def test_video_reader_accepts_avi_that_ends_with_repeated_frames():
    run_ffmpeg("-f lavfi -i color=red:size=96x64:rate=10:duration=3 -c:v mjpeg source.avi")
    run_ffmpeg("-i source.avi -c copy -bsf:v \"noise=drop='between(n,20,28)'\" video.avi")
    content = bytearray(Path("video.avi").read_bytes())
    # Empty the last frame, in the index and in its chunk header, and declare its data as padding.
    size = struct.unpack("<I", content[-4:])[0]
    offset = content.index(b"idx1") - size - size % 2 - 4
    struct.pack_into("<I4sI", content, offset, 0, b"JUNK", size + size % 2 - 8)
    content[-4:] = bytes(4)
    Path("video.avi").write_bytes(content)
    times, _, error = read_video("video.avi")
    assert (len(times), error) == (20, None)


def test_video_reader_reads_frames_beyond_4_gib():
    run_ffmpeg(f"{VIDEO_INPUT} {H264} -movflags frag_keyframe+empty_moov+default_base_moof+skip_trailer source.mp4")
    content = Path("source.mp4").read_bytes()
    last_fragment_offset = content.rindex(b"moof") - 4
    padding_size = 2**32 + 1000
    path = Path("sparse.mp4")
    with path.open("wb") as file:
        file.write(content[:last_fragment_offset] + struct.pack(">I4sQ", 1, b"free", padding_size))
        file.seek(last_fragment_offset + padding_size)
        file.write(content[last_fragment_offset:])
    try:
        assert len(read_video(path)[0]) == 30
        assert_matches_ffmpeg(path)
    finally:
        path.unlink()


@pytest.mark.parametrize(
    ("filename", "options"),
    [("a.gif", {}), ("a.png", {}), ("fallback.png", {"default_image": True}), ("a.webp", {"lossless": True})],
)
def test_video_reader_reads_animated_image(filename, options):
    colors = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    images = [Image.new("RGB", (8, 6), color) for color in colors]
    if options.get("default_image"):
        images.insert(0, Image.new("RGB", (8, 6)))
    images[0].save(filename, save_all=True, append_images=images[1:], duration=[50, 200, 70], **options)
    times, frames, error = read_video(filename)
    assert is_video(Path(filename))
    assert (times, [tuple(frame[0, 0]) for frame in frames], error) == ([0, 0.05, 0.25], colors, None)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "gif", "avif", "jp2", "tif"])
def test_is_video_rejects_still_image_with_video_extension(extension):
    Image.new("RGB", (32, 32)).save(f"image.{extension}")
    assert not is_video(Path(f"image.{extension}").rename("image.mp4"))


@pytest.mark.parametrize("filename", ["audio.m4a", "audio.mp3", "audio.flac", "audio.wav", "audio.ogg"])
def test_video_reader_explains_audio_file(filename):
    Image.new("RGB", (32, 32)).save("cover.jpg")
    has_cover = filename.endswith(("m4a", "mp3", "flac"))
    cover_options = "-i cover.jpg -map 0 -map 1 -c:v copy -disposition:v attached_pic" if has_cover else ""
    run_ffmpeg(f"{AUDIO_INPUT} {cover_options} {filename}")
    assert is_video(Path(filename))
    assert not has_video_stream(Path(filename))
    with pytest.raises(DecodeError, match="no video stream; it contains only audio"):
        VideoReader(Path(filename))


def test_video_reader_applies_size_limit_to_scaled_frames():
    run_ffmpeg(f"{VIDEO_INPUT} -t 0.2 -vf setsar=50 {H264} video.mp4")
    with pytest.raises(DecodeError, match="4800x64"):
        list(VideoReader(Path("video.mp4"), max_megapixels=0.1))


PLAYLISTS = {
    "hls.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n",
    "concat.ffconcat": "ffconcat version 1.0\nfile {url}\n",
    "dash.mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
    '<AdaptationSet mimeType="video/mp4"><Representation id="1"><BaseURL>{url}</BaseURL></Representation>'
    "</AdaptationSet></Period></MPD>",
}


@pytest.fixture
def server_url():
    """The URL of a loopback server. The test fails if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/video.ts"
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("filename", PLAYLISTS)
def test_video_reader_does_not_follow_playlist(filename, server_url):
    run_ffmpeg(f"{VIDEO_INPUT} {H264} referenced.ts")
    for url in ("referenced.ts", Path("referenced.ts").absolute(), server_url):
        Path(filename).write_text(PLAYLISTS[filename].format(url=url))
        assert not has_video_stream(Path(filename))
        with pytest.raises(DecodeError, match="not a video"):
            VideoReader(Path(filename))


def test_video_reader_does_not_interpret_filename_as_url(server_url):
    run_ffmpeg(f"{VIDEO_INPUT} -t 0.3 {H264} short.ts")
    run_ffmpeg(f"{VIDEO_INPUT} {H264} referenced.ts")
    for name in (server_url, "concat:referenced.ts", "file:referenced.ts", "frame%d.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        assert len(list(VideoReader(Path("short.ts").copy(name)))) == 3
