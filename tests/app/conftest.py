"""One demo server for the browser and API tests. Its users share `xdist_group("demo")`, so that it starts once."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx
import pytest
from browser import run_demo_server

from fer_kernels import resources

# Contains HTML, a JavaScript template literal and a Jinja expression, which must all be displayed as text.
MARKUP_CLASS_NAME = "<img src=x onerror=document.title='executed'>${1+1}{{x}}"


class DemoServer(NamedTuple):
    url: str
    custom_model_path: Path  # ferplus, with the class "happy" renamed to markup_class_name
    markup_class_name: str
    private_directory: Path  # listed in GRADIO_ALLOWED_PATHS, which the demo must ignore
    temporary_directory: Path


@pytest.fixture(scope="session")
def server(tmp_path_factory, recognizer):
    directory = tmp_path_factory.mktemp("demo")
    model_path, temporary_directory = directory / "custom.onnx", directory / "temp"
    temporary_directory.mkdir()

    model = onnx.load(resources.list_models()["ferplus"])
    classes = ("a", "b", "c", MARKUP_CLASS_NAME, "e", "f", "g")
    model.metadata_props[-1].value = replace(recognizer.model.info, classes=classes).to_json()
    onnx.save(model, model_path)

    environment = {"TMPDIR": str(temporary_directory), "GRADIO_SHARE": "True", "GRADIO_ALLOWED_PATHS": str(directory)}
    with run_demo_server("--model", model_path, "--max-upload-mb", 2, **environment) as (url, _):
        yield DemoServer(url, model_path, MARKUP_CLASS_NAME, directory, temporary_directory)
