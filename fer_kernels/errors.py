"""The exception for invalid user input."""


class UserError(ValueError):
    """Invalid user input. The CLI prints the message without a traceback and exits with status 2.

    Args:
        message: The cause and the fix. It names Python parameters or config keys, never command-line options.
        parameter: The parameter or dotted config key that the fix changes. The CLI appends the matching option.
    """

    def __init__(self, message: str, *, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter
