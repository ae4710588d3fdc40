"""The `fer-kernels predict` command."""

import csv
import json
import os
import random
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic_images import HEADS, compose_scene, make_png_header, make_two_face_frames, write_video

from fer_kernels.media.video import VideoReader

CLI_COMMAND = [sys.executable, "-m", "fer_kernels"]
HEADER = (
    "path,status,frame,time_s,face,x1,y1,x2,y2,face_score,expression,confidence,uncertain,"
    "p_angry,p_disgust,p_fear,p_happy,p_sad,p_surprise,p_neutral,error"
)
TWO_FACES_PATH = "in/a two.JPG"
SPECIAL_FILENAMES = ["=1+1.png", "@a.png", os.fsdecode(b"latin\xe9.png"), "\x1b[2J%d.png"]


def read_csv_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_jsonl_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def read_directory_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def input_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    (directory / "sub").mkdir()
    make_two_face_frames(1)[0].save(directory / "a two.JPG")
    Image.new("RGB", (90, 90)).save(directory / "blank.png")
    (directory / "corrupt.jpg").write_bytes((directory / "a two.JPG").read_bytes()[:3000])
    (directory / "empty.jpg").touch()
    HEADS[0].save(directory / 'sub/new\nline, "é".webp')
    write_video(directory / "sub/video.mp4", [*make_two_face_frames(2), compose_scene((480, 240), [])])
    (directory / "notes.txt").touch()
    HEADS[0].save(directory / ".hidden.jpg")
    (directory / "sub/loop").symlink_to("..")
    return directory


@pytest.fixture
def input_directory(input_template):
    """Create `in/` with valid, corrupt and skipped files."""
    shutil.copytree(input_template, "in", symlinks=True)


@pytest.fixture
def existing_output(input_directory, run_cli):
    """Create `out.csv` from the images at the top level of `in/`."""
    shutil.rmtree("in/sub")
    run_cli("predict", "in", "-o", "out.csv")


@pytest.fixture
def annotated_directory(input_directory, run_cli):
    """Create `out.csv`, and the annotation directory `in/annotated` inside the input directory."""
    run_cli("predict", "in", "--annotate", "in/annotated", "-o", "out.csv")


@pytest.fixture
def special_files():
    for filename in SPECIAL_FILENAMES:
        HEADS[0].save(filename)


def test_predict_writes_rows_for_every_input(input_directory, run_cli):
    run_cli("predict", "./in/", "missing.jpg", "-o", "out.csv")
    assert [(row["path"], row["status"], row["frame"], row["face"]) for row in read_csv_rows("out.csv")] == [
        ("./in/a two.JPG", "ok", "", "0"),
        ("./in/a two.JPG", "ok", "", "1"),
        ("./in/blank.png", "no_face", "", ""),
        ("./in/corrupt.jpg", "error", "", ""),
        ("./in/empty.jpg", "error", "", ""),
        ('./in/sub/new\nline, "é".webp', "ok", "", "0"),
        ("./in/sub/video.mp4", "ok", "0", "0"),
        ("./in/sub/video.mp4", "ok", "0", "1"),
        ("./in/sub/video.mp4", "ok", "1", "0"),
        ("./in/sub/video.mp4", "ok", "1", "1"),
        ("./in/sub/video.mp4", "no_face", "2", ""),
        ("missing.jpg", "error", "", ""),
    ]


def test_predict_summary_counts_errors_and_skipped_entries(input_directory, run_cli):
    _, _, summary = run_cli("predict", "in", "missing.jpg", "-o", "out.csv")
    for expected in ("errors: 3", "hidden: 1", ".txt: 1", "already visited: 1"):
        assert expected in summary


@pytest.mark.parametrize(
    ("paths", "expected_status"),
    [([TWO_FACES_PATH], 0), ([TWO_FACES_PATH, "missing.jpg"], 1), (["in/empty.jpg"], 2)],
    ids=["no-errors", "some-errors", "only-errors"],
)
def test_predict_exit_status_reflects_errors(input_directory, run_cli, paths, expected_status):
    assert run_cli("predict", *paths, "-o", "out.csv")[0] == expected_status


@pytest.mark.parametrize(("filename", "read_rows"), [("out.csv", read_csv_rows), ("out.jsonl", read_jsonl_rows)])
def test_predict_output_has_documented_columns(run_cli, filename, read_rows):
    run_cli("predict", "--sample", "-o", filename)
    assert ",".join(read_rows(filename)[0]) == HEADER


