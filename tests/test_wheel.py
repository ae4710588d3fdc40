"""Build and install the wheel, and run it without access to the checkout."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from browser import run_demo_server

REPOSITORY_ROOT = Path(__file__).parents[1]
# Maps each source directory to its location inside the installed package.
PACKAGE_DIRECTORIES = {"fer_kernels": "", "app": "app", "configs": "configs", "checkpoints": "checkpoints"}

pytestmark = pytest.mark.xdist_group("wheel")


def list_package_files(directory):
    paths = directory.rglob("*.*")
    return {path.relative_to(directory) for path in paths if path.is_file() and path.suffix != ".pyc"}


def run_pip(command, *args):
    subprocess.run([sys.executable, "-m", "pip", "-q", command, "--no-deps", "--no-index", *args], check=True)


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    source_directory = directory / "source"
    for name in PACKAGE_DIRECTORIES:
        shutil.copytree(REPOSITORY_ROOT / name, source_directory / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY_ROOT / name, source_directory)
    run_pip("wheel", "--no-build-isolation", "--wheel-dir", directory, source_directory)
    run_pip("install", "--target", directory / "site", *directory.glob("*.whl"))
    return directory / "site"


@pytest.fixture(scope="module")
def program(install_directory):
    """The interpreter's arguments. With -S, Python reads no .pth files, so it cannot find the editable install."""
    return "-S", str(install_directory / "bin/fer-kernels")


@pytest.fixture(scope="module")
def environment(install_directory):
    search_path = [str(install_directory), *site.getsitepackages()]
    # Dependencies can also be on paths that .pth files add, which -S would hide.
    search_path += [path for path in sys.path if path.endswith("site-packages")]
    return {"PYTHONPATH": os.pathsep.join(search_path)}


@pytest.fixture
def run_installed_cli(program, environment):
    def run_command(*args):
        return subprocess.check_output([sys.executable, *program, *args], env=os.environ | environment, text=True)

    return run_command


def test_wheel_contains_every_source_file(install_directory):
    expected_files = {
        location / path
        for name, location in PACKAGE_DIRECTORIES.items()
        for path in list_package_files(REPOSITORY_ROOT / name)
    }
    assert list_package_files(install_directory / "fer_kernels") == expected_files


def test_wheel_runs_predict(run_installed_cli):
    assert "%" in run_installed_cli("predict", "--sample")


def test_wheel_runs_fit(run_installed_cli):
    assert "model.onnx" in run_installed_cli("fit", "--config", "quickstart", "--trainer.max_epochs", "1")


def test_wheel_serves_demo(program, environment):
    with run_demo_server(program=program, **environment) as (url, _):
        assert httpx.get(url, trust_env=False).status_code == 200
