import pytest

from fer_kernels.cli.errors import format_error, get_option_name
from fer_kernels.errors import UserError


@pytest.mark.parametrize(
    ("parameter", "expected_option"),
    [
        ("overwrite", "--overwrite"),
        ("max_megapixels", "--max-megapixels"),
        ("data.batch_size", "--data.batch_size"),
        ("ckpt_path", "--ckpt_path"),
        ("allowed_classes", "--allow"),
        ("root", "--data.root"),
    ],
)
def test_get_option_name_maps_parameter_to_option(parameter, expected_option):
    assert get_option_name(parameter) == expected_option


def test_format_error_appends_option_for_parameter():
    assert format_error(UserError("invalid value", parameter="min_face")) == "invalid value (option --min-face)"


@pytest.mark.parametrize("error_type", [UserError, OSError])
def test_format_error_keeps_message_without_parameter(error_type):
    assert format_error(error_type("invalid value")) == "invalid value"
