"""Random sequences of kills, input changes and resumed runs, compared with a model of the resume rules."""

import csv
import io
import json
import os
import random
import re
import sys
from contextlib import chdir
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

import pytest
from synthetic_images import HEADS

from fer_kernels.cli.main import main
from fer_kernels.inference import batch

SEED_COUNT = 5
STEP_COUNT = 40
FILENAMES = ["a.png", "b.png", 'c\n"1",.png', "d.png", "é.png", "f.png"]  # the content determines the format
OPERATION_WEIGHTS = {"kill": 5, "add": 3, "change": 3, "delete": 2, "rename": 1, "touch": 1, "resume": 2}
MODIFYING_CALLS = {"write", "replace", "truncate", "unlink"}
INCOMPLETE_ROW = {"status": "error", "error": "the rows of this file are incomplete, and it no longer exists"}


def encode_image(frames, image_format):
    buffer = io.BytesIO()
    options = {"save_all": True, "append_images": frames[1:]} if len(frames) > 1 else {}
    frames[0].save(buffer, image_format, **options)
    return buffer.getvalue()


def read_rows_by_name(output_path):
    """Return the nonempty cells of each input's complete rows, and assert that those rows are contiguous."""
    data = output_path.read_bytes() if output_path.exists() else b""
    if output_path.suffix == ".csv":
        text = data.rpartition(b"\r\n")[0].decode()
        rows = list(csv.DictReader(io.StringIO(text, newline="")))
    else:
        rows = [json.loads(line) for line in data.split(b"\n")[:-1]]
    rows_by_name = {}
    for path, group in groupby(rows, itemgetter("path")):
        name = path.removeprefix("in/")
        assert name not in rows_by_name
        rows_by_name[name] = [
            {column: value for column, value in row.items() if value not in ("", None) and column != "path"}
            for row in group
        ]
    return rows_by_name


def has_error_row(rows):
    return any(row["status"] == "error" for row in rows)


@pytest.fixture(scope="module", params=["out.csv", "out.jsonl"])
def reference(request, tmp_path_factory, cache_directory):
    """Return the output path, and the rows of each file content in an uninterrupted run."""
    heads = [head.resize((32, 32)) for head in HEADS]
    frames = [heads[index % 2].rotate(10 * index) for index in range(4)]
    contents = [
        *(encode_image([frame], "BMP") for frame in frames[:3]),  # equal sizes
        encode_image(frames[1:], "GIF"),
        encode_image([frame.resize((40, 40)) for frame in frames], "GIF"),
        encode_image([frame.resize((48, 48)) for frame in frames], "GIF")[:-400],
        b"not an image",
    ]
    output_path = Path(request.param)
    with chdir(tmp_path_factory.mktemp("reference")):
        Path("in").mkdir()
        for index, content in enumerate(contents):
            Path(f"in/{index}.png").write_bytes(content)
        main(["predict", "in", "--cropped", "-o", str(output_path)])
        return output_path, dict(zip(contents, read_rows_by_name(output_path).values(), strict=True))


def trace_file_states(paths, function):
    """Call `function`, and return each distinct content of `paths` after a system call that modifies a file."""

    def read_state():
        return tuple(path.read_bytes() if path.exists() else None for path in paths)

    def record_state(_frame, event, c_function):
        if event == "c_return" and c_function.__name__ in MODIFYING_CALLS and (state := read_state()) != states[-1]:
            states.append(state)

    states = [read_state()]
    sys.setprofile(record_state)
    try:
        function()
    finally:
        sys.setprofile(None)
    assert states[-1] == read_state()
    return states


def choose_killed_state(states, rng):
    """Return the files as a kill leaves them: after a random system call, or at a random byte of an append."""
    before, after = rng.choice([*pairwise(states), (states[-1], states[-1])])
    if rng.random() < 0.5:
        return after
    return [
        new[: rng.randint(len(old), len(new))] if old is not None and new and new.startswith(old) else new
        for old, new in zip(before, after, strict=True)
    ]


