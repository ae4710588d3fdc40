"""Read and write checkpoints. They contain only tensors and built-in types, so loading one never executes code."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import lightning
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from fer_kernels import resources
from fer_kernels.errors import UserError
from fer_kernels.files import write_atomic
from fer_kernels.metadata import METADATA_KEY, ModelInfo
from fer_kernels.models import Network
from fer_kernels.onnx_export import can_store_as_fp16

STATE_DICT_PREFIX = "network."  # the network's attribute name in `Classifier`
LAYER_WEIGHT_NDIMS = (2, 4)  # linear and convolution weights


def _write_checkpoint(content: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_atomic(path, buffer.getvalue())


def _read_checkpoint(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not verify them
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # `torch.load` raises many exception types for an invalid file
        raise UserError(f"{path} is not a checkpoint, or is damaged; use a .ckpt file written by `fit`") from error


class AtomicCheckpointIO(TorchCheckpointIO):
    """A checkpoint plugin that writes atomically, and verifies checksums when it reads.

    Lightning's default copies the file from the system's temporary directory, so a process that is killed during the
    copy leaves a truncated checkpoint.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write `checkpoint` to the local file `path`."""
        _write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Read the local file `path` onto the CPU, always with `weights_only=True`."""
        return _read_checkpoint(Path(path))


@dataclass(frozen=True)
class LoadedCheckpoint:
    """The network weights and the metadata of a checkpoint file.

    Attributes:
        path: The file.
        info: The metadata.
        state_dict: The network's tensors, without `STATE_DICT_PREFIX` in their keys.
        resumable: Whether the file has the optimizer state that is required to resume training.
    """

    path: Path
    info: ModelInfo
    state_dict: dict[str, Tensor]
    resumable: bool

    @classmethod
    def open(cls, name: str | Path) -> Self:
        """Load a checkpoint.

        Args:
            name: A file path, or the name of a bundled model.

        Returns:
            The checkpoint, with its tensors on the CPU.

        Raises:
            UserError: If the file does not exist, is damaged, or is not a supported fer-kernels checkpoint.
        """
        path = resources.resolve_path("checkpoint", name, resources.list_models(".ckpt"))
        content = _read_checkpoint(path)
        if not isinstance(content, dict):
            content = {}
        info = ModelInfo.from_json(content.get(METADATA_KEY), path)
        if not _is_state_dict(content.get("state_dict")):
            raise UserError(f"{path} is damaged: it contains no weights; use a .ckpt file written by `fit`")
        state_dict = {str(key).removeprefix(STATE_DICT_PREFIX): value for key, value in content["state_dict"].items()}
        return cls(path, info, state_dict, resumable="optimizer_states" in content)

    def get_network_config(self) -> dict[str, Any]:
        """Return the `model.network` section of the training config.

        Raises:
            UserError: If the metadata has no such section.
        """
        model_config = self.info.config.get("model")
        if not (isinstance(model_config, dict) and isinstance(model_config.get("network"), dict)):
            raise UserError(f"{self.path} has no model.network in its config; use a checkpoint written by `fit`")
        return model_config["network"]

    def save_weights(self, path: Path, half: bool = False) -> None:
        """Write a weights-only checkpoint, which has no optimizer state and no local paths.

        Args:
            path: The output file.
            half: Whether to store large weight tensors in float16.
        """
        state_dict = {}
        for key, tensor in self.state_dict.items():
            use_fp16 = half and tensor.ndim > 1 and can_store_as_fp16(tensor.numpy())
            state_dict[STATE_DICT_PREFIX + key] = tensor.half() if use_fp16 else tensor
        content = {
            METADATA_KEY: self.info.to_json(),
            "state_dict": state_dict,
            "pytorch-lightning_version": lightning.__version__,
        }
        _write_checkpoint(content, path)

    def restore(self, network: Network) -> None:
        """Load the weights into a network of the architecture that they were trained with.

        Args:
            network: The network, modified in place.

        Raises:
            UserError: If the architecture differs, or the checkpoint lacks one of the network's tensors.
        """
        self.transfer_weights(network, self.info.classes)
        missing_keys = [key for key in network.state_dict() if key not in self.state_dict]
        if missing_keys:
            raise UserError(f"{self.path} is damaged: it has no weights for {missing_keys[0]}")

    def transfer_weights(self, network: Network, classes: tuple[str, ...]) -> list[str]:
        """Initialize a network for fine-tuning.

        The network may have more layers than the checkpoint, or kernels in other layers. Its head receives the rows
        of the classes that the checkpoint also has, matched by name.

        Args:
            network: The network, modified in place.
            classes: The network's class names, in output order.

        Returns:
            The names of the linear and convolution layers for which the checkpoint has no weights.

        Raises:
            UserError: If a tensor of the checkpoint, other than a kernel parameter, is missing from the network, or
                if a tensor has another shape there.
        """
        network_state = network.state_dict()
        classes_differ = classes != self.info.classes
        for key, tensor in self.state_dict.items():
            if key not in network_state:
                if ".kernel." in key:
                    continue
                raise self._build_mismatch_error(key)
            if classes_differ and key.startswith(f"{network.head_name}.") and tensor.ndim > 0:
                if tensor.shape[1:] != network_state[key].shape[1:]:
                    raise self._build_mismatch_error(key)
                tensor = self._merge_head_rows(tensor, network_state[key], classes)
            if tensor.shape != network_state[key].shape:
                raise self._build_mismatch_error(key)
            network_state[key] = tensor
        network.load_state_dict(network_state)
        return [
            key.rpartition(".")[0]
            for key, tensor in network_state.items()
            if key not in self.state_dict and tensor.ndim in LAYER_WEIGHT_NDIMS
        ]

    def _merge_head_rows(self, checkpoint_rows: Tensor, initial_rows: Tensor, classes: tuple[str, ...]) -> Tensor:
        """Select one row per class: from the checkpoint if it has the class, and otherwise from `initial_rows`."""
        checkpoint_indices = {name: index for index, name in enumerate(self.info.classes)}
        rows = [
            checkpoint_rows[checkpoint_indices[name]] if name in checkpoint_indices else initial_rows[index]
            for index, name in enumerate(classes)
        ]
        return torch.stack(rows)

    def _build_mismatch_error(self, key: str) -> UserError:
        return UserError(
            f"network mismatch: {self.path} and model.network differ at {key}; use the config that trained the "
            "checkpoint, or set model.network to null to use the checkpoint's network",
            parameter="model.network",
        )


def _is_state_dict(value: Any) -> bool:
    """Check for a non-empty dictionary of tensors."""
    return isinstance(value, dict) and len(value) > 0 and all(isinstance(item, Tensor) for item in value.values())
