"""`fer-kernels predict` neither loses nor overwrites results: resuming, locking, annotated files and failures."""

import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image
from synthetic_images import HEADS, write_video

from fer_kernels.cli.progress import ProgressLog
from fer_kernels.inference import batch, fingerprint
from fer_kernels.inference.annotation_manifest import MANIFEST_FILENAME
from fer_kernels.inference.model import OnnxClassifier
from fer_kernels.inference.writer import ResumableWriter
from fer_kernels.media.image import DecodeError

CLI_COMMAND = [sys.executable, "-m", "fer_kernels"]
PREDICT_ARGS = ["predict", "in", "--cropped", "-o", "out.csv"]
ANNOTATE_ARGS = [*PREDICT_ARGS, "--annotate", "album"]
POLL_INTERVAL_SECONDS = 0.01
LONG_VIDEO_FRAME_COUNT = 1500


def read_rows(path="out.csv"):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_statuses(path="out.csv"):
    return [(row["path"], row["status"]) for row in read_rows(path)]


def read_visible_files():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


def write_image(path, size=40):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    HEADS[0].resize((size, size)).save(path)


@pytest.fixture(autouse=True)
def _write_inputs(_change_to_tmp_path):
    write_image("in/a.png")
    write_image("in/b.png", size=50)


@pytest.fixture
def video_process():
    """A process that has written the first rows of a long video, and is annotating it."""
    write_video("in/video.mp4", [HEADS[0].resize((32, 32))] * LONG_VIDEO_FRAME_COUNT)
    with subprocess.Popen([*CLI_COMMAND, *ANNOTATE_ARGS], stderr=subprocess.PIPE, text=True) as process:
        while not (Path("out.csv").exists() and "video.mp4" in Path("out.csv").read_text()):
            assert process.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        yield process
        process.kill()


def test_resume_keeps_rows_of_named_file_that_has_moved(run_cli):
    args = ["predict", "in/a.png", "--cropped", "-o", "out.csv"]
    run_cli(*args)
    expected = Path("out.csv").read_bytes()
    Path("in/a.png").rename("moved.png")
    exit_status, _, summary = run_cli(*args, "--resume")
    assert (exit_status, Path("out.csv").read_bytes()) == (0, expected)
    assert "missing files whose rows were kept: 1" in summary


@pytest.mark.parametrize("max_hashed_size", [0, fingerprint.MAX_HASHED_INPUT_SIZE], ids=["not-hashed", "hashed"])
def test_fingerprint_detects_replacement_with_equal_size_and_mtime(monkeypatch, max_hashed_size):
    monkeypatch.setattr(fingerprint, "MAX_HASHED_INPUT_SIZE", max_hashed_size)
    path = Path("in/a.png")
    original = fingerprint.Fingerprint.from_file(path)
    assert original.matches_file(str(path))
    while path.stat().st_ctime_ns == original.ctime_ns:  # the filesystem's clock can be coarse
        path.write_bytes(bytes(original.size))
        os.utime(path, ns=(original.mtime_ns, original.mtime_ns))
    assert not original.matches_file(str(path))


def test_resume_removes_error_row_of_directory_that_has_returned(run_cli):
    run_cli(*PREDICT_ARGS)
    expected = Path("out.csv").read_bytes()
    Path("in").rename("unmounted")
    assert run_cli(*PREDICT_ARGS, "--resume")[0] == 1
    Path("unmounted").rename("in")
    assert run_cli(*PREDICT_ARGS, "--resume")[0] == 0
    assert Path("out.csv").read_bytes() == expected


def test_resume_distinguishes_paths_with_equal_csv_cells(run_cli):
    for name in ("=a.png", "'=a.png"):
        write_image(name)
    args = ["predict", "=a.png", "'=a.png", "--cropped", "-o", "out.csv", "--resume"]
    run_cli(*args)
    expected = Path("out.csv").read_bytes()
    Path("out.csv").write_bytes(expected[:-1])
    run_cli(*args)
    assert Path("out.csv").read_bytes() == expected


def test_resume_preserves_symlink_and_permissions_of_output(run_cli):
    run_cli(*PREDICT_ARGS)
    Path("out.csv").chmod(0o600)
    Path("link.csv").symlink_to("out.csv")
    write_image("in/a.png", size=60)
    assert run_cli("predict", "in", "--cropped", "-o", "link.csv", "--resume")[0] == 0
    assert [row["x2"] for row in read_rows()] == ["60", "50"]
    assert Path("link.csv").is_symlink()
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("state", "expected_message"),
    [
        (json.dumps({"model": "0" * 64, "paths": [["in", "/in"]], "--cropped": True}), "fer-kernels 0.1.0 wrote it"),
        (json.dumps({"format_version": 3}), "upgrade"),
        ("[1]", "corrupt"),
        ("", "corrupt"),
    ],
    ids=["0.1.0", "newer", "list", "empty"],
)
def test_resume_rejects_other_state_format_without_writing(run_cli_expecting_error, state, expected_message):
    Path("out.csv").write_text("path,status\nin/a.png,o")
    Path(".out.csv.resume").write_text(state)
    original_files = read_visible_files()
    message = run_cli_expecting_error(*ANNOTATE_ARGS, "--resume")
    assert "cannot resume out.csv" in message
    assert expected_message in message
    assert (read_visible_files(), Path(".out.csv.resume").read_text()) == (original_files, state)


