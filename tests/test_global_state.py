"""Test that the library leaves the process-wide settings of its host application unchanged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic_images import ASTRONAUT, make_two_face_frames, write_video

SCRIPT_PATH = Path(__file__).with_name("snapshot_global_state.py")

pytestmark = pytest.mark.xdist_group("global_state")


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """The settings before and after each stage, from a new process that has not imported the package yet."""
    directory = tmp_path_factory.mktemp("global_state")
    ASTRONAUT.save(directory / "image.jpg")
    write_video(directory / "video.mp4", make_two_face_frames(3))
    subprocess.run([sys.executable, SCRIPT_PATH], cwd=directory, check=True)
    return json.loads((directory / "snapshots.json").read_text())


@pytest.mark.parametrize("stage", ["import_modules", "predict_image", "predict_video", "export_checkpoint"])
def test_library_leaves_global_settings_unchanged(snapshots, stage):
    settings_before, settings_after = snapshots[stage]
    assert settings_after == settings_before
