"""Start the demo's HTTP server."""

from pathlib import Path
from typing import Any

from .page import build_page, build_theme
from .registry import ModelRegistry
from .routes import BYTES_PER_MB, build_routes
from .views import read_static_file


def launch_server(
    registry: ModelRegistry,
    upload_directory: Path,
    *,
    host: str,
    port: int,
    max_upload_mb: float,
    credentials: tuple[str, str] | None = None,
    tls_files: tuple[Path, Path] | None = None,
) -> str:
    """Start the server in a background thread.

    Args:
        registry: The models to serve.
        upload_directory: The directory where Gradio stores uploads. The caller must set `GRADIO_TEMP_DIR` to it.
        host: The address to listen on.
        port: The TCP port to listen on.
        max_upload_mb: The maximum size of one upload, in units of 2**20 bytes.
        credentials: The user name and password to require, or None to disable authentication.
        tls_files: The certificate and private key files for HTTPS, or None for HTTP.

    Returns:
        The server's URL, once it accepts requests.
    """
    max_upload_bytes = int(max_upload_mb * BYTES_PER_MB)
    tls_options: dict[str, Any] = {}
    if tls_files is not None:
        certificate_path, key_path = tls_files
        # Gradio sends a request to its own URL at startup, and verification would reject a self-signed certificate.
        tls_options = {"ssl_certfile": str(certificate_path), "ssl_keyfile": str(key_path), "ssl_verify": False}
    _, url, _ = build_page(registry, upload_directory).launch(
        server_name=host,
        server_port=port,
        share=False,
        auth=credentials,
        max_file_size=max_upload_bytes,
        app_kwargs={"routes": build_routes(registry, max_upload_bytes)},
        theme=build_theme(),
        css=read_static_file("style.css"),
        footer_links=["api"],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        prevent_thread_lock=True,
        quiet=True,
        **tls_options,
    )
    return url
