from pathlib import Path

import pytest

from fer_kernels.study.schema import CellResult
from fer_kernels.study.spec import read_spec


@pytest.fixture
def load_study():
    """Return a function that writes its argument to spec.yaml and reads it as a spec."""

    def load(text):
        Path("spec.yaml").write_text(text)
        return read_spec("spec.yaml")

    return load


@pytest.fixture
def build_result():
    """Return a function that builds a valid `CellResult`, with keyword arguments overriding its fields."""

    def build(**fields):
        defaults = {"collapsed": False, "validation": 0.9, "held_out": 0.9, "training": 1.0, "curve": []}
        return CellResult(**defaults | fields)

    return build