@pytest.mark.parametrize("mode_args", [[], ["--resume"], ["--overwrite"]])
@pytest.mark.parametrize("output_path", ["out.csv", "in/../out.csv", "link.csv", "directory_link/out.csv"])
def test_predict_rejects_locked_output(run_cli, run_cli_expecting_error, output_path, mode_args):
    run_cli(*PREDICT_ARGS)
    expected = Path("out.csv").read_bytes()
    Path("link.csv").symlink_to("out.csv")
    Path("directory_link").symlink_to(".")
    with ResumableWriter(Path("out.csv"), [], {}):
        assert "another run is writing" in run_cli_expecting_error("predict", "in", "-o", output_path, *mode_args)
    assert Path("out.csv").read_bytes() == expected


def test_predict_holds_lock_until_killed(video_process, run_cli, run_cli_expecting_error):
    assert "another run is writing" in run_cli_expecting_error(*ANNOTATE_ARGS, "--resume")
    video_process.kill()
    video_process.wait()
    write_video("in/video.mp4", [HEADS[0]] * 2)
    assert run_cli(*ANNOTATE_ARGS, "--resume")[0] == 0
    assert [row["frame"] for row in read_rows()] == ["", "", "0", "1"]


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_signal_deletes_temporary_video(video_process, signal_number):
    if signal.getsignal(signal_number) == signal.SIG_IGN:
        pytest.skip("the process inherits an ignored signal")
    video_process.send_signal(signal_number)
    assert video_process.wait() == 128 + signal_number
    assert "Traceback" not in video_process.stderr.read()
    assert {path.name for path in Path("album").iterdir()} == {MANIFEST_FILENAME, "a.png", "b.png"}


def test_resume_without_earlier_run_preserves_unrelated_photo(run_cli_expecting_error):
    write_image("album/b.png", size=99)
    original_files = read_visible_files()
    assert "album/b.png already exists" in run_cli_expecting_error(*ANNOTATE_ARGS, "--resume")
    assert read_visible_files() == original_files


def test_resume_preserves_annotated_file_of_other_output(run_cli, run_cli_expecting_error):
    run_cli(*ANNOTATE_ARGS)
    Path("out.csv").rename("first.csv")
    assert "album/a.png already exists" in run_cli_expecting_error(*ANNOTATE_ARGS, "--resume")


def test_resume_replaces_own_annotated_file(run_cli):
    run_cli(*ANNOTATE_ARGS)
    write_image("in/a.png", size=60)
    assert run_cli(*ANNOTATE_ARGS, "--resume")[0] == 0
    assert Image.open("album/a.png").size == (60, 60)


