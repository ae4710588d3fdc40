"""Read a study spec and expand it into a grid of cells."""

import functools
import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from fer_kernels import resources
from fer_kernels.errors import UserError
from fer_kernels.study.schema import (
    DatasetEntry,
    FitOptions,
    PlannedCell,
    SpecFile,
    StudyPlan,
    format_validation_error,
)

KEY_LENGTH = 16  # hexadecimal digits
# Captures the module of a JSON string that has the form of a class path outside this package.
USER_MODULE_PATTERN = re.compile(r'"((?!fer_kernels\.)[\w.]+)\.[^\W\d]\w*"')


@dataclass(frozen=True)
class Cell:
    """One training run of a study.

    Attributes:
        data: The dataset's name in the spec.
        model: The model's name in the spec.
        rate: The learning rate, or None to use that of the base config.
        seed: The seed in the spec.
        fold: The index of the held-out fold, or None without cross-validation.
        config: The parsed base config.
        options: The options of `fit` that override the base config.
    """

    data: str
    model: str
    rate: float | None
    seed: int
    fold: int | None
    config: dict[str, Any]
    options: FitOptions

    @functools.cached_property
    def key(self) -> str:
        """A digest of the config, the options and the user's modules. Renaming a spec entry does not change it."""
        settings = json.dumps([self.config, self.options], sort_keys=True, default=str)
        return hashlib.sha256(settings.encode() + _read_user_modules(settings)).hexdigest()[:KEY_LENGTH]

    @property
    def grid_coordinates(self) -> dict[str, Any]:
        """The cell's value on each axis of the grid."""
        return {"data": self.data, "model": self.model, "rate": self.rate, "seed": self.seed, "fold": self.fold}

    def __str__(self) -> str:
        return "  ".join(f"{axis}={value}" for axis, value in self.grid_coordinates.items() if value is not None)


@dataclass(frozen=True)
class Study:
    """An expanded spec: the cells to train, and the plan that is stored with their results."""

    cells: list[Cell]
    plan: StudyPlan


def read_spec(name: str | Path) -> Study:
    """Read a study spec and expand its grid.

    Args:
        name: The path of a YAML file, or the name of a bundled study.

    Returns:
        The study, with cells ordered by dataset, model, learning rate, seed and fold.

    Raises:
        UserError: If the spec or a base config is missing or invalid.
    """
    path = resources.resolve_path("study", name, resources.list_studies())
    try:
        spec = SpecFile.model_validate(_load_yaml_mapping(path), context=path)
    except ValidationError as error:
        raise UserError(f"{path}: {format_validation_error(error)}") from error

    datasets = _resolve_datasets(spec)
    cells = [cell for name, dataset in datasets.items() for cell in _iter_cells(spec, name, dataset, path)]
    if not cells:
        raise UserError(f"{path} has no cells; data, models and seeds must not be empty")
    plan = StudyPlan(
        title=path.stem if spec.title is None else spec.title,
        baseline=spec.baseline,
        paper={name: _get_published_accuracies(spec, name) for name in datasets},
        targets={name: dataset.target for name, dataset in datasets.items()},
        cells=[PlannedCell(**cell.grid_coordinates, key=cell.key) for cell in cells],
    )
    return Study(cells, plan)


def _read_user_modules(settings: str) -> bytes:
    """Read the modules under the working directory that `settings` names, so that editing one changes the key."""
    modules = sorted(set(USER_MODULE_PATTERN.findall(settings)))
    paths = (Path(*module.split(".")).with_suffix(".py") for module in modules if module.strip("."))
    return b"".join(path.read_bytes() for path in paths if path.is_file())


def _load_yaml_mapping(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must contain a YAML mapping, got {content!r:.80}")
    return content


def _resolve_datasets(spec: SpecFile) -> dict[str, DatasetEntry]:
    """Apply the spec's `base` and `target` as defaults. Without `data`, one dataset is named after `base`."""
    defaults = DatasetEntry(base=spec.base, target=spec.target)
    if spec.data is None:
        return {Path(spec.base or "default").stem: defaults}
    return {
        name: defaults.model_copy(update={field: getattr(entry, field) for field in entry.model_fields_set})
        for name, entry in spec.data.items()
    }


def _load_base_config(base: str, spec_path: Path) -> dict[str, Any]:
    """Look for `base` relative to the spec, then relative to the working directory, then among the bundled configs."""
    relative_path = spec_path.parent / base
    if relative_path.is_file():
        return _load_yaml_mapping(relative_path)
    return _load_yaml_mapping(resources.resolve_path("config", base, resources.list_configs()))


def _iter_cells(spec: SpecFile, dataset_name: str, dataset: DatasetEntry, spec_path: Path) -> Iterator[Cell]:
    """Yield the cells of one dataset. The order of the options is part of each cell's key."""
    if dataset.base is None:
        raise UserError(f"{spec_path}: dataset {dataset_name!r} has no base config; add the key 'base'")
    config = _load_base_config(dataset.base, spec_path)
    folds = range(spec.folds) or [None]
    for model_name, model in spec.models.items():
        model_rate = model.rate.get(dataset_name)
        rates: Sequence[float | None] = spec.rates if model_rate is None else [model_rate]
        for rate, seed, fold in itertools.product(rates or [None], spec.seeds, folds):
            options = [*spec.common_options.items(), *dataset.options.items(), *model.options.items()]
            if rate is not None:
                options.append(("optimizer.lr", rate))
            if fold is None:
                options.append(("seed_everything", seed))
            else:
                fold_seed = seed * spec.folds + fold  # distinct for every (seed, fold) pair
                options += [("seed_everything", fold_seed), ("data.folds", spec.folds), ("data.fold", fold)]
            yield Cell(dataset_name, model_name, rate, seed, fold, config, options)


def _get_published_accuracies(spec: SpecFile, dataset_name: str) -> dict[str, float | None]:
    return {
        model_name: model.paper[dataset_name]
        for model_name, model in spec.models.items()
        if model.paper and dataset_name in model.paper
    }
