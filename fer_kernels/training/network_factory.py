"""Build the network that a checkpoint describes, importing only built-in and explicitly allowed classes."""

import copy
import importlib
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from fer_kernels import models, nn
from fer_kernels.errors import UserError
from fer_kernels.training.checkpoints import LoadedCheckpoint


def _list_subclass_paths(package: ModuleType, base_class: type) -> list[str]:
    """List the import paths of the subclasses of `base_class` that `package` exports."""
    class_paths = []
    for name in package.__all__:
        member = getattr(package, name)
        if isinstance(member, type) and issubclass(member, base_class):
            class_paths.append(f"{package.__name__}.{name}")
    return class_paths


BUILTIN_CLASS_PATHS = frozenset(_list_subclass_paths(models, models.Network) + _list_subclass_paths(nn, nn.Kernel))


def disable_pretrained(network_config: dict[str, Any]) -> dict[str, Any]:
    """Prevent the download of pretrained weights for a network that is loaded from a checkpoint.

    Args:
        network_config: The `model.network` section of a config.

    Returns:
        A copy in which `pretrained`, if present, is False.
    """
    network_config = copy.deepcopy(network_config)
    if "pretrained" in network_config.get("init_args", {}):
        network_config["init_args"]["pretrained"] = False
    return network_config


def build_network(checkpoint: LoadedCheckpoint, allowed_classes: Collection[str] = ()) -> models.Network:
    """Instantiate a checkpoint's network and load its weights.

    Args:
        checkpoint: The checkpoint.
        allowed_classes: Import paths that the checkpoint's config may use in addition to `BUILTIN_CLASS_PATHS`.

    Returns:
        The network, on the CPU and in training mode.

    Raises:
        UserError: If the config uses a class that is not allowed, is invalid, or does not match the weights.
    """
    network_config = disable_pretrained(checkpoint.get_network_config())
    network_config.setdefault("init_args", {})["num_classes"] = len(checkpoint.info.classes)
    try:
        network = _instantiate_value(network_config, allowed_classes, checkpoint.path)
    except UserError:
        raise
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise UserError(f"cannot build the network in {checkpoint.path}: {error}") from error
    checkpoint.restore(network)
    return network


def _instantiate_value(value: Any, allowed_classes: Collection[str], checkpoint_path: Path) -> Any:
    """Instantiate a `class_path` dictionary and its arguments recursively. Return any other value unchanged."""
    if not (isinstance(value, dict) and "class_path" in value):
        return value
    class_path = value["class_path"]
    # `TrainingCLI` passes this config to jsonargparse, which would import classes named in keys such as `dict_kwargs`.
    if set(value) - {"class_path", "init_args"}:
        raise ValueError(f"{class_path} has settings outside init_args")
    if class_path not in BUILTIN_CLASS_PATHS and class_path not in allowed_classes:
        raise UserError(
            f"{checkpoint_path} requires the class {class_path}, and importing it would execute its module; "
            f"if you trust that module, add {class_path} to allowed_classes",
            parameter="allowed_classes",
        )
    arguments = {
        name: _instantiate_value(argument, allowed_classes, checkpoint_path)
        for name, argument in value.get("init_args", {}).items()
    }
    module_name, _, class_name = class_path.rpartition(".")
    return getattr(importlib.import_module(module_name), class_name)(**arguments)