def test_resume_preserves_annotated_file_that_user_edited(run_cli, run_cli_expecting_error):
    run_cli(*ANNOTATE_ARGS)
    path = Path("album/a.png")
    stat = path.stat()
    edited_content = path.read_bytes()[::-1]
    path.write_bytes(edited_content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert run_cli(*ANNOTATE_ARGS, "--resume")[0] == 0
    write_image("in/a.png", size=60)
    assert "album/a.png already exists" in run_cli_expecting_error(*ANNOTATE_ARGS, "--resume")
    assert path.read_bytes() == edited_content


def test_resume_tolerates_truncated_manifest_record(run_cli):
    run_cli(*ANNOTATE_ARGS)
    with Path("album", MANIFEST_FILENAME).open("a") as file:
        file.write('\n["a.png", 12')
    for size in (60, 70):
        write_image("in/a.png", size)
        assert run_cli(*ANNOTATE_ARGS, "--resume")[0] == 0


def test_annotate_preserves_file_created_during_run(run_cli, monkeypatch):
    draw_faces = batch.draw_faces

    def create_file_and_draw(*args):
        Path("album/b.png").write_text("user's file")
        return draw_faces(*args)

    monkeypatch.setattr(batch, "draw_faces", create_file_and_draw)
    assert run_cli(*ANNOTATE_ARGS)[0] == 1
    assert Path("album/b.png").read_text() == "user's file"


def test_annotate_never_replaces_input_through_symlink(run_cli_expecting_error):
    write_image("in/sub/c.png")
    Path("album").mkdir()
    Path("album/sub").symlink_to("../in/sub")
    assert "contains the input" in run_cli_expecting_error(*ANNOTATE_ARGS, "--overwrite")


@pytest.mark.parametrize("directory", ["library", "library/album", "library/album/sub", "copy"])
def test_scan_skips_only_annotated_copies(run_cli, directory):
    for name in ("replaced.png", "c.png"):
        write_image(f"in/sub/{name}")
    write_video("in/sub/video.mp4", [HEADS[0]] * 2)
    write_image("library/album/sub/own.png")
    assert run_cli("predict", "in", "--cropped", "--annotate", "library/album")[0] == 0
    write_image("library/album/sub/replaced.png", size=99)
    shutil.copytree("library", "copy", copy_function=shutil.copyfile)  # changes the modification times
    _, _, summary = run_cli("predict", directory, "--cropped", "-o", "out.csv")
    assert [Path(row["path"]).name for row in read_rows()] == ["own.png", "replaced.png"]
    assert "skipped, annotated copies" in summary


def test_scan_of_only_annotated_copies_reports_them(run_cli, run_cli_expecting_error):
    run_cli(*ANNOTATE_ARGS)
    assert "annotated copies: 2" in run_cli_expecting_error("predict", "album")


@pytest.mark.parametrize(
    ("function_name", "failing_path"),
    [
        ("is_video", "in/b.png"),
        ("ImagePyramid", "in/b.png"),
        ("VideoReader", "in/b.mp4"),
        ("write_annotated_video", "in/b.mp4"),
    ],
)
def test_unexpected_exception_fails_only_its_input(run_cli, monkeypatch, function_name, failing_path):
    write_video("in/b.mp4", [HEADS[0]] * 2)
    write_image("in/c.png")
    function = getattr(batch, function_name)

    def fail_for_one_input(argument, *args):
        if function_name == "write_annotated_video" or str(argument) == failing_path:
            raise ZeroDivisionError("injected")
        return function(argument, *args)

    monkeypatch.setattr(batch, function_name, fail_for_one_input)
    assert run_cli(*ANNOTATE_ARGS)[0] == 1
    (error_row,) = [row for row in read_rows() if row["status"] == "error"]
    assert error_row["path"] == failing_path
    assert "injected" in error_row["error"]
    assert read_statuses()[-1] == ("in/c.png", "ok")


def test_classification_exception_fails_only_its_input_in_batch(run_cli, monkeypatch):
    Image.new("RGB", (40, 40)).save("in/a.png")
    predict_probabilities = OnnxClassifier.predict_probabilities

    def fail_for_black_crop(self, crops):
        if not all(crop.any() for crop in crops):
            raise MemoryError
        return predict_probabilities(self, crops)

    monkeypatch.setattr(OnnxClassifier, "predict_probabilities", fail_for_black_crop)
    monkeypatch.setattr(batch, "MIN_BATCHES_PER_CPU", 0)
    run_cli(*PREDICT_ARGS)
    assert read_statuses() == [("in/a.png", "error"), ("in/b.png", "ok")]


def test_annotate_fails_only_input_with_unwritable_copy(run_cli):
    write_image(f"in/{'a' * 251}.bmp")  # appending .jpg exceeds the filename limit
    Image.new("RGB", (70_000, 2)).save("in/aa.bmp")  # exceeds the JPEG size limit
    assert run_cli(*ANNOTATE_ARGS)[0] == 1
    assert [status for _, status in read_statuses()] == ["ok", "error", "error", "ok"]


def test_annotate_stops_when_disk_is_full_during_video(run_cli_expecting_error, monkeypatch):
    def raise_disk_full_error(*_args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_video("in/a.mp4", [HEADS[0]] * 2)
    monkeypatch.setattr(batch, "write_annotated_video", raise_disk_full_error)
    assert "cannot write album/a.mp4" in run_cli_expecting_error(*ANNOTATE_ARGS)
    assert read_rows() == []


def test_damaged_video_keeps_frames_and_reports_time(run_cli, monkeypatch):
    class DamagedVideoReader(batch.VideoReader):
        def __iter__(self):
            yield from super().__iter__()
            raise DecodeError("damaged", time_s=0.12345)

    write_video("video.mp4", [HEADS[0]] * 2)
    monkeypatch.setattr(batch, "VideoReader", DamagedVideoReader)
    assert run_cli("predict", "video.mp4", "--cropped", "-o", "out.csv", "--annotate", "album")[0] == 1
    assert [(row["status"], row["time_s"]) for row in read_rows()] == [("ok", "0.0"), ("ok", "0.1"), ("error", "0.123")]
    assert Path("album/video.mp4").exists()


@pytest.mark.parametrize(("path", "stream_name"), [("in/写真.png", "stdout"), ("missing/写真.png", "stderr")])
def test_redirected_output_is_utf8_in_any_locale(path, stream_name):
    write_image("in/写真.png")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = subprocess.run([*CLI_COMMAND, "predict", path, "--cropped"], env=environment, capture_output=True)
    assert path.encode() in getattr(process, stream_name)


@pytest.mark.parametrize(("duration_s", "expected_line_counts"), [(9, [0]), (60, range(2, 7)), (36_000, range(10, 40))])
def test_progress_log_prints_few_lines(capsys, duration_s, expected_line_counts):
    progress = ProgressLog(duration_s, clock=iter(range(duration_s + 1)).__next__)
    for finished_count in range(duration_s):
        progress.update_progress(finished_count, None)
    assert len(capsys.readouterr().err.splitlines()) in expected_line_counts
