"""`Recognizer` on videos and frame streams."""

import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic_images import ASTRONAUT, HEADS, compose_scene, compute_iou, make_two_face_frames, write_video

from fer_kernels.errors import UserError

FPS = 10


def track_faces(recognizer, images, **stream_options):
    """Return one dictionary per image, from track ID to face."""
    timestamped_images = ((index / FPS, np.asarray(image)) for index, image in enumerate(images))
    frames = recognizer.stream(**stream_options).run(timestamped_images)
    return [{face.track: face for face in frame.faces} for frame in frames]


def list_track_ids(recognizer, images):
    return [list(faces) for faces in track_faces(recognizer, images)]


@pytest.fixture(scope="module")
def two_face_frames(recognizer, tmp_path_factory):
    path = write_video(tmp_path_factory.mktemp("video") / "video.mp4", make_two_face_frames(12), FPS)
    return list(recognizer.predict_video(path))


@pytest.fixture(scope="module")
def noisy_probabilities(recognizer):
    """The probabilities (frames, classes) of a static face with per-frame noise, keyed by the value of `smooth`."""
    rng = np.random.default_rng(0)
    image = np.asarray(compose_scene((200, 200), [(1, 20, 20, 160)]))
    images = [(image + rng.normal(0, 12, image.shape)).clip(0, 255).astype(np.uint8) for _ in range(20)]
    probabilities = {}
    for smooth in (False, True):
        frames = track_faces(recognizer, images, smooth=smooth)
        probabilities[smooth] = np.array([list(faces[0].probabilities.values()) for faces in frames])
    return probabilities


def test_predict_video_reports_frame_indices_and_timestamps(two_face_frames):
    actual = [(frame.index, round(frame.time_s, 3)) for frame in two_face_frames]
    assert actual == [(index, index / FPS) for index in range(12)]


def test_predict_video_keeps_track_ids_of_moving_faces(two_face_frames):
    center_x = 240
    for frame in two_face_frames:
        assert [(face.track, face.box[0] < center_x) for face in frame.faces] == [(0, True), (1, False)]


def test_predict_video_boxes_match_per_image_detection(two_face_frames, recognizer):
    for frame, image in zip(two_face_frames, make_two_face_frames(12), strict=True):
        for tracked_face, detected_face in zip(frame.faces, recognizer.predict(image), strict=True):
            assert compute_iou(tracked_face.box, detected_face.box) > 0.65


@pytest.mark.parametrize("first_index", [3, 4, 5])
def test_stream_detects_new_face_within_three_frames(recognizer, first_index):
    empty = compose_scene((480, 240), [])
    with_face = compose_scene((480, 240), [(0, 50, 50, 100)])
    track_ids = list_track_ids(recognizer, [empty] * first_index + [with_face] * 4)
    assert track_ids[:first_index] == [[]] * first_index
    assert track_ids[first_index + 2 :] == [[0], [0]]


@pytest.mark.parametrize("visible_count", [1, 2, 3])
def test_stream_keeps_track_id_through_brief_occlusion(recognizer, visible_count):
    empty = compose_scene((480, 240), [])
    with_face = compose_scene((480, 240), [(0, 50, 50, 100)])
    track_ids = list_track_ids(recognizer, [with_face] * visible_count + [empty] * 2 + [with_face])
    assert track_ids == [[0]] * visible_count + [[], [], [0]]


def test_stream_assigns_new_track_id_after_scene_change(recognizer):
    dark_scene = compose_scene((320, 240), [(0, 80, 40, 150)], background=30)
    bright_scene = compose_scene((320, 240), [(1, 80, 40, 150)], background=220)
    assert list_track_ids(recognizer, [dark_scene] * 2 + [bright_scene] * 2) == [[0], [0], [1], [1]]


@pytest.mark.parametrize("change_index", [3, 4])
@pytest.mark.parametrize("scale", [0.5, 2])
def test_stream_keeps_track_ids_after_size_change(recognizer, scale, change_index):
    (image,) = make_two_face_frames(1)
    resized_image = image.resize((int(480 * scale), int(240 * scale)))
    frames = track_faces(recognizer, [image] * change_index + [resized_image] * 2)
    assert [list(faces) for faces in frames] == [[0, 1]] * (change_index + 2)
    for track_id, face in frames[change_index].items():
        assert compute_iou(face.box, np.multiply(frames[0][track_id].box, scale)) > 0.65


