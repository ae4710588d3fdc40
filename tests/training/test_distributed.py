"""Training and testing with two DDP processes."""

import os
import subprocess
import sys

import fake_datasets
import pytest
import torch

from fer_kernels import Recognizer

pytestmark = pytest.mark.xdist_group("distributed")

SPLIT_SAMPLE_COUNT = 7  # odd, so that the distributed sampler adds a padding sample
TIMEOUT_SECONDS = 600
REQUIRES_TWO_GPUS = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="requires two GPUs")


def run_on_two_devices(*args):
    """Run `fer-kernels` in a subprocess, and return its standard output."""
    command = [sys.executable, "-m", "fer_kernels", *args, "--trainer.devices=2"]
    environment = {**os.environ, "MASTER_ADDR": "127.0.0.1"}
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS, env=environment)


def parse_test_metrics(stdout):
    rows = [line.replace("│", " ").split() for line in stdout.splitlines() if "test/" in line]
    return {name: float(value) for name, value in rows}


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=REQUIRES_TWO_GPUS)])
def distributed_run(request, tmp_path_factory):
    """The arguments of a completed two-device run, and the directory that contains its versions."""
    directory = tmp_path_factory.mktemp("distributed")
    args = [
        "--config=paper/fer2013",
        f"--data.root={fake_datasets.write_fer2013(directory / 'data')}",
        "--data.batch_size=3",
        "--data.balance=sampling",
        "--model.network.widths=[4,4,4,4,4]",
        f"--trainer.accelerator={request.param}",
        f"--trainer.default_root_dir={directory}",
    ]
    run_on_two_devices("fit", *args, "--trainer.max_epochs=2")
    return args, directory / "paper-fer2013"


def test_distributed_fit_creates_one_run_directory(distributed_run):
    _, versions_directory = distributed_run
    assert [path.name for path in versions_directory.iterdir()] == ["version_0"]


def test_distributed_fit_counts_each_validation_sample_once(distributed_run):
    _, versions_directory = distributed_run
    recognizer = Recognizer(versions_directory / "version_0/model.onnx")
    assert recognizer.model.info.scores["samples"] == SPLIT_SAMPLE_COUNT


def test_distributed_test_matches_single_device(distributed_run, run_cli):
    fit_args, _ = distributed_run
    args = ["test", *fit_args, "--ckpt_path=last", "--trainer.precision=32-true"]
    actual = parse_test_metrics(run_on_two_devices(*args))
    expected = parse_test_metrics(run_cli(*args, "--trainer.devices=1")[1])
    assert actual == pytest.approx(expected, rel=1e-5)
    assert actual["test/samples"] == SPLIT_SAMPLE_COUNT
