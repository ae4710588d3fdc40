"""Run the examples in the documentation, and check its links and its documented signatures."""

import annotationlib
import dataclasses
import importlib
import inspect
import json
import re
import shlex
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from browser import run_demo_server
from PIL import Image, ImageOps
from synthetic_images import ASTRONAUT, HEADS, HOPPER, compose_scene, make_two_face_frames, write_video

from fer_kernels.datamodules import Augmentation
from fer_kernels.inference.stream import FaceStream

REPOSITORY_ROOT = Path(__file__).parents[1]
MARKDOWN_PATHS = sorted(
    path for pattern in ("*.md", "[cd]*/README.md", "docs/**/*.md") for path in REPOSITORY_ROOT.glob(pattern)
)
PUBLIC_PACKAGES = [
    "fer_kernels",
    "fer_kernels.inference",
    "fer_kernels.nn",
    "fer_kernels.models",
    "fer_kernels.datamodules",
    "fer_kernels.training",
]
# The decorators, base classes and default values that the `pyi` blocks of docs/python.md refer to.
STUB_GLOBALS = {
    "__name__": __name__,
    "dataclass": dataclasses.dataclass,
    "nn": torch.nn,
    # jsonargparse would find a stub that subclassed the real class, and reject the short class name as ambiguous.
    **dict.fromkeys(["Optimizer", "LRScheduler", "LightningDataModule", "LightningModule"], object),
    "Augmentation": Augmentation,
}
# Documented classes that the API returns, but does not export. Their constructors are not public.
UNEXPORTED_CLASSES = {"FaceStream": FaceStream}


@dataclasses.dataclass
class ExampleResults:
    """The output of each command on a page, and the variables that its Python blocks define."""

    command_outputs: list = dataclasses.field(default_factory=list)
    variables: dict = dataclasses.field(default_factory=dict)


def read_page(page):
    return (REPOSITORY_ROOT / page).read_text(encoding="utf-8")


def parse_code_blocks(markdown):
    """Return the (language, code) of each fenced code block."""
    return re.findall(r"```(\w+)\n(.*?)```", markdown, re.DOTALL)