def test_predict_video_finds_face_in_real_file_with_size_change(recognizer, get_real_data_path):
    frames = recognizer.predict_video(get_real_data_path("regressions") / "resolution_change.mts")
    assert [len(frame.faces) for frame in frames] == [1] * 24


def test_stream_matches_predict_on_static_frames(recognizer):
    (expected,) = recognizer.predict(ASTRONAUT)
    actual = [(faces[0].box, faces[0].confidence) for faces in track_faces(recognizer, [ASTRONAUT] * 5)]
    assert actual == [(expected.box, expected.confidence)] * 5


def test_smoothing_reduces_frame_to_frame_variation(noisy_probabilities):
    raw_variation = np.abs(np.diff(noisy_probabilities[False], axis=0)).mean()
    smoothed_variation = np.abs(np.diff(noisy_probabilities[True], axis=0)).mean()
    assert smoothed_variation < 0.6 * raw_variation


def test_smoothing_keeps_probabilities_normalized(noisy_probabilities):
    np.testing.assert_allclose(noisy_probabilities[True].sum(1), 1, atol=1e-5)


def test_predict_video_applies_rotation_metadata(recognizer):
    rotated_images = [image.transpose(Image.Transpose.ROTATE_90) for image in make_two_face_frames(3)]
    path = write_video(Path("video.mp4"), rotated_images)
    content = bytearray(path.read_bytes())
    matrix_offset = content.index(b"tkhd") + 44  # the display matrix in the track header box
    clockwise_matrix = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30  # fixed-point values
    struct.pack_into(">9i", content, matrix_offset, *clockwise_matrix)
    path.write_bytes(content)
    actual = [(frame.image.shape, len(frame.faces)) for frame in recognizer.predict_video(path)]
    assert actual == [((240, 480, 3), 2)] * 3


def test_predict_video_uses_gif_frame_durations(recognizer):
    first_image, *other_images = make_two_face_frames(3)
    first_image.save("video.gif", save_all=True, append_images=other_images, duration=[50, 200, 50])
    actual = [(frame.time_s, len(frame.faces)) for frame in recognizer.predict_video("video.gif")]
    assert actual == [(0, 2), (0.05, 2), (0.25, 2)]


@pytest.mark.parametrize("filename", ["video.avi", "video.mkv"])
def test_predict_video_reads_all_frames_of_complete_file(recognizer, filename):
    write_video(filename, make_two_face_frames(24), codec="MJPG")
    assert len(list(recognizer.predict_video(filename))) == 24


@pytest.mark.parametrize("filename", ["video.avi", "video.mkv"])
def test_predict_video_raises_after_last_frame_of_truncated_file(recognizer, filename):
    path = write_video(Path(filename), make_two_face_frames(24), codec="MJPG")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    frames = []
    with pytest.raises(UserError, match=f"^{filename}: .*truncated after"):
        frames.extend(recognizer.predict_video(path))
    assert 9 <= len(frames) <= 13


def test_predict_video_rejects_playlist(recognizer):
    write_video("referenced.mp4", make_two_face_frames(2))
    Path("playlist.mp4").write_text("ffconcat version 1.0\nfile referenced.mp4\n")
    with pytest.raises(UserError, match=r"^playlist\.mp4: not a video"):
        recognizer.predict_video("playlist.mp4")


@pytest.mark.parametrize(
    ("filename", "person_count"),
    [("again.mkv", 1), ("head-pose-face-detection-female-and-male.gif", 2), ("classroom.gif", 4)],
)
def test_predict_video_keeps_one_track_per_person(recognizer, get_real_data_path, filename, person_count):
    frames = list(recognizer.predict_video(get_real_data_path("videos") / filename))
    track_lengths = Counter(face.track for frame in frames for face in frame.faces)
    assert sum(length > 0.9 * len(frames) for length in track_lengths.values()) == person_count


@pytest.mark.parametrize(("filename", "frame_count"), [("a.png", 1), ("a.png", 2), ("a.webp", 2), ("a.gif", 1)])
def test_predict_table_has_frame_column_only_for_animation(run_cli, filename, frame_count):
    first_frame, *other_frames = (head.resize((64, 64)) for head in HEADS[:frame_count])
    first_frame.save(filename, save_all=True, append_images=other_frames, duration=100)
    header = run_cli("predict", "--cropped", filename)[1].splitlines()[0]
    assert ("frame" in header.split()) == (frame_count > 1)
