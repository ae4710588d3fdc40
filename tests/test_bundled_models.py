"""Test the models and checkpoints in checkpoints/."""

import json

import numpy as np
import pytest
import torch
from synthetic_images import HEADS

from fer_kernels import Recognizer, resources
from fer_kernels.datamodules import FER2013DataModule, FERPlusDataModule
from fer_kernels.media.pyramid import ImagePyramid
from fer_kernels.nn import Dot, Kernel
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.export import ExportWrapper
from fer_kernels.training.network_factory import build_network

DATAMODULE_CLASSES = {"fer2013": FER2013DataModule, "ferplus": FERPlusDataModule}
MAX_FILE_BYTES = 10e6
MAX_TOTAL_BYTES = 30e6
PROBABILITY_TOLERANCE = 3e-3  # both files store their weights as float16
ACCURACY_TOLERANCE = 0.005  # the stored accuracy was computed in bfloat16


@pytest.fixture(scope="module", params=DATAMODULE_CLASSES)
def model_name(request):
    return request.param


@pytest.fixture(scope="module")
def checkpoint(model_name):
    return LoadedCheckpoint.open(model_name)


@pytest.fixture(scope="module")
def network(checkpoint):
    return build_network(checkpoint)


@pytest.fixture(scope="module")
def recognizer(model_name):
    return Recognizer(model_name)


def test_model_probabilities_match_checkpoint(recognizer, checkpoint, network):
    images = np.stack([head.resize((100, 100)) for head in HEADS])
    crops = np.stack([checkpoint.info.crop.crop_face(ImagePyramid(image)) for image in images])
    expected = ExportWrapper(network, checkpoint.info).eval()(torch.from_numpy(crops)).detach()
    np.testing.assert_allclose(recognizer.classify(images), expected, atol=PROBABILITY_TOLERANCE)


def test_model_metadata_matches_checkpoint(recognizer, checkpoint):
    assert recognizer.model.info == checkpoint.info


def test_network_contains_nonlinear_kernel(network):
    assert any(isinstance(module, Kernel) and not isinstance(module, Dot) for module in network.modules())


def test_checkpoint_crop_matches_datamodule(checkpoint, model_name):
    assert checkpoint.info.crop == DATAMODULE_CLASSES[model_name](crop="given").crop


def test_checkpoint_config_references_datamodule(checkpoint, model_name):
    expected_class_path = f"fer_kernels.datamodules.{DATAMODULE_CLASSES[model_name].__name__}"
    assert checkpoint.info.config["data"]["class_path"] == expected_class_path


def test_checkpoint_config_contains_no_absolute_path(checkpoint):
    assert '"/' not in json.dumps(checkpoint.info.config)


def test_model_reproduces_stored_validation_accuracy(recognizer, model_name, get_real_data_path):
    datamodule = DATAMODULE_CLASSES[model_name](get_real_data_path("fer2013"), crop="given")
    samples = [sample for sample in datamodule.read() if sample.split == "val"]
    predicted_labels = recognizer.classify([sample.source.parse() for sample in samples]).argmax(axis=1)
    accuracy = (predicted_labels == [sample.label for sample in samples]).mean()
    assert accuracy == pytest.approx(recognizer.model.info.scores["accuracy"], abs=ACCURACY_TOLERANCE)


def test_bundled_files_are_within_size_limits():
    file_sizes = [path.stat().st_size for path in resources.list_models()["ferplus"].parent.iterdir()]
    assert max(file_sizes) <= MAX_FILE_BYTES
    assert sum(file_sizes) <= MAX_TOTAL_BYTES
