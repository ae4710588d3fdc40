"""Only `configure_training_process` changes process-wide settings."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.xdist_group("process_settings")

# Runs in a new process, because other tests have already configured this one.
SETTINGS_SCRIPT = """
import json, logging, warnings
from pathlib import Path
import torch
from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.fit import fit_model
from fer_kernels.training.process import IGNORED_WARNINGS, configure_training_process

def get_settings():
    patterns = " ".join(str(message) for _, message, *_ in warnings.filters)
    return {
        "flushes_denormals": (torch.tensor(1e-30) * 1e-10).item() == 0,
        "ignores_warnings": any(substring in patterns for substring in IGNORED_WARNINGS),
        "filters_tips": bool(logging.getLogger("lightning.pytorch.utilities.rank_zero").filters),
        "hides_seed": logging.getLogger("lightning.fabric.utilities.seed").level == logging.WARNING,
    }

fit_model(TrainingCLI("fit", ["--config=quickstart", "--trainer.accelerator=cpu", "--trainer.fast_dev_run=1"]))
settings = {"after_train": get_settings()}
configure_training_process()
settings["after_configure"] = get_settings()
Path("settings.json").write_text(json.dumps(settings))
"""


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("process_settings")
    subprocess.run([sys.executable, "-c", SETTINGS_SCRIPT], cwd=directory, check=True)
    return json.loads((directory / "settings.json").read_text())


def test_train_changes_no_process_settings(settings):
    assert not any(settings["after_train"].values()), settings


def test_configure_training_process_applies_all_settings(settings):
    assert all(settings["after_configure"].values()), settings
