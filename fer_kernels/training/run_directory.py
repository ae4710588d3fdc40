"""The directory layout of a training run."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fer_kernels.errors import UserError

VERSION_PATTERN = re.compile(r"version_(\d+)")


@dataclass(frozen=True)
class RunDirectory:
    """The paths of one training run's files.

    Attributes:
        path: The directory, by default `runs/NAME/version_N`.
    """

    path: Path

    def get_checkpoint_path(self, name: str) -> Path:
        """Return the path of the checkpoint `name`, which is "last" or "best"."""
        return self.path / "checkpoints" / f"{name}.ckpt"

    @property
    def config_path(self) -> Path:
        """The path of the saved config."""
        return self.path / "config.yaml"

    @property
    def model_path(self) -> Path:
        """The path of the exported model."""
        return self.path / "model.onnx"

    @classmethod
    def create(cls, parent: Path) -> Self:
        """Create the directory of the next version. Concurrent calls create different directories.

        Args:
            parent: The directory that contains the versions. It is created if necessary.

        Returns:
            The new run directory.
        """
        parent.mkdir(parents=True, exist_ok=True)
        for version in itertools.count(max(_list_versions(parent), default=-1) + 1):
            path = _get_version_path(parent, version)
            try:
                path.mkdir()
            except FileExistsError:
                continue
            break
        return cls(path)

    @classmethod
    def find_latest_checkpoint(cls, parent: Path, name: str) -> Path:
        """Find a checkpoint of the run with the highest version.

        Args:
            parent: The directory that contains the versions.
            name: "last" or "best".

        Returns:
            The checkpoint's path.

        Raises:
            UserError: If `parent` contains no run, or the latest run has no such checkpoint.
        """
        versions = _list_versions(parent)
        if not versions:
            raise UserError(
                f"ckpt_path={name!r}, but {parent} contains no run; specify a checkpoint path, or start a new run",
                parameter="ckpt_path",
            )
        path = cls(_get_version_path(parent, max(versions))).get_checkpoint_path(name)
        if not path.is_file():
            raise UserError(
                f"ckpt_path={name!r}, but the latest run has no {path}; specify a checkpoint path, or start a new run",
                parameter="ckpt_path",
            )
        return path

    @classmethod
    def from_last_checkpoint(cls, checkpoint_path: Path) -> Self | None:
        """Find the run directory in which training resumes from a checkpoint.

        Args:
            checkpoint_path: The checkpoint's path.

        Returns:
            The run directory whose last checkpoint this is. None for any other checkpoint, because resuming from it in
            the same directory would overwrite later epochs.
        """
        checkpoint_path = checkpoint_path.absolute()
        run_directory = cls(checkpoint_path.parent.parent)
        if run_directory.get_checkpoint_path("last") == checkpoint_path and run_directory.config_path.is_file():
            return run_directory
        return None


def _get_version_path(parent: Path, version: int) -> Path:
    return parent / f"version_{version}"


def _list_versions(parent: Path) -> list[int]:
    matches = (VERSION_PATTERN.fullmatch(path.name) for path in parent.glob("version_*"))
    return [int(match[1]) for match in matches if match is not None]
