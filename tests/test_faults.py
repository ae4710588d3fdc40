"""How each command handles a full disk, a kill, an interrupt, a closed pipe and damaged files."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import onnx
import pytest
import torch

from fer_kernels import Recognizer
from fer_kernels.cli.main import main
from fer_kernels.study.store import FORMAT_VERSION as STUDY_FORMAT_VERSION
from fer_kernels.training.checkpoints import LoadedCheckpoint

V1_DIRECTORY = Path(__file__).parent / "data/format_v1"
V1_CHECKPOINT = V1_DIRECTORY / "last.ckpt"
V1_MODEL = V1_DIRECTORY / "model.onnx"
PHOTO_PATH = Path(__file__).parents[1] / "docs/images/demo.jpg"
CLI = [sys.executable, "-m", "fer_kernels"]
QUICKSTART_ARGS = ["--config", "quickstart", "--trainer.accelerator", "cpu"]
FIT_ARGS = ["fit", *QUICKSTART_ARGS, "--trainer.limit_train_batches", "2"]
DISK_FULL_MESSAGE = "free disk space"
EXIT_INTERRUPTED = 128 + signal.SIGINT
EXIT_BROKEN_PIPE = 128 + signal.SIGPIPE
POLL_INTERVAL_SECONDS = 0.02
LONG_PREDICTION_PHOTO_COUNT = 3000
# File size limits in bytes that a checkpoint and a study's results file exceed, but the smaller files do not.
CHECKPOINT_SIZE_LIMIT = 50_000
RESULTS_FILE_SIZE_LIMIT = 1000

# Each command's arguments, and a file size limit in bytes that its output exceeds.
WRITING_COMMANDS = {
    "export": (["export", V1_CHECKPOINT, "-o", "out/model.onnx", "--overwrite"], 2000),
    "export weights": (["export", V1_CHECKPOINT, "-o", "out/weights.ckpt", "--overwrite"], 2000),
    "evaluate": (["evaluate", V1_MODEL, *QUICKSTART_ARGS, "-o", "out", "--overwrite"], 12000),
    "prepare": (["prepare", *QUICKSTART_ARGS, "-o", "out"], 2000),
    "annotate": (["predict", "--sample", "--annotate", "out", "--overwrite"], 2000),
    "study report": (["study", "report", "out"], 2000),
}
# Python ignores SIGXFSZ. With the default action, the kernel kills the process in the write that exceeds the limit.
KILL_AT_SIZE_LIMIT_SCRIPT = """
import resource, signal, sys
from fer_kernels.cli.main import main
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
main(sys.argv[2:])
"""
CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed block": lambda data: data[: len(data) // 2] + bytes(64) + data[len(data) // 2 + 64 :],
    "html": lambda data: b"<!doctype html>",
}


@contextmanager
def limit_file_size(max_bytes):
    """Simulate a full disk: a write beyond `max_bytes` in any file fails with EFBIG."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def run_until_file_size_limit(max_bytes, args):
    """Run a command in a process that is killed in the middle of a write."""
    command = [sys.executable, "-c", KILL_AT_SIZE_LIMIT_SCRIPT, str(max_bytes), *map(str, args)]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode == -signal.SIGXFSZ, process.stderr


def read_directory_files(directory, pattern="*"):
    return {path: path.read_bytes() for path in Path(directory).rglob(pattern) if path.is_file()}


def read_run_models():
    return read_directory_files("runs", "[!.]*.ckpt") | read_directory_files("runs", "[!.]*.onnx")


def restore_sigint():
    """Undo SIG_IGN, which the background jobs of a shell inherit."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def write_files_with_metadata(**changes):
    """Copy the stored model and checkpoint to edited.onnx and edited.ckpt, with changed metadata."""
    model, checkpoint = onnx.load(V1_MODEL), torch.load(V1_CHECKPOINT)
    metadata = json.dumps(json.loads(checkpoint["fer_kernels"]) | changes)
    model.metadata_props[-1].value = checkpoint["fer_kernels"] = metadata
    onnx.save(model, "edited.onnx")
    torch.save(checkpoint, "edited.ckpt")


@pytest.fixture
def v1_study():
    """A copy of the stored study in the output directory."""
    return shutil.copytree(V1_DIRECTORY / "study", Path("out"))


@pytest.fixture(scope="module", params=WRITING_COMMANDS)
def command_output(request, tmp_path_factory, recognizer):
    """Run a command once, and return its name and its output directory."""
    directory = tmp_path_factory.mktemp("command")
    args, _ = WRITING_COMMANDS[request.param]
    with chdir(directory):
        if request.param == "study report":
            shutil.copytree(V1_DIRECTORY / "study", "out")
        assert main([str(arg) for arg in args]) == 0
    return request.param, directory / "out"


@pytest.fixture
def completed_command(command_output):
    """Copy a command's output to the working directory, and return its arguments and its file size limit."""
    name, output_directory = command_output
    shutil.copytree(output_directory, "out")
    return WRITING_COMMANDS[name]


