"""Fixtures shared by all tests."""

import os
from pathlib import Path

import pytest

import fer_kernels
from fer_kernels.cli.main import main

os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # distributed training listens only on the loopback interface
os.environ.setdefault("OMP_NUM_THREADS", "1")  # pytest-xdist already runs one process per core


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    """Replace the user's cache directory with a temporary one that all pytest-xdist workers share."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    path = base_directory / "cache"
    os.environ["FER_KERNELS_CACHE"] = str(path)
    return path


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def recognizer(cache_directory):
    return fer_kernels.Recognizer()


@pytest.fixture
def run_cli(capsys):
    """A function that runs `fer-kernels` in this process and returns its exit status, stdout and stderr."""

    def run_command(*args):
        capsys.readouterr()
        exit_status = main([str(arg) for arg in args])
        return exit_status, *capsys.readouterr()

    return run_command


@pytest.fixture
def run_cli_expecting_error(run_cli):
    """A function that runs `fer-kernels`, asserts exit status 2 and a single-line error, and returns that line."""

    def run_command(*args):
        exit_status, _, stderr = run_cli(*args)
        assert exit_status == 2
        # Lightning logs its "Automatic Mixed Precision" setting to stderr on CPUs that support bfloat16.
        (error_line,) = [line for line in stderr.splitlines() if line.strip() and "Precision" not in line]
        return error_line

    return run_command


@pytest.fixture
def get_real_data_path():
    """A function that returns a path under FER_KERNELS_TEST_DATA, or skips the test if the path does not exist."""

    def get_path(name):
        data_root = os.environ.get("FER_KERNELS_TEST_DATA")
        if not data_root or not Path(data_root, name).exists():
            pytest.skip(f"requires {name} in FER_KERNELS_TEST_DATA")
        return Path(data_root, name)

    return get_path