class ResumeModel:
    """The resume rules, in terms of the current files and of the content that each input's rows came from."""

    def __init__(self, reference_rows):
        self.reference_rows = reference_rows
        self.files = {}
        self.rows = {}
        self.source_contents = {}

    def get_retained_names(self):
        return {
            name
            for name, rows in self.rows.items()
            if name not in self.files
            or (self.source_contents[name] == self.files[name] and self.is_complete(name) and not has_error_row(rows))
        }

    def is_complete(self, name):
        return self.rows[name] == self.reference_rows[self.source_contents[name]]

    def get_expected_rows(self):
        expected = {name: self.reference_rows[content] for name, content in self.files.items()}
        for name in self.rows.keys() - self.files.keys():
            needs_error_row = not self.is_complete(name) and not has_error_row(self.rows[name])
            expected[name] = self.rows[name] + [INCOMPLETE_ROW] * needs_error_row
        return expected

    def apply_run(self, actual_rows):
        """Check the rows after a finished or killed run, and store them."""
        expected_rows = self.get_expected_rows()
        for name in self.get_retained_names():
            assert actual_rows[name] in (self.rows[name], expected_rows[name])
        for name, rows in actual_rows.items():
            if rows != self.rows.get(name):
                assert rows == expected_rows[name][: len(rows)]
                if name in self.files:
                    self.source_contents[name] = self.files[name]
        self.rows = actual_rows


def modify_input(operation, model, rng):
    unused_names = [name for name in FILENAMES if name not in model.files]
    content = rng.choice(list(model.reference_rows))
    if operation == "add" and unused_names:
        name = rng.choice(unused_names)
        model.files[name] = content
        Path("in", name).write_bytes(content)
    if not model.files:
        return
    # Half of the operations target the last input in the output, which a kill may have interrupted.
    last_name = next(reversed(model.rows), None)
    name = last_name if last_name in model.files and rng.random() < 0.5 else rng.choice(list(model.files))
    path = Path("in", name)
    if operation == "change":
        stat = path.stat()
        model.files[name] = content
        path.write_bytes(content)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    elif operation == "touch":
        os.utime(path, (rng.randrange(10**9),) * 2)
    elif operation == "delete" and len(model.files) > 1:
        del model.files[name]
        path.unlink()
    elif operation == "rename" and unused_names:
        new_name = rng.choice(unused_names)
        model.files[new_name] = model.files.pop(name)
        path.rename(Path("in", new_name))


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_resume_matches_model_after_random_operations(reference, seed, run_cli, monkeypatch):
    output_path, reference_rows = reference
    rng = random.Random(f"{output_path}{seed}")
    paths = output_path, Path(f".{output_path}.resume")
    args = "predict", "in", "--cropped", "-o", output_path, "--resume"
    decoded_names = []
    is_video = batch.is_video
    monkeypatch.setattr(batch, "is_video", lambda path, *args: decoded_names.append(path.name) or is_video(path, *args))
    Path("in").mkdir()
    model = ResumeModel(reference_rows)

    operations = rng.choices(list(OPERATION_WEIGHTS), list(OPERATION_WEIGHTS.values()), k=STEP_COUNT)
    for operation in ["add", "add", "add", *operations, "resume"]:
        decoded_names.clear()
        if operation == "kill":
            state = choose_killed_state(trace_file_states(paths, lambda: run_cli(*args)), rng)
            for path, content in zip(paths, state, strict=True):
                path.unlink(missing_ok=True)
                if content is not None:
                    path.write_bytes(content)
            model.apply_run(read_rows_by_name(output_path))
        elif operation == "resume":
            expected_rows = model.get_expected_rows()
            expected_decoded_names = sorted(model.files.keys() - model.get_retained_names())
            exit_status, _, summary = run_cli(*args)
            actual_rows = read_rows_by_name(output_path)
            assert actual_rows == expected_rows
            assert [name for name in actual_rows if name in model.files] == sorted(model.files)
            assert sorted(decoded_names) == expected_decoded_names
            assert (exit_status != 0) == any(map(has_error_row, expected_rows.values()))
            missing_counts = re.findall(r"missing files whose rows were kept: (\d+)", summary)
            assert sum(map(int, missing_counts)) == len(expected_rows) - len(model.files)
            model.apply_run(actual_rows)
        else:
            modify_input(operation, model, rng)
