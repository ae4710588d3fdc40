import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fer_kernels import resources
from fer_kernels.cli.parser import parse_arguments
from fer_kernels.errors import UserError

PYPROJECT_PATH = Path(__file__).parents[2] / "pyproject.toml"


def test_version_option_prints_project_version():
    expected_version = tomllib.loads(PYPROJECT_PATH.read_text())["project"]["version"]
    result = subprocess.run([sys.executable, "-m", "fer_kernels", "--version"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"fer-kernels {expected_version}\n", "")


@pytest.mark.parametrize("command", ["", "predict", "demo", "prepare", "evaluate", "export", "study run"])
def test_help_option_prints_usage(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments([*command.split(), "--help"])
    assert f"usage: fer-kernels {command}" in capsys.readouterr().out


def test_parse_forwards_config_and_overrides_to_lightning():
    options = parse_arguments(["prepare", "--data.root", "faces", "-c", "quickstart"])
    assert options.lightning_args == [f"--config={resources.list_configs()['quickstart']}", "--data.root", "faces"]


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["predict", "--unknown"], "unrecognized arguments: --unknown"),
        (["prepare", "-c", "quickstart", "--unknown"], "unrecognized arguments: --unknown"),
        (["prepare", "--data.root", "faces"], "no dataset is specified"),
        (["export", "ferplus", "-o", "model.txt"], "must end in .onnx"),
        (["export", "ferplus", "-o", "existing.ckpt"], "already exists"),
        (["export", "existing.ckpt", "-o", "existing.ckpt", "--overwrite"], "is the input checkpoint"),
    ],
)
def test_parse_rejects_invalid_arguments(args, expected_message):
    Path("existing.ckpt").touch()
    with pytest.raises(UserError, match=expected_message):
        parse_arguments(args)