@pytest.mark.parametrize(("filename", "read_rows"), [("out.csv", read_csv_rows), ("out.jsonl", read_jsonl_rows)])
def test_predict_output_matches_recognizer(input_directory, run_cli, recognizer, filename, read_rows):
    face = recognizer.predict(TWO_FACES_PATH)[0]
    assert run_cli("predict", TWO_FACES_PATH, "-o", filename)[0] == 0
    row = read_rows(filename)[0]
    assert tuple(int(row[column]) for column in ("x1", "y1", "x2", "y2")) == face.box
    assert float(row["p_happy"]) == pytest.approx(face.probabilities["happy"], abs=1e-5)


def test_predict_table_matches_recognizer(input_directory, run_cli, recognizer):
    _, table, _ = run_cli("predict", TWO_FACES_PATH)
    assert recognizer.predict(TWO_FACES_PATH)[0].expression in table.splitlines()[1]


def test_predict_csv_escapes_special_filenames(special_files, run_cli):
    assert run_cli("predict", *SPECIAL_FILENAMES, "-o", "out.csv", "--annotate", "annotated")[0] == 0
    paths = [row["path"] for row in read_csv_rows("out.csv")]
    assert paths == ["'=1+1.png", "'@a.png", "latin\\udce9.png", "\x1b[2J%d.png"]


def test_predict_table_escapes_control_characters(special_files, run_cli):
    _, table, _ = run_cli("predict", *SPECIAL_FILENAMES)
    assert "\x1b" not in table
    assert "\\x1b[2J%d.png" in table


def test_predict_cropped_classifies_entire_image(run_cli, recognizer):
    HEADS[0].resize((20, 20)).save("tiny.png")
    assert run_cli("predict", "tiny.png", "--cropped", "-o", "out.csv")[0] == 0
    (row,) = read_csv_rows("out.csv")
    expected = recognizer.classify(["tiny.png"])[0, recognizer.classes.index("happy")]
    assert float(row["p_happy"]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("side_length", "args", "expected_limit"),
    [(16_000, [], 250), (60_000, [], 250), (2_000, ["--max-megapixels", 3], 3)],
)
def test_predict_size_error_names_limit_and_option(run_cli, side_length, args, expected_limit):
    Path("large.png").write_bytes(make_png_header(side_length))
    run_cli("predict", "large.png", "-o", "out.csv", *args)
    (row,) = read_csv_rows("out.csv")
    assert row["error"].endswith(f"exceeds max_megapixels={expected_limit} (option --max-megapixels)")


@pytest.mark.parametrize("filename", ["out.csv", "out.jsonl"])
def test_resume_completes_output_truncated_at_any_offset(input_directory, run_cli, filename):
    run_cli("predict", "in", "-o", filename)
    expected = Path(filename).read_bytes()
    multiline_path_offset = expected.index(b"line")
    boundary_sizes = [0, 5, multiline_path_offset, multiline_path_offset + 1, len(expected)]
    random_sizes = random.Random(0).sample(range(len(expected)), 10)
    for size in boundary_sizes + random_sizes:
        Path(filename).write_bytes(expected[:size])
        assert run_cli("predict", "in", "-o", filename, "--resume")[0] == 1
        assert Path(filename).read_bytes() == expected


def test_resume_updates_replaced_and_repaired_inputs(existing_output, run_cli):
    HEADS[1].save(TWO_FACES_PATH)
    for filename in ("in/corrupt.jpg", "in/empty.jpg"):
        HEADS[0].save(filename)
    assert run_cli("predict", "in", "-o", "out.csv", "--resume")[0] == 0
    run_cli("predict", "in", "-o", "expected.csv")
    assert read_csv_rows("out.csv") == read_csv_rows("expected.csv")


def test_resume_completes_output_after_disk_full_error(input_directory, run_cli):
    run_cli("predict", "in", "-o", "expected.csv")
    process = subprocess.run(
        [*CLI_COMMAND, "predict", "in", "-o", "out.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2
    (error_line,) = process.stderr.splitlines()
    assert "--resume" in error_line
    run_cli("predict", "in", "-o", "out.csv", "--resume")
    assert read_csv_rows("out.csv") == read_csv_rows("expected.csv")


def test_resume_settings_file_has_stable_keys(existing_output):
    expected_keys = ["model", "paths", "--annotate", "--cropped", "--min-face", "--max-megapixels", "--no-smooth"]
    assert list(read_jsonl_rows(".out.csv.resume")[0]["settings"]) == expected_keys


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["in", "-o", "out.csv"], "--resume to continue it, or --overwrite"),
        (["in", "-o", "out.csv", "--resume", "--min-face", 50], "(--min-face)"),
        (["in", "-o", "out.csv", "--resume", "--model", "fer2013"], "(model)"),
        (["in/blank.png", "-o", "out.csv", "--resume"], "(paths)"),
        (["out.csv", "-o", "out.csv", "--overwrite"], "also an input"),
    ],
)
def test_predict_rejects_conflicting_output_without_writing(
    existing_output, run_cli_expecting_error, args, expected_message
):
    original_files = read_directory_files(".")
    assert expected_message in run_cli_expecting_error("predict", *args)
    assert read_directory_files(".") == original_files


def test_overwrite_replaces_existing_output(existing_output, run_cli):
    assert run_cli("predict", "in/blank.png", "-o", "out.csv", "--overwrite")[0] == 0
    assert len(read_csv_rows("out.csv")) == 1


@pytest.mark.parametrize("directory", ["in", ".", "in/sub"])
def test_annotate_rejects_directory_containing_inputs(input_directory, run_cli_expecting_error, directory):
    original_files = read_directory_files(".")
    assert "contains the input" in run_cli_expecting_error("predict", "in", "--annotate", directory, "--overwrite")
    assert read_directory_files(".") == original_files


def test_annotate_writes_one_file_per_decodable_input(annotated_directory):
    paths = [path for path in read_directory_files("in/annotated") if not path.name.startswith(".")]
    relative_paths = {path.relative_to("in/annotated").as_posix() for path in paths}
    assert relative_paths == {"a two.JPG", "blank.png", 'sub/new\nline, "é".webp.jpg', "sub/video.mp4"}


def test_annotate_draws_box_at_reported_coordinates(annotated_directory):
    row = read_csv_rows("out.csv")[0]
    annotated = np.asarray(Image.open("in/annotated/a two.JPG"), int)
    difference = np.abs(annotated - np.asarray(make_two_face_frames(1)[0]))
    left_edge = difference[int(row["y1"]) : int(row["y2"]), int(row["x1"])]
    assert left_edge.mean() > 30


def test_annotate_writes_all_video_frames(annotated_directory):
    assert len(list(VideoReader(Path("in/annotated/sub/video.mp4")))) == 3


def test_annotate_requires_overwrite_for_existing_files(annotated_directory, run_cli_expecting_error):
    assert "--overwrite" in run_cli_expecting_error("predict", "in", "--annotate", "in/annotated")


def test_annotate_excludes_own_directory_from_inputs(annotated_directory, run_cli):
    run_cli("predict", "in", "--annotate", "in/annotated", "-o", "second.csv", "--overwrite")
    assert read_csv_rows("second.csv") == read_csv_rows("out.csv")


def test_annotate_avoids_filename_collisions(run_cli):
    paths = [Path(name) for name in ("a/x.png", "b/x.png", "a/y.bmp", "a/y.bmp.jpg")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        HEADS[0].save(path)
    assert run_cli("predict", *paths, "--annotate", "annotated")[0] == 0
    assert len(list(Path("annotated").glob("[!.]*"))) == len(paths)


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ([], "--sample"),
        (["missing"], "no such file"),
        (["."], "no images"),
        (["--sample", "--model", "fer"], "fer2013, ferplus"),
        (["--sample", "--model", __file__], "not a model"),
        (["--sample", "-o", "out.xlsx"], ".csv or .jsonl"),
        (["--sample", "--resume"], "-o"),
        (["--sample", "--annotate", __file__], "not a directory"),
        (["--sample", "--min-face", "0"], "at least 12"),
        (["--sample", "--max-megapixels", "inf"], "--max-megapixels"),
        (["--sample", "--max-megapixels", "nan"], "--max-megapixels"),
        (["--sample", "--fast"], "--fast"),
    ],
)
def test_predict_prints_single_line_for_invalid_argument(run_cli_expecting_error, args, expected_message):
    assert expected_message in run_cli_expecting_error("predict", *args)


def test_predict_prints_no_error_when_stdout_is_closed(recognizer):
    recognizer.predict(HEADS[0])  # fills the detector cache, so the subprocess logs no first-run message
    command = [*CLI_COMMAND, "predict", "--sample"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_predict_writes_row_for_every_real_photo(get_real_data_path, run_cli):
    directory = get_real_data_path("photos")
    assert run_cli("predict", directory, "-o", "out.csv")[0] == 0
    assert {row["path"] for row in read_csv_rows("out.csv")} == {str(path) for path in directory.glob("*.*g")}
