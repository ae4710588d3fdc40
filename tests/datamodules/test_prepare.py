import io
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import fake_datasets
import numpy as np
import pytest
from PIL import Image

from fer_kernels.cli.main import main
from fer_kernels.datamodules.samples import SPLITS
from fer_kernels.datamodules.summary import CAPTION_WIDTH


class PrepareResult(NamedTuple):
    stdout: str
    output_directory: Path


@pytest.fixture(scope="module")
def prepare_result(tmp_path_factory):
    """Run `prepare` on a dataset with one unreadable file and one image without a face."""
    directory = tmp_path_factory.mktemp("prepare")
    root = fake_datasets.write_class_directories(directory / "faces")
    (root / "calm/1.png").write_bytes(b"")
    Image.new("L", (50, 50)).save(root / "calm/2.png")
    with chdir(directory), redirect_stdout(io.StringIO()) as stdout:
        assert main(["prepare", "--config", "folder", "--data.root", "faces", "-o", "out"]) == 0
    return PrepareResult(stdout.getvalue(), directory / "out")


def test_prepare_prints_sample_counts(prepare_result):
    expected_totals = {
        "=grin <b>": 6,
        "calm": 5,
        "wink": 6,
        "total": 17,
        "no face found, kept": 1,
        "unreadable, skipped": 1,
    }
    totals = {}
    for line in prepare_result.stdout.splitlines()[1 : 1 + len(expected_totals)]:
        title, *counts = line.rsplit(maxsplit=len(SPLITS))
        totals[title] = sum(map(int, counts))
    assert totals == expected_totals


def test_prepare_lists_unreadable_samples(prepare_result):
    assert (prepare_result.output_directory / "unreadable.txt").read_text() == "calm/1.png\n"


def test_prepare_lists_samples_without_face(prepare_result):
    assert (prepare_result.output_directory / "no-face.txt").read_text() == "calm/2.png\n"


def test_prepare_draws_crops_on_contact_sheet(prepare_result):
    sheet = np.asarray(Image.open(prepare_result.output_directory / "contact-sheet.png"))
    assert sheet[:, CAPTION_WIDTH:].std() > 30


@pytest.mark.parametrize("args", [["prepare"], ["evaluate", "ferplus", "--split=val"]], ids=["prepare", "evaluate"])
def test_dataset_command_prints_no_lightning_messages(args):
    fake_datasets.write_fer2013(Path("data/fer2013"))
    command = [sys.executable, "-m", "fer_kernels", *args, "--config=ferplus", "-o", "out"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stderr == ""
