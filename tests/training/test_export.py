"""The files that `fit` and `export` write."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fer_kernels import Recognizer
from fer_kernels.cli.main import main
from fer_kernels.datamodules import DigitsDataModule
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.export import ExportWrapper
from fer_kernels.training.network_factory import build_network

pytestmark = pytest.mark.xdist_group("export")

QUICKSTART_ARGS = ["--config=quickstart", "--trainer.accelerator=cpu"]
# Runs in a new process, because the first export imports modules that could change the settings.
EXPORT_SETTINGS_SCRIPT = """
import logging, warnings
import torch
from fer_kernels.onnx_export import convert_to_onnx

loggers = [logging.root, *map(logging.getLogger, list(logging.root.manager.loggerDict))]

def get_settings():
    return logging.root.manager.disable, [logger.level for logger in loggers], list(warnings.filters)

logging.disable(logging.DEBUG)
expected = get_settings()
convert_to_onnx(torch.nn.Linear(3, 2), torch.zeros(2, 3), ["input", "output"])
assert get_settings() == expected
"""


@pytest.fixture(scope="module")
def root_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("quickstart")


@pytest.fixture(scope="module")
def run_path(root_directory):
    """The directory of a complete quickstart run."""
    assert main(["fit", *QUICKSTART_ARGS, f"--trainer.default_root_dir={root_directory}"]) == 0
    return root_directory / "quickstart/version_0"


@pytest.fixture(scope="module")
def best_checkpoint(run_path):
    return LoadedCheckpoint.open(run_path / "checkpoints/best.ckpt")


@pytest.fixture(scope="module")
def exported_paths(run_path, best_checkpoint, root_directory):
    """The model that `fit` wrote, and the outputs of `export` in each format and precision, by file name."""
    paths = {"model.onnx": run_path / "model.onnx"}
    for name in ("fp32.onnx", "fp16.onnx", "fp32.ckpt", "fp16.ckpt"):
        paths[name] = root_directory / name
        options = ["--half"] if name.startswith("fp16") else []
        assert main(["export", str(best_checkpoint.path), "-o", str(paths[name]), *options]) == 0
    return paths


@pytest.fixture(scope="module")
def datamodule():
    return DigitsDataModule()


@pytest.fixture(scope="module")
def validation_crops(datamodule):
    """The validation images as uint8 RGB, shape (N, 16, 16, 3)."""
    return datamodule.index.cache.load_crops()[datamodule.get_split_indices("val")].repeat(3, axis=3)


@pytest.fixture(scope="module")
def torch_probabilities(best_checkpoint, validation_crops):
    wrapper = ExportWrapper(build_network(best_checkpoint), best_checkpoint.info).eval()
    return wrapper(torch.from_numpy(validation_crops)).detach().numpy()


def test_fit_writes_tensorboard_events(run_path):
    assert list(run_path.glob("events.out.tfevents*"))


def test_fit_reaches_high_accuracy_on_quickstart(best_checkpoint):
    assert best_checkpoint.info.scores["accuracy"] > 0.95


def test_fit_calibrates_checkpoint(best_checkpoint):
    assert best_checkpoint.info.temperature != 1


def test_stored_accuracy_matches_predictions(best_checkpoint, torch_probabilities, datamodule):
    accuracy = (torch_probabilities.argmax(1) == datamodule.build_dataset("val").labels).mean()
    assert accuracy == pytest.approx(best_checkpoint.info.scores["accuracy"])


def test_validate_prints_stored_accuracy(best_checkpoint, root_directory, run_cli):
    status, stdout, _ = run_cli(
        "validate", *QUICKSTART_ARGS, "--trainer.default_root_dir", root_directory, "--ckpt_path", "best"
    )
    assert status == 0
    accuracy_prefix = f"{best_checkpoint.info.scores['accuracy']:.6f}"[:-1]  # without the rounded digit
    assert accuracy_prefix in stdout


@pytest.mark.parametrize("name", ["model.onnx", "fp32.onnx"])
def test_onnx_model_matches_checkpoint(name, exported_paths, validation_crops, torch_probabilities):
    probabilities = Recognizer(exported_paths[name]).classify(validation_crops)
    np.testing.assert_allclose(probabilities, torch_probabilities, atol=1e-4)


@pytest.mark.parametrize("name", ["model.onnx", "fp32.ckpt"])
def test_exported_file_contains_no_local_paths(name, exported_paths, root_directory):
    content = exported_paths[name].read_bytes()
    for local_path in (str(root_directory), sys.prefix, "fer_kernels/"):
        assert local_path.encode() not in content


def test_model_without_face_crop_classifies_entire_image(exported_paths, validation_crops):
    faces = Recognizer(exported_paths["fp32.onnx"]).predict(validation_crops[0])
    assert [face.box for face in faces] == [(0, 0, 16, 16)]


@pytest.mark.parametrize("suffix", [".onnx", ".ckpt"])
def test_half_reduces_file_size(suffix, exported_paths):
    assert exported_paths[f"fp16{suffix}"].stat().st_size < 0.7 * exported_paths[f"fp32{suffix}"].stat().st_size


def test_half_preserves_probabilities(exported_paths, validation_crops):
    actual = Recognizer(exported_paths["fp16.onnx"]).classify(validation_crops)
    expected = Recognizer(exported_paths["fp32.onnx"]).classify(validation_crops)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_half_preserves_checkpoint_weights(exported_paths):
    actual = build_network(LoadedCheckpoint.open(exported_paths["fp16.ckpt"])).state_dict()
    expected = build_network(LoadedCheckpoint.open(exported_paths["fp32.ckpt"])).state_dict()
    assert_close(actual, expected, rtol=1e-3, atol=1e-6)


def test_export_reports_uncalibrated_checkpoint(run_training, run_cli):
    cli = run_training(*QUICKSTART_ARGS, "--trainer.max_steps=1", "--trainer.limit_val_batches=0")
    status, stdout, _ = run_cli("export", cli.run_directory.get_checkpoint_path("last"), "-o", "weights.ckpt")
    assert status == 0
    assert Path("weights.ckpt").is_file()
    assert "uncalibrated" in stdout


@pytest.fixture(scope="module")
def export_process():
    return subprocess.run([sys.executable, "-c", EXPORT_SETTINGS_SCRIPT], capture_output=True, text=True)


def test_to_onnx_restores_logging_and_warnings_settings(export_process):
    assert export_process.returncode == 0, export_process.stderr


def test_to_onnx_writes_no_messages(export_process):
    assert export_process.stdout + export_process.stderr == ""
