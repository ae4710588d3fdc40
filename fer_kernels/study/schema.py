"""The pydantic models of study spec files and stored results. Field names are part of the file formats."""

import logging
import math
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

logger = logging.getLogger(__name__)

# Options of `fit` as (dotted config key, value) pairs. A later pair overrides an earlier one.
type FitOptions = list[tuple[Any, Any]]

# pydantic words these error types in terms of Python classes, which mean nothing in a YAML or JSON file.
ERROR_MESSAGES = {
    "dict_type": "expected a mapping",
    "model_type": "expected a mapping",
    "list_type": "expected a list",
    "string_type": "expected a string",
}


def format_validation_error(error: ValidationError) -> str:
    """Describe the first failure of a validation in one line that names the dotted key."""
    details = error.errors()[0]
    key = ".".join(map(str, details["loc"]))
    if details["type"] == "missing":
        return f"missing key {key!r}"
    if details["type"] in ("extra_forbidden", "invalid_key"):
        valid_keys = (field.alias or name for name, field in SpecFile.model_fields.items())
        return f"unknown key {key!r}; expected one of {', '.join(valid_keys)}"
    message = ERROR_MESSAGES.get(details["type"], details["msg"].removeprefix("Value error, "))
    if not key:
        return message
    return f"invalid {key}={details['input']!r:.80}: {message}"


def _convert_with(convert: Callable[[Any], object], description: str) -> BeforeValidator:
    """Convert with a builtin. YAML parses a number such as `1e-3` as a string."""

    def validate(value: Any) -> object:
        try:
            return convert(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"expected {description}") from error

    return BeforeValidator(validate)


def _ignore_if_invalid(value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Replace an invalid value with None. Values that only annotate the report must not block training."""
    try:
        return validate(value)
    except ValidationError:
        logger.warning("%s: ignoring invalid %s=%r", info.context, info.field_name, value)
        return None


def _convert_iterable_to_list(value: Any) -> Any:
    """Accept any iterable as a list, such as `{0, 1}`, which YAML parses as a mapping."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) else value


Name = Annotated[str, BeforeValidator(lambda value: str(value))]
Integer = Annotated[int, _convert_with(int, "an integer")]
Number = Annotated[float, _convert_with(float, "a number")]
OptionalRate = Annotated[Number | None, BeforeValidator(lambda value: value or None)]
ReportValue = Annotated[float | None, WrapValidator(_ignore_if_invalid)]


class _SpecEntry(BaseModel):
    """An entry of `data` or `models`. Every key that is not a field of the subclass is an option of `fit`."""

    options: dict[Any, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _separate_options(cls, entry: Any) -> Any:
        if not entry:
            return {}
        if not isinstance(entry, dict):
            return entry
        field_names = cls.model_fields.keys() - {"options"}
        fields = {key: value for key, value in entry.items() if key in field_names}
        options = {key: value for key, value in entry.items() if key not in field_names}
        return {**fields, "options": options}


class DatasetEntry(_SpecEntry):
    """An entry of a spec's `data`. A field that is set overrides the spec's field of the same name."""

    base: str | None = None
    target: ReportValue = None


class ModelEntry(_SpecEntry):
    """An entry of a spec's `models`.

    Attributes:
        paper: The published accuracy in percent, by dataset name.
        rate: The learning rate by dataset name. It replaces the spec's `rates` for this model.
    """

    paper: Annotated[dict[Any, ReportValue] | None, WrapValidator(_ignore_if_invalid)] = None
    rate: dict[Any, OptionalRate] = {}


class SpecFile(BaseModel):
    """The content of a study's YAML file. docs/studies.md describes the keys."""

    model_config = ConfigDict(extra="forbid")

    title: Name | None = None
    base: str | None = None
    common_options: dict[Any, Any] = Field({}, alias="set")
    data: dict[Name, DatasetEntry] | None = None
    models: dict[Name, ModelEntry] = {"base": ModelEntry()}
    baseline: Name | None = None
    rates: Annotated[list[Number], BeforeValidator(_convert_iterable_to_list)] = []
    seeds: Annotated[list[Integer], BeforeValidator(_convert_iterable_to_list)] = [0]
    folds: Integer = 0
    target: ReportValue = None

    @model_validator(mode="after")
    def _check_baseline(self) -> Self:
        if self.baseline is not None and self.baseline not in self.models:
            raise ValueError(f"invalid baseline={self.baseline!r}: expected one of the models {list(self.models)}")
        return self


class PlannedCell(BaseModel):
    """A cell's coordinates in the grid, and the key of its result."""

    data: str
    model: str
    rate: float | None
    seed: Integer
    fold: int | None
    key: str


class StudyPlan(BaseModel):
    """Everything that the report needs from a spec.

    Attributes:
        title: The report's heading.
        baseline: The name of the model that the others are compared with.
        paper: The published accuracy in percent, by dataset name and then model name.
        targets: The target validation accuracy as a fraction, by dataset name.
        cells: The cells in grid order. Cells with identical settings have the same key.
    """

    title: str
    baseline: str | None
    paper: dict[str, dict[str, ReportValue]]
    targets: dict[str, ReportValue]
    cells: list[PlannedCell] = Field(min_length=1)


class CurvePoint(TypedDict):
    """One validated epoch: its 1-based index, the cumulative training time, and the two accuracies."""

    epoch: int
    seconds: float
    train: float
    val: float


class CellResult(BaseModel):
    """The result of one cell. Accuracies are fractions, and are unset (NaN) if the loss diverged.

    Attributes:
        options: The options of `fit` that the cell applied to its base config.
        device: The type of the device that trained the cell.
        collapsed: Whether the loss diverged or the accuracy stayed near that of a majority-class predictor.
        validation: The accuracy that selects the epoch and the learning rate.
        held_out: The reported accuracy: on the test split, or on the held-out fold.
        training: The accuracy on training samples.
        curve: The learning curve.
    """

    model_config = ConfigDict(extra="allow")  # consolidation rewrites results, and must not drop a field

    options: FitOptions = []
    device: str | None = None
    collapsed: bool
    validation: float = math.nan
    held_out: float = math.nan
    training: float = math.nan
    curve: list[CurvePoint]

    @model_validator(mode="after")
    def _check_accuracies(self) -> Self:
        missing_keys = {"validation", "held_out", "training"} - self.model_fields_set
        if missing_keys and not self.collapsed:
            raise ValueError(f"missing key {min(missing_keys)!r}")
        return self


class CompletedCell(PlannedCell):
    """A cell with its result."""

    result: CellResult


class UnusedResult(BaseModel):
    """A result that no cell of the plan uses. It is kept so that reverting a spec does not repeat its training."""

    key: str
    result: CellResult


class ResultsFile(StudyPlan):
    """The content of a finished study's results file."""

    cells: list[CompletedCell] = Field(min_length=1)  # type: ignore[assignment]
    unused: list[UnusedResult]
