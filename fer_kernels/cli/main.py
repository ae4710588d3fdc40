"""The entry point of `fer-kernels`. A subcommand's module is imported only when that subcommand runs."""

import errno
import gc
import importlib
import io
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import NoReturn

from fer_kernels import resources
from fer_kernels.cli.errors import format_error
from fer_kernels.cli.log import log_to_stderr
from fer_kernels.cli.parser import LIGHTNING_COMMANDS, parse_arguments
from fer_kernels.cli.process import configure_image_decoders, disable_opencv_threads, enable_ffmpeg_error_log
from fer_kernels.errors import UserError

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE
EXIT_SIGNAL_BASE = 128
TERMINATION_SIGNAL_NAMES = "SIGTERM", "SIGHUP"
DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
COMMANDS_IMPORTING_LIGHTNING = "prepare", "evaluate", "export"  # in addition to Lightning's own subcommands
COMMANDS_WITHOUT_USER_CLASSES = "predict", "demo"


def run() -> NoReturn:
    """Run the command in `sys.argv`, and exit the process with its status."""
    args = sys.argv[1:]
    if not args or args[0] not in COMMANDS_WITHOUT_USER_CLASSES:
        sys.path.append(str(Path.cwd()))  # a config can reference a class in a module in the working directory
    threading.excepthook = _handle_thread_exception
    _configure_streams()
    if args[:1] == ["predict"]:  # the other long-running commands have their own handlers
        _install_termination_handlers()
    try:
        sys.exit(main(args))
    finally:
        gc.unfreeze()  # otherwise, extension modules report frozen objects as leaked at interpreter shutdown


def main(args: Sequence[str]) -> int:
    """Run a command in the current process. Invalid input and I/O errors are printed as one line on stderr.

    Args:
        args: The command-line arguments, without the program name.

    Returns:
        The exit status: 0 on success, 1 if some inputs failed, 2 if the command failed, 130 after Ctrl-C, and 141
        if stdout was closed.
    """
    try:
        with log_to_stderr():
            status = _dispatch_command(list(args))
        sys.stdout.flush()
        return status
    except BaseException as error:
        # Lightning, rich and the ONNX exporter replace these two exceptions with their own types.
        if _is_caused_by(error, KeyboardInterrupt):
            return EXIT_INTERRUPTED
        if _is_caused_by(error, BrokenPipeError):
            # Redirect stdout, so that the flush at interpreter shutdown does not fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return EXIT_BROKEN_PIPE
        if not isinstance(error, UserError | OSError):
            raise
        print("fer-kernels:", _format_error_line(error), file=sys.stderr)
        return EXIT_ERROR


def _configure_streams() -> None:
    """Encode redirected output as UTF-8, and escape the characters that a terminal's encoding lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _install_termination_handlers() -> None:
    """Convert termination signals to `SystemExit`, so that temporary files are deleted. Ignored ones stay ignored."""

    def raise_system_exit(signal_number: int, _frame: FrameType | None) -> NoReturn:
        raise SystemExit(EXIT_SIGNAL_BASE + signal_number)

    for member in signal.Signals:
        if member.name in TERMINATION_SIGNAL_NAMES and signal.getsignal(member) == signal.SIG_DFL:
            signal.signal(member, raise_system_exit)


def _dispatch_command(args: list[str]) -> int:
    if args and args[0] in LIGHTNING_COMMANDS:
        _import_lightning()
        from fer_kernels.cli import train

        with configure_image_decoders():
            return train.run_command(args[0], args[1:])
    options = parse_arguments(args)
    if options.command in COMMANDS_IMPORTING_LIGHTNING:
        _import_lightning()
    command_module = importlib.import_module(f"fer_kernels.cli.{options.command}")
    with _configure_decoders(options):
        return command_module.run_command(options)


def _import_lightning() -> None:
    """Import the training code with garbage collection disabled, which saves a third of the import time."""
    if "lightning" in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module("fer_kernels.cli.train")
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _configure_decoders(options: Namespace) -> Iterator[None]:
    """Apply the process-wide settings of the decoders that the command needs."""
    with ExitStack() as stack:
        match options.command:
            case "predict":
                stack.enter_context(configure_image_decoders(options.max_megapixels))
                stack.enter_context(disable_opencv_threads())
            case "demo":
                stack.enter_context(configure_image_decoders())
                stack.enter_context(enable_ffmpeg_error_log())
            case "prepare" | "evaluate":
                stack.enter_context(configure_image_decoders())
            case "study" if options.subcommand == "run" and not options.dry_run:
                # Report an unknown study before importing Pillow.
                resources.resolve_path("study", options.spec, resources.list_studies())
                stack.enter_context(configure_image_decoders())
        yield


def _is_caused_by(error: BaseException | None, error_type: type[BaseException]) -> bool:
    """Return whether `error` or an exception in its context chain is an `error_type`."""
    while error is not None:
        if isinstance(error, error_type):
            return True
        error = error.__context__
    return False


def _format_error_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        message = f"cannot write {error.filename or 'the output'} ({error.strerror}); free disk space, then try again"
    else:
        message = format_error(error)
    return " ".join(message.splitlines())


def _handle_thread_exception(hook_args: threading.ExceptHookArgs) -> None:
    """Suppress the traceback of a disk-full error. TensorBoard's writer thread also passes it to the main thread."""
    if getattr(hook_args.exc_value, "errno", None) not in DISK_FULL_ERRNOS:
        threading.__excepthook__(hook_args)
