"""Format the library's errors for the command line."""

from fer_kernels.errors import UserError

# Library parameters whose option is not `--<parameter>` with hyphens for underscores.
OPTION_NAMES = {
    "allowed_classes": "--allow",
    "ckpt_path": "--ckpt_path",
    "root": "--data.root",
}


def get_option_name(parameter: str) -> str:
    """Return the command-line option that sets a library parameter or a dotted config key."""
    if "." in parameter:
        return f"--{parameter}"
    return OPTION_NAMES.get(parameter, f"--{parameter.replace('_', '-')}")


def format_error(error: BaseException) -> str:
    """Return the error's message, followed by the option that sets `UserError.parameter` if there is one."""
    if isinstance(error, UserError) and error.parameter is not None:
        return f"{error} (option {get_option_name(error.parameter)})"
    return str(error)
