"""List the bundled models, configs and studies, and resolve a name or a path to a file."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from fer_kernels.errors import UserError

DEFAULT_MODEL = "ferplus"
STUDY_SUBDIRECTORY = "study"


def _list_bundled_files(package: str, suffix: str, subdirectory: str = "") -> dict[str, Path]:
    """Map each file's relative path, without the suffix, to its absolute path."""
    directory = Path(str(files(f"fer_kernels.{package}"))) / subdirectory
    paths = sorted(directory.rglob(f"*{suffix}"))
    return {path.relative_to(directory).with_suffix("").as_posix(): path for path in paths}


def list_models(suffix: str = ".onnx") -> dict[str, Path]:
    """Return the paths of the bundled models by name. With `suffix=".ckpt"`, return those of their checkpoints."""
    return _list_bundled_files("checkpoints", suffix)


def list_configs() -> dict[str, Path]:
    """Return the paths of the bundled training configs by name, such as `paper/fer2013`."""
    paths = _list_bundled_files("configs", ".yaml")
    return {name: path for name, path in paths.items() if not name.startswith(f"{STUDY_SUBDIRECTORY}/")}


def list_studies() -> dict[str, Path]:
    """Return the paths of the bundled study specs by name."""
    return _list_bundled_files("configs", ".yaml", STUDY_SUBDIRECTORY)


def format_missing_config_message() -> str:
    """Return the error message for a command whose arguments do not select a dataset."""
    return f"no dataset is specified; pass --config with a file path or one of {', '.join(list_configs())}"


def resolve_path(kind: str, name: str | Path, bundled_paths: Mapping[str, Path]) -> Path:
    """Resolve a file path or the name of a bundled file. An existing file takes precedence.

    Args:
        kind: The type of file, such as "model", for the error message.
        name: A file path, or a key of `bundled_paths`.
        bundled_paths: The result of `list_models`, `list_configs` or `list_studies`.

    Returns:
        The path of an existing file.

    Raises:
        UserError: If `name` is neither an existing file nor a bundled name.
    """
    if Path(name).is_file():
        return Path(name)
    if str(name) in bundled_paths:
        return bundled_paths[str(name)]
    raise UserError(f"no {kind} named '{name}'; expected a file path or one of {', '.join(bundled_paths)}")
