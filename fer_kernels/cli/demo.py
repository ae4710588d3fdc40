"""`fer-kernels demo`: validate the options, configure the process, and serve until a termination signal arrives."""

import os
import signal
import socket
import sys
import tempfile
import threading
from argparse import Namespace
from pathlib import Path
from typing import NoReturn

from fer_kernels.app import registry, uploads
from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.errors import UserError

MAX_PORT = 65535
MAX_CLEANUP_INTERVAL_SECONDS = 30
STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
PRESERVED_GRADIO_VARIABLES = frozenset({"GRADIO_ANALYTICS_ENABLED", "GRADIO_ROOT_PATH"})
OUTGOING_AUDIT_EVENTS = frozenset({"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"})


def run_command(options: Namespace) -> NoReturn:
    """Serve the demo until SIGINT, SIGTERM or SIGHUP, then remove the uploads and exit the process with status 0.

    Args:
        options: The parsed options of the `demo` command.

    Raises:
        UserError: If an option is invalid, or the address is not available.
    """
    _validate_positive("--max-upload-mb", options.max_upload_mb)
    _validate_positive("--expire-minutes", options.expire_minutes)
    tls_files = _get_tls_files(options.certificate, options.key)
    credentials = _get_credentials(options.user)
    _validate_address(options.host, options.port)
    model_registry = registry.ModelRegistry(options.model)
    get_default_detector()  # load it now, so that the first request is not delayed

    stop_event = _install_signal_handlers()
    upload_directory = uploads.UploadDirectory()
    try:
        _configure_environment(upload_directory)
        from fer_kernels.app import server  # imports Gradio, which reads the environment at import time

        url = server.launch_server(
            model_registry,
            upload_directory.gradio_path,
            host=options.host,
            port=options.port,
            max_upload_mb=options.max_upload_mb,
            credentials=credentials,
            tls_files=tls_files,
        )
        block_outgoing_connections()
        print(f"Serving the demo at {url} (press Ctrl-C to stop).", flush=True)
        max_age_seconds = 60 * options.expire_minutes
        while not stop_event.wait(min(MAX_CLEANUP_INTERVAL_SECONDS, max_age_seconds / 2)):
            upload_directory.remove_expired_files(max_age_seconds)
    finally:
        upload_directory.remove()
    sys.stderr.flush()
    # A normal exit would wait for any thread that is processing a video, and that thread would write new files.
    os._exit(0)


def block_outgoing_connections() -> None:
    """Make outgoing connections and DNS lookups raise `PermissionError` for the rest of the process's lifetime.

    Several of Gradio's routes would otherwise fetch a URL supplied by a client.
    """

    def reject_outgoing_event(event: str, _args: tuple[object, ...]) -> None:
        if event in OUTGOING_AUDIT_EVENTS:
            raise PermissionError("outgoing connections are disabled in the demo; upload the file instead of its URL")

    sys.addaudithook(reject_outgoing_event)


def _validate_positive(option: str, value: float) -> None:
    if not value > 0:  # also rejects NaN
        raise UserError(f"{option} must be greater than 0, got {value:g}")


def _get_tls_files(certificate_path: Path | None, key_path: Path | None) -> tuple[Path, Path] | None:
    if certificate_path is None and key_path is None:
        return None
    if certificate_path is None or key_path is None:
        raise UserError("HTTPS requires both --certificate and --key")
    for option, path in (("--certificate", certificate_path), ("--key", key_path)):
        if not path.is_file():
            raise UserError(f"{option} must be an existing file, got {path}")
    return certificate_path, key_path


def _get_credentials(user_name: str | None) -> tuple[str, str] | None:
    if user_name is None:
        return None
    password = os.environ.get("FER_KERNELS_PASSWORD")
    if not password:
        raise UserError("--user requires a password; set the environment variable FER_KERNELS_PASSWORD")
    return user_name, password


def _validate_address(host: str, port: int) -> None:
    """Bind to the address once, so that an unavailable one is reported before the models and Gradio are loaded."""
    if not 1 <= port <= MAX_PORT:
        raise UserError(f"--port must be from 1 to {MAX_PORT}, got {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), port), family=family).close()
    except OSError as error:
        # Name resolution errors have a negative errno, which os.strerror does not recognize.
        cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "unknown host"
        raise UserError(f"cannot listen on {host}, port {port}: {cause}; choose another --port or --host") from error


def _install_signal_handlers() -> threading.Event:
    """Return an event that is set when the process receives a termination signal."""
    stop_event = threading.Event()
    for name in STOP_SIGNAL_NAMES:
        if hasattr(signal, name):  # Windows has no SIGHUP
            signal.signal(getattr(signal, name), lambda *_: stop_event.set())
    return stop_event


def _configure_environment(upload_directory: uploads.UploadDirectory) -> None:
    """Unset Gradio's environment variables, and redirect all temporary files to `upload_directory`."""
    # Variables such as GRADIO_SHARE and GRADIO_ALLOWED_PATHS would expose the server or local files.
    for name in list(os.environ):
        if name.startswith("GRADIO_") and name not in PRESERVED_GRADIO_VARIABLES:
            del os.environ[name]
    os.environ["GRADIO_TEMP_DIR"] = str(upload_directory.gradio_path)
    os.environ["TMPDIR"] = str(upload_directory.path)
    tempfile.tempdir = str(upload_directory.path)