def test_full_disk_preserves_existing_output(completed_command, run_cli_expecting_error):
    args, max_bytes = completed_command
    files_before = read_directory_files("out")
    with limit_file_size(max_bytes):
        message = run_cli_expecting_error(*args)
    assert "cannot write out/" in message
    assert DISK_FULL_MESSAGE in message
    assert read_directory_files("out") == files_before


def test_kill_during_write_preserves_existing_output(completed_command):
    args, max_bytes = completed_command
    files_before = read_directory_files("out")
    run_until_file_size_limit(max_bytes, args)
    assert list(Path("out").rglob(".*.partial*"))
    assert read_directory_files("out", "[!.]*").items() <= files_before.items()


def test_fit_resumes_after_failed_checkpoint_writes(run_cli):
    assert run_cli(*FIT_ARGS, "--trainer.max_epochs", 1)[0] == 0
    files_before = read_run_models()
    assert sorted(path.name for path in files_before) == ["best.ckpt", "last.ckpt", "model.onnx"]

    resume_args = [*FIT_ARGS, "--trainer.max_epochs", 2, "--ckpt_path", "last"]
    with limit_file_size(CHECKPOINT_SIZE_LIMIT):
        status, _, stderr = run_cli(*resume_args)
    assert status == 2
    assert DISK_FULL_MESSAGE in stderr.splitlines()[-1]
    run_until_file_size_limit(CHECKPOINT_SIZE_LIMIT, resume_args)
    assert read_run_models() == files_before

    assert run_cli(*resume_args)[0] == 0
    assert torch.load("runs/quickstart/version_0/checkpoints/last.ckpt")["epoch"] == 1


def test_study_on_a_full_disk_records_no_result(run_cli, run_cli_expecting_error):
    Path("spec.yaml").write_text("base: quickstart\nset: {trainer.max_steps: 2, trainer.accelerator: cpu}")
    run_cli("prepare", *QUICKSTART_ARGS)
    with limit_file_size(CHECKPOINT_SIZE_LIMIT):
        assert DISK_FULL_MESSAGE in run_cli_expecting_error("study", "run", "spec.yaml", "-o", "out")
    assert "not run" in run_cli("study", "report", "out")[1]


def test_study_consolidation_on_a_full_disk_keeps_every_result(v1_study, run_cli_expecting_error):
    cell_files = read_directory_files(v1_study / "cells")
    with limit_file_size(RESULTS_FILE_SIZE_LIMIT):
        message = run_cli_expecting_error("study", "run", V1_DIRECTORY / "spec.yaml", "-o", v1_study)
    assert "cannot write out/results-" in message
    assert read_directory_files(v1_study / "cells") == cell_files


def test_study_killed_during_consolidation_keeps_every_result(v1_study, run_cli):
    args = ["study", "run", V1_DIRECTORY / "spec.yaml", "-o", v1_study]
    run_until_file_size_limit(RESULTS_FILE_SIZE_LIMIT, args)
    assert "4 cells, 0 to run" in run_cli(*args)[1]
    assert len(list(v1_study.glob("results-*.json"))) == 1


@pytest.mark.parametrize(
    ("args", "ready_file_pattern"),
    [
        (["fit", *QUICKSTART_ARGS, "--trainer.max_epochs", "999"], "runs/*/*/checkpoints/last.ckpt"),
        (["study", "run", "spec.yaml", "-o", "out"], "out/unfinished/*/checkpoints/last.ckpt"),
        (["predict", "photos", "-o", "out.csv"], "out.csv"),
    ],
    ids=["fit", "study", "predict"],
)
def test_sigint_exits_without_a_traceback(args, ready_file_pattern, recognizer):
    Path("spec.yaml").write_text("base: quickstart\nset: {trainer.max_epochs: 999, trainer.accelerator: cpu}")
    if args[0] == "predict":
        Path("photos").mkdir()
        for index in range(LONG_PREDICTION_PHOTO_COUNT):
            Path(f"photos/{index}.jpg").symlink_to(PHOTO_PATH)
    with (
        Path("log").open("w") as log,
        subprocess.Popen(
            [*CLI, *args], stdout=log, stderr=log, start_new_session=True, preexec_fn=restore_sigint
        ) as process,
    ):
        while not list(Path().glob(ready_file_pattern)):
            assert process.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == EXIT_INTERRUPTED
    assert "Traceback" not in Path("log").read_text()


