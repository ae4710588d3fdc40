"""`Recognizer` on still images."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from synthetic_images import ASTRONAUT, ASTRONAUT_BOX, HEADS, HOPPER, compose_scene, compute_iou

from fer_kernels import Recognizer, resources
from fer_kernels.errors import UserError
from fer_kernels.inference.occlusion import compute_occlusion_map
from fer_kernels.media.pyramid import ImagePyramid

CLASSES = ["angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"]
GRAYSCALE_CROPS = np.stack(
    [np.asarray(HEADS[index % 2].resize((48, 48)).rotate(index).convert("L")) for index in range(20)]
)


@pytest.fixture(scope="module")
def astronaut_face(recognizer):
    (face,) = recognizer.predict(ASTRONAUT)
    return face


def test_predict_locates_face(astronaut_face):
    assert compute_iou(astronaut_face.box, ASTRONAUT_BOX) > 0.9


def test_predict_classifies_smile_as_happy(astronaut_face):
    assert astronaut_face.expression == "happy"
    assert not astronaut_face.uncertain


def test_predict_reports_max_probability_as_confidence(astronaut_face):
    assert astronaut_face.confidence == max(astronaut_face.probabilities.values())


def test_predict_returns_probabilities_in_class_order(astronaut_face, recognizer):
    assert list(astronaut_face.probabilities) == recognizer.classes == CLASSES


def test_predict_returns_normalized_probabilities(astronaut_face):
    assert sum(astronaut_face.probabilities.values()) == pytest.approx(1)


def test_face_to_dict_round_trips_through_json(astronaut_face):
    assert json.loads(json.dumps(astronaut_face.to_dict())) == astronaut_face.to_dict()


def test_predict_returns_same_result_for_all_source_types(astronaut_face, recognizer):
    path = Path("image.png")
    ASTRONAUT.save(path)
    array = np.asarray(ASTRONAUT)
    for source in (str(path), path, path.read_bytes(), array, array / 255, np.asfortranarray(array)):
        assert recognizer.predict(source) == [astronaut_face]


def test_stream_feed_matches_predict_on_first_frame(astronaut_face, recognizer):
    (face,) = recognizer.stream().feed(np.asarray(ASTRONAUT))
    assert face.probabilities == astronaut_face.probabilities


def test_predict_finds_face_in_all_real_formats(recognizer, get_real_data_path):
    for path in get_real_data_path("formats").iterdir():
        (face,) = recognizer.predict(path)
        assert compute_iou(face.box, ASTRONAUT_BOX) > 0.8, path.name
        assert face.expression == "happy", path.name


def test_predict_clips_box_to_image(recognizer):
    (face,) = recognizer.predict(ASTRONAUT.crop((190, 75, 400, 400)))
    assert min(face.box) == 0


def test_predict_is_thread_safe(recognizer):
    images = [ASTRONAUT, HOPPER, compose_scene((400, 200), [(0, 0, 0, 150), (1, 200, 0, 200)])] * 4
    expected = [recognizer.predict(image) for image in images]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recognizer.predict, images)) == expected


def test_predict_size_error_names_path_and_parameter():
    ASTRONAUT.save("image.png")
    with pytest.raises(UserError, match=r"^image\.png: .* exceeds max_megapixels=0\.1$") as raised:
        Recognizer(max_megapixels=0.1).predict("image.png")
    assert raised.value.parameter == "max_megapixels"


def test_classify_batch_matches_individual_calls(recognizer):
    expected = np.concatenate([recognizer.classify([crop]) for crop in GRAYSCALE_CROPS])
    rgb_crops = GRAYSCALE_CROPS[..., None].repeat(3, axis=3)
    for crops in (GRAYSCALE_CROPS, rgb_crops, list(GRAYSCALE_CROPS)):
        np.testing.assert_allclose(recognizer.classify(crops), expected, atol=1e-5)


@pytest.mark.parametrize("crops", [[], HEADS], ids=["empty", "mixed-sizes"])
def test_classify_returns_one_row_per_crop(recognizer, crops):
    assert recognizer.classify(crops).shape == (len(crops), len(CLASSES))


@pytest.mark.parametrize(
    "image", [GRAYSCALE_CROPS[0], np.asarray(ASTRONAUT), "face.png"], ids=["grayscale", "rgb", "path"]
)
def test_classify_rejects_single_image(recognizer, image):
    with pytest.raises(UserError, match="in a list"):
        recognizer.classify(image)


def test_occlusion_map_highlights_mouth_for_smile(recognizer):
    (face_crop,) = recognizer.detect_and_crop(ImagePyramid(ASTRONAUT))
    occlusion_map = compute_occlusion_map(recognizer.model, face_crop.crop)
    mouth_drop = occlusion_map[60:90, 30:70].mean()
    forehead_drop = occlusion_map[:30].mean()
    assert mouth_drop > max(0, forehead_drop)


@pytest.mark.parametrize(
    ("metadata", "expected_message"),
    [('{"format_version": 2}', "upgrade"), ("[]", "metadata")],
    ids=["newer", "invalid"],
)
def test_recognizer_rejects_unsupported_metadata(metadata, expected_message):
    model = onnx.load(resources.list_models()["ferplus"])
    model.metadata_props[-1].value = metadata
    onnx.save(model, "modified.onnx")
    with pytest.raises(UserError, match=expected_message):
        Recognizer("modified.onnx")


def test_stream_applies_max_megapixels():
    ASTRONAUT.save("frame.png")
    with pytest.raises(UserError, match=r"max_megapixels=0\.1"):
        Recognizer(max_megapixels=0.1).stream().feed("frame.png")
