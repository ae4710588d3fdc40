"""Files of format version 1 must open without loss in every later release."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from fer_kernels import Recognizer

V1_DIRECTORY = Path(__file__).parent / "data/format_v1"
DIGIT_PIXEL_SCALE = 15  # maps the dataset's values of 0 to 16 into the uint8 range
IMAGES = (load_digits().images[:10] * DIGIT_PIXEL_SCALE).astype(np.uint8)
V1_EPOCH_COUNT = 4
V1_REPORT_INTERVAL_COUNT = 7
RUN_V1_STUDY = ("study", "run", V1_DIRECTORY / "spec.yaml", "-o", "study")


def assert_predictions_unchanged(model_path):
    expected = json.loads((V1_DIRECTORY / "probabilities.json").read_text())
    np.testing.assert_allclose(Recognizer(model_path).classify(IMAGES), expected, atol=1e-3)


def read_intervals(report_path):
    return set(re.findall(r"\S+ ± \S+", report_path.read_text()))


@pytest.fixture
def v1_study():
    """A copy of the stored study in the working directory."""
    return shutil.copytree(V1_DIRECTORY / "study", Path("study"))


def test_v1_model_predictions_are_unchanged():
    assert_predictions_unchanged(V1_DIRECTORY / "model.onnx")


def test_v1_model_keeps_its_classes():
    assert Recognizer(V1_DIRECTORY / "model.onnx").classes == list("0123456789")


@pytest.mark.parametrize("name", ["last.ckpt", "weights.ckpt"])
def test_v1_checkpoint_exports_the_stored_model(name, run_cli):
    assert run_cli("export", V1_DIRECTORY / name, "-o", "exported.onnx")[0] == 0
    assert_predictions_unchanged("exported.onnx")
    assert Recognizer("exported.onnx").model.info == Recognizer(V1_DIRECTORY / "model.onnx").model.info


def test_v1_checkpoint_resumes_training(run_cli):
    shutil.copy(V1_DIRECTORY / "last.ckpt", ".")
    max_epochs = V1_EPOCH_COUNT + 1
    options = ["--ckpt_path", "last.ckpt", "--trainer.max_epochs", max_epochs]
    assert run_cli("fit", "-c", V1_DIRECTORY / "config.yaml", *options)[0] == 0
    steps_per_epoch = torch.load("last.ckpt")["global_step"] // V1_EPOCH_COUNT
    assert torch.load("runs/stored/version_0/checkpoints/last.ckpt")["global_step"] == steps_per_epoch * max_epochs


@pytest.mark.parametrize("consolidate", [False, True])
def test_v1_study_report_has_the_stored_intervals(consolidate, v1_study, run_cli):
    if consolidate:
        assert run_cli(*RUN_V1_STUDY)[0] == 0
    assert run_cli("study", "report", v1_study)[0] == 0
    expected = read_intervals(V1_DIRECTORY / "report.md")
    assert len(expected) == V1_REPORT_INTERVAL_COUNT
    assert expected <= read_intervals(v1_study / "report.md")


@pytest.mark.parametrize(
    "args", [("study", "report", "study"), (*RUN_V1_STUDY, "--dry-run")], ids=["report", "dry run"]
)
def test_v1_study_is_not_modified_by_read_only_commands(args, v1_study, run_cli):
    files_before = {path: path.read_bytes() for path in v1_study.rglob("*.json")}
    assert run_cli(*args)[0] == 0
    assert {path: path.read_bytes() for path in v1_study.rglob("*.json")} == files_before


def test_v1_study_is_consolidated_without_training_or_loss(v1_study, run_cli):
    expected = {path.stem: json.loads(path.read_text()) for path in v1_study.glob("cells/*.json")}
    assert "4 cells, 0 to run" in run_cli(*RUN_V1_STUDY)[1]
    (results_path,) = v1_study.iterdir()
    cells = json.loads(results_path.read_text())["cells"]
    assert {cell["key"]: {"format_version": 1, **cell["result"]} for cell in cells} == expected


def test_v1_study_resumes_only_its_missing_cells(v1_study, run_cli):
    next(v1_study.glob("cells/*.json")).unlink()
    assert "4 cells, 1 to run" in run_cli(*RUN_V1_STUDY, "--dry-run")[1]
