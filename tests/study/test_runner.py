"""End-to-end tests of `study run`, with worker processes."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from fer_kernels.errors import UserError
from fer_kernels.study.learning_curve import LearningCurveRecorder
from fer_kernels.study.runner import run_cells
from fer_kernels.study.store import ResultStore

pytestmark = pytest.mark.xdist_group("study_runner")  # the module-scoped fixtures train, so run them once

SPEC = """
base: quickstart
set: {trainer.max_epochs: 3, trainer.accelerator: cpu}
seeds: [0, 1]
baseline: standard
target: 0.5
models:
  standard: {model.network.conv_kernel: null, paper: {quickstart: 12.34}}
  divergent: {model.network.dense_kernel.normalize: false, rate: {quickstart: 1e6}}
  polynomial: {}
"""
CELL_COUNT = 6
POLL_INTERVAL_SECONDS = 0.02


def start_study(spec_path, output_directory, *options):
    args = ["study", "run", spec_path, "-o", output_directory, "--jobs", "1", *options]
    return subprocess.Popen([sys.executable, "-m", "fer_kernels", *args], cwd=spec_path.parent)


def read_accuracies(directory):
    """Return the stored results without their timings, which differ between runs."""
    accuracies = {}
    for key, result in ResultStore(Path(directory)).read_results().items():
        fields = result.model_dump(include={"collapsed", "held_out"}, exclude_unset=True)
        accuracies[key] = fields | {"curve": [point["val"] for point in result.curve]}
    return accuracies


def has_completed_and_resumable_cells(directory):
    completed_keys = ResultStore(directory).read_results().keys()
    checkpoint_keys = {path.parents[1].name for path in directory.glob("unfinished/*/checkpoints/last.ckpt")}
    return bool(completed_keys and checkpoint_keys - completed_keys)


@pytest.fixture(scope="module")
def spec_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "spec.yaml"
    path.write_text(SPEC)
    return path


@pytest.fixture(scope="module")
def killed_directory(spec_path):
    """The output of a run that was killed after one cell had completed and the next had saved a checkpoint."""
    directory = spec_path.parent / "killed"
    with start_study(spec_path, directory) as process:
        while not has_completed_and_resumable_cells(directory):
            assert process.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        process.kill()
    return directory


@pytest.fixture(scope="module")
def sharded_directory(spec_path):
    """The output of two shards that ran concurrently in one directory."""
    directory = spec_path.parent / "sharded"
    processes = [start_study(spec_path, directory, "--shard", shard) for shard in ("1/2", "2/2")]
    assert [process.wait() for process in processes] == [0, 0]
    return directory


def test_concurrent_shards_leave_one_complete_results_file(sharded_directory):
    assert [path.match("results-*.json") for path in sharded_directory.iterdir()] == [True]
    assert len(read_accuracies(sharded_directory)) == CELL_COUNT


def test_divergent_cells_are_recorded_as_collapsed(sharded_directory):
    plan, results = ResultStore(sharded_directory).read_study()
    assert [cell.model for cell in plan.cells if results[cell.key].collapsed] == ["divergent"] * 2


def test_killed_study_resumes_with_the_results_of_uninterrupted_shards(
    spec_path, killed_directory, sharded_directory, run_cli
):
    pending_count = CELL_COUNT - len(read_accuracies(killed_directory))
    shutil.copytree(killed_directory, "out")
    output = run_cli("study", "run", spec_path, "-o", "out", "--jobs", 1)[1]
    assert f"{CELL_COUNT} cells, {pending_count} to run" in output
    assert read_accuracies("out") == read_accuracies(sharded_directory)


def test_report_of_a_killed_study_marks_models_as_not_run(killed_directory, run_cli):
    shutil.copytree(killed_directory, "out")
    assert "not run" in run_cli("study", "report", "out")[1]


def test_report_of_a_finished_study_has_a_table_and_a_plot(sharded_directory, run_cli):
    shutil.copytree(sharded_directory, "out")
    report = run_cli("study", "report", "out")[1]
    for expected in ("| standard | 12.34 | 9", "| divergent |  | collapsed |", "vs. standard", "Seconds to 50%"):
        assert expected in report
    assert Path("out/plot-1.png").read_bytes().startswith(b"\x89PNG")


def test_copied_shard_directories_merge_without_training(spec_path, sharded_directory, run_cli):
    plan, results = ResultStore(sharded_directory).read_study()
    for shard_index in range(2):
        shard_store = ResultStore(Path(f"shard{shard_index}"))
        for cell in plan.cells[shard_index::2]:
            shard_store.write_result(cell.key, results[cell.key])
        output = run_cli("study", "run", spec_path, "-o", shard_store.directory, "--shard", f"{shard_index + 1}/2")[1]
        assert "3 cells, 0 to run" in output
        shutil.copytree(shard_store.directory, "merged", dirs_exist_ok=True)
    assert f"{CELL_COUNT} cells, 0 to run" in run_cli("study", "run", spec_path, "-o", "merged")[1]
    (merged_path,), (expected_path,) = Path("merged").iterdir(), sharded_directory.iterdir()
    assert merged_path.read_bytes() == expected_path.read_bytes()


def test_changed_model_reruns_only_its_own_cells(sharded_directory, run_cli):
    Path("spec.yaml").write_text(SPEC.replace("polynomial: {}", "polynomial: {model.network.hidden: 9}"))
    assert "6 cells, 2 to run" in run_cli("study", "run", "spec.yaml", "-o", sharded_directory, "--dry-run")[1]


def test_worker_inherits_the_pillow_pixel_limit(load_study, monkeypatch):
    """The cell uses a kernel whose constructor raises an error that contains the limit."""
    Path("limit_probe.py").write_text(
        "from PIL import Image\n"
        "from fer_kernels.nn import Dot\n"
        "class Probe(Dot):\n"
        "    def __init__(self):\n"
        "        raise ValueError(f'limit is {Image.MAX_IMAGE_PIXELS}')\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 987_654_321)
    study = load_study("base: quickstart\nset: {model.network.conv_kernel: limit_probe.Probe}")
    with pytest.raises(UserError, match="limit is 987654321"):
        run_cells(study.cells, ResultStore(Path("out")))


def test_learning_curve_recorder_reads_stored_callback_state():
    recorder = LearningCurveRecorder()
    callback_states = {"Curve": {"epochs": [{"epoch": 1, "seconds": 2.0, "train": 0.5, "val": 0.4}], "seconds": 2.0}}
    recorder.load_state_dict(callback_states[recorder.state_key])
    assert recorder.state_dict() == callback_states["Curve"]


@pytest.mark.parametrize(
    ("spec", "options", "expected_message"),
    [
        ("base: quickstart", ["--shard", "0/2"], "--shard"),
        ("base: quickstart", ["--jobs", "0"], "--jobs"),
        ("base: quickstart\nset: {trainer.epochs: 2}", [], "trainer.epochs"),
    ],
)
def test_invalid_option_prints_single_line_error(run_cli_expecting_error, spec, options, expected_message):
    Path("spec.yaml").write_text(spec)
    assert expected_message in run_cli_expecting_error("study", "run", "spec.yaml", "-o", "out", *options)