def parse_anchors(markdown):
    """Return the anchor that GitHub generates for each heading."""
    headings = re.findall(r"^#+ (.*)", markdown, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def load_reference_stubs():
    """Execute the `pyi` blocks of docs/python.md. Return the stubs by (name of the section's module, stub name)."""
    stubs = {}
    sections = re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", read_page("docs/python.md"), re.DOTALL | re.MULTILINE)
    for module_name, section in sections:
        source = "\n".join(code for language, code in parse_code_blocks(section) if language == "pyi")
        namespace = dict(STUB_GLOBALS)
        exec(source, namespace)
        for name in re.findall(r"^(?:class|def) (\w+)", source, re.MULTILINE):
            stubs[module_name, name] = namespace[name]
    return stubs


def get_implementation(module_name, name):
    return UNEXPORTED_CLASSES.get(name) or getattr(importlib.import_module(module_name), name)


def describe_member(member):
    """Return the name, kind and default of each parameter of a function or property, or a class attribute's value."""
    if isinstance(member, property):
        return "property"
    if not callable(member):
        return member
    signature = inspect.signature(member, annotation_format=annotationlib.Format.STRING)
    return [(parameter.name, parameter.kind, parameter.default) for parameter in signature.parameters.values()]


def list_public_members(cls):
    """Return the public names that `cls` defines, except dataclass fields, which the constructor's signature covers."""
    field_names = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    return [name for name in vars(cls) if not name.startswith("_") and name not in field_names]


def describe_class(cls, member_names):
    return {name: describe_member(getattr(cls, name)) for name in member_names}


REFERENCE_STUBS = load_reference_stubs()


@pytest.fixture
def run_doc_examples(run_cli, tmp_path, monkeypatch):
    """Return a function that runs a page's code blocks in order, and returns its `ExampleResults`.

    A block whose first line is a comment with a file name is saved to that file. The output of a `demo` command is the
    server's response to `photo.jpg`.
    """
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run_command(command_line):
        program, subcommand, *arguments = shlex.split(command_line, comments=True)
        assert program == "fer-kernels"
        if subcommand == "demo":
            with run_demo_server(*arguments) as (url, _):
                return httpx.post(f"{url}faces", content=Path("photo.jpg").read_bytes(), trust_env=False).text
        exit_status, stdout, stderr = run_cli(subcommand, *arguments)
        assert exit_status == 0, stderr
        return stdout

    def run_page(page):
        results = ExampleResults()
        code_blocks = [block for block in parse_code_blocks(read_page(page)) if block[0] != "pyi"]
        assert code_blocks
        for language, code in code_blocks:
            if filename_match := re.match(r"# (\S+\.(py|yaml))\n", code):
                Path(filename_match[1]).write_text(code)
                importlib.invalidate_caches()
            elif language == "python":
                exec(code, results.variables)
            else:
                assert language == "sh"
                results.command_outputs += [run_command(line) for line in code.splitlines()]
        return results

    yield run_page
    sys.modules.pop("my_kernels", None)


@pytest.mark.parametrize("page", ["docs/kernels.md", "docs/python.md"])
def test_python_examples_run(page, run_doc_examples):
    run_doc_examples(page)


def test_readme_examples_produce_expected_output(run_doc_examples):
    Path("photos").mkdir()
    HOPPER.save("photo.jpg")
    HOPPER.save("photos/a.jpg")
    write_video("clip.mp4", make_two_face_frames(3))
    demo_response, _, fit_output = run_doc_examples("README.md").command_outputs
    assert len(json.loads(demo_response)["faces"]) == 1
    assert Path("out.csv").read_text().count(",ok,") == 7
    assert "model.onnx (validation accuracy 9" in fit_output


def test_new_kernel_guide_reports_difference_from_baseline(run_doc_examples):
    report = run_doc_examples("docs/guides/new-kernel.md").command_outputs[-1]
    assert re.search(r"\| tanh \| [89]\d\.\d\d ± [\d.]+ \| [+-][\d.]+ ± .* 3 of 3", report)


def test_expression_over_time_guide_plots_predictions(run_doc_examples):
    Path("footage").mkdir()
    ASTRONAUT.save("footage/a.png")
    compose_scene((200, 200), []).save("footage/empty.jpg")
    write_video("footage/clip.mp4", make_two_face_frames())
    variables = run_doc_examples("docs/guides/expression-over-time.md").variables
    assert list(variables["photos"].expression) == ["happy"]
    assert len(variables["videos"]) == 24
    mean_saturation = np.asarray(Image.open("over-time.png").convert("HSV"))[..., 1].mean()
    assert mean_saturation > 20  # an empty plot is almost entirely white


def test_own_classes_guide_trains_accurate_model(run_doc_examples):
    rng = np.random.default_rng(0)
    images_by_class = {"calm": HEADS[1], "smile": HEADS[0], "wink": HEADS[0].copy()}
    images_by_class["wink"].paste("black", (60, 80, 170, 112))
    for class_name, image in images_by_class.items():
        Path("faces", class_name).mkdir(parents=True)
        for index in range(10):
            rotated_image = image.rotate(rng.uniform(-10, 10))
            size = int(rng.integers(100, 200))
            ImageOps.expand(rotated_image.resize((size, size)), 20).save(f"faces/{class_name}/{index}.jpg")
    HOPPER.save("photo.jpg")
    *_, demo_response, evaluate_output = run_doc_examples("docs/guides/own-classes.md").command_outputs
    (face,) = json.loads(demo_response)["faces"]
    assert face["expression"] == "calm"
    assert list(face["probabilities"]) == list(images_by_class)
    assert "Accuracy 100.00%" in evaluate_output


def test_example_study_spec_expands_to_six_cells(run_cli):
    code_by_language = dict(parse_code_blocks(read_page("docs/studies.md")))
    Path("spec.yaml").write_text(code_by_language["yaml"])
    _, stdout, _ = run_cli("study", "run", "spec.yaml", "-o", "out", "--dry-run")
    assert "6 cells" in stdout


@pytest.mark.parametrize("package_name", PUBLIC_PACKAGES)
def test_reference_documents_every_exported_name(package_name):
    documented_objects = [get_implementation(*key) for key in REFERENCE_STUBS]
    package = importlib.import_module(package_name)
    assert [name for name in package.__all__ if getattr(package, name) not in documented_objects] == []


@pytest.mark.parametrize(("module_name", "name"), REFERENCE_STUBS)
def test_reference_signatures_match_implementation(module_name, name):
    stub, implementation = REFERENCE_STUBS[module_name, name], get_implementation(module_name, name)
    if inspect.isclass(stub):
        member_names = list_public_members(stub)
        if name not in UNEXPORTED_CLASSES:
            member_names.append("__init__")
        assert describe_class(stub, member_names) == describe_class(implementation, member_names)
    else:
        assert describe_member(stub) == describe_member(implementation)


@pytest.mark.parametrize("page", MARKDOWN_PATHS, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve(page):
    for link_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target_path = page.parent / link_path if link_path else page
        assert target_path.exists()
        if anchor:
            assert anchor in parse_anchors(read_page(target_path))
