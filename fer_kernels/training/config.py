"""Operations on config arguments and config dictionaries."""

import os
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from fer_kernels import resources

# Config keys whose values are paths, even if relative.
PATH_KEYS = {"root", "default_root_dir", "init_from", "teachers", "dirpath", "save_dir"}


def move_config_args_first(args: Sequence[str]) -> list[str]:
    """Resolve each `--config` argument to a path, and move it before the other options.

    The parser applies arguments in order, so a config would otherwise silently override the options before it.

    Args:
        args: Command-line arguments.

    Returns:
        The config arguments followed by the other arguments, each group in its original order.

    Raises:
        UserError: If a config is neither a file nor the name of a bundled config.
    """
    remaining_args = []
    for arg in args:
        remaining_args.extend(arg.split("=", 1) if arg.startswith("--config=") else [arg])
    config_args, other_args = [], []
    while remaining_args:
        arg = remaining_args.pop(0)
        if arg in ("--config", "-c") and remaining_args:
            path = resources.resolve_path("config", remaining_args.pop(0), resources.list_configs())
            config_args.append(f"--config={path}")
        else:
            other_args.append(arg)
    return config_args + other_args


def is_config_subset(stored: Any, current: Any) -> bool:
    """Compare two configs recursively, ignoring keys that only `current` has.

    Args:
        stored: A config, or a value within one, from a checkpoint.
        current: The corresponding value of the current config. It may have keys that a later release added.

    Returns:
        True if `current` has every key of `stored` with the same value.
    """
    if isinstance(stored, dict) and isinstance(current, dict):
        return all(key in current and is_config_subset(value, current[key]) for key, value in stored.items())
    return bool(stored == current)


def strip_paths(value: Any, key: str = "") -> Any:
    """Reduce each path in a config to its last component, so that a distributed file reveals no local directories.

    Args:
        value: A config, or a value within one.
        key: The key under which `value` is stored.

    Returns:
        A copy in which absolute paths and the values of `PATH_KEYS` are reduced.
    """
    if isinstance(value, dict):
        return {item_key: strip_paths(item, item_key) for item_key, item in value.items()}
    if isinstance(value, list):
        return [strip_paths(item, key) for item in value]
    if isinstance(value, str) and (key in PATH_KEYS or os.path.isabs(value)):  # noqa: PTH117
        return PureWindowsPath(value).name  # splits at both slashes and backslashes
    return value