@pytest.mark.parametrize(
    "args",
    [
        ["--help"],
        ["study", "run", "perez", "-o", "out", "--dry-run"],
        ["fit", *QUICKSTART_ARGS, "--print_config"],
        FIT_ARGS,
    ],
    ids=["help", "study", "print config", "fit"],
)
def test_closed_pipe_exits_without_a_traceback(args):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = subprocess.run([*CLI, *args], stdout=write_fd, stderr=subprocess.PIPE, text=True)
    os.close(write_fd)
    assert process.returncode in (0, EXIT_BROKEN_PIPE)
    assert "Traceback" not in process.stderr
    assert "BrokenPipe" not in process.stderr


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(
    "args",
    [
        ["predict", "--sample", "--model", "corrupt.onnx"],
        ["export", "corrupt.ckpt", "-o", "out.onnx"],
        [*FIT_ARGS, "--model.init_from", "corrupt.ckpt"],
    ],
    ids=["predict", "export", "fit"],
)
def test_damaged_model_file_prints_single_line_error(args, corruption, run_cli_expecting_error):
    for path in (V1_MODEL, V1_CHECKPOINT):
        Path(f"corrupt{path.suffix}").write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert "damaged" in run_cli_expecting_error(*args)


@pytest.mark.parametrize(
    "args",
    [
        ["predict", "--sample", "--model", "edited.onnx"],
        ["export", "edited.ckpt", "-o", "out.onnx"],
        [*FIT_ARGS, "--ckpt_path", "edited.ckpt"],
    ],
    ids=["predict", "export", "fit"],
)
def test_newer_model_format_asks_for_an_upgrade(args, run_cli_expecting_error):
    write_files_with_metadata(format_version=2, unknown_field=1)
    assert "upgrade" in run_cli_expecting_error(*args)


@pytest.mark.parametrize("name", ["study.json", "results-0123456789ab.json"])
def test_newer_study_format_asks_for_an_upgrade(name, v1_study, run_cli_expecting_error):
    (v1_study / name).write_text(json.dumps({"format_version": STUDY_FORMAT_VERSION + 1}))
    assert "upgrade" in run_cli_expecting_error("study", "report", v1_study)


def test_model_metadata_may_rename_classes():
    write_files_with_metadata(classes=list("abcdefghij"))
    assert Recognizer("edited.onnx").classes == list("abcdefghij")


def test_model_metadata_with_wrong_class_count_is_rejected(run_cli_expecting_error):
    write_files_with_metadata(classes=list("abc"))
    assert "damaged" in run_cli_expecting_error("predict", "--sample", "--model", "edited.onnx")


@pytest.mark.parametrize("name", ["study.json", "cells/4457fe9181eced15.json", "results-0123456789ab.json"])
@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"format_version": 1}',
        '{"format_version": 1, "collapsed": false}',
        '{"format_version": 1, "collapsed": false, "curve": []}',
    ],
)
def test_damaged_study_file_prints_single_line_error(name, content, v1_study, run_cli_expecting_error):
    (v1_study / name).write_text(content)
    assert f"{v1_study / name} is damaged" in run_cli_expecting_error("study", "report", v1_study)


class MaliciousPickle:
    """Creates the directory `executed` when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    "args",
    [["export", "malicious.ckpt", "-o", "out.onnx"], [*FIT_ARGS, "--ckpt_path", "malicious.ckpt"]],
    ids=["export", "fit"],
)
def test_checkpoint_cannot_execute_code(args, run_cli_expecting_error):
    torch.save({**torch.load(V1_CHECKPOINT), "callbacks": MaliciousPickle()}, "malicious.ckpt")
    assert "not a checkpoint" in run_cli_expecting_error(*args)
    assert not Path("executed").exists()
    torch.load("malicious.ckpt", weights_only=False)  # confirms that unrestricted loading does execute it
    assert Path("executed").exists()


def test_checkpoint_without_weights_prints_single_line_error(run_cli_expecting_error):
    metadata = LoadedCheckpoint.open("ferplus").info.to_json()
    torch.save({"fer_kernels": metadata, "state_dict": [1]}, "invalid.ckpt")
    assert "no weights" in run_cli_expecting_error("export", "invalid.ckpt", "-o", "out.onnx")
