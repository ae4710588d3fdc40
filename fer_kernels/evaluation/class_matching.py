"""Match a dataset's classes to a model's classes by name."""

from collections.abc import Sequence

from fer_kernels.datamodules.samples import IGNORE_INDEX
from fer_kernels.errors import UserError

# Alternative names of the basic expressions that other datasets use.
CLASS_NAME_SYNONYMS = {
    "anger": "angry",
    "disgusted": "disgust",
    "fearful": "fear",
    "happiness": "happy",
    "sadness": "sad",
    "surprised": "surprise",
}


def match_classes(dataset_classes: Sequence[str], model_classes: Sequence[str]) -> list[int]:
    """Map dataset labels to model labels. Without an exact match, letter case is ignored and synonyms are accepted.

    Args:
        dataset_classes: The dataset's class names, in label order.
        model_classes: The model's class names, in label order.

    Returns:
        For each dataset class, the model's label, or `IGNORE_INDEX` if the model lacks the class.

    Raises:
        UserError: If no class matches.
    """
    labels_by_normalized_name = {_normalize_class_name(name): label for label, name in enumerate(model_classes)}
    model_labels = []
    for name in dataset_classes:
        if name in model_classes:
            model_labels.append(model_classes.index(name))
        else:
            model_labels.append(labels_by_normalized_name.get(_normalize_class_name(name), IGNORE_INDEX))
    if set(model_labels) == {IGNORE_INDEX}:
        raise UserError(
            f"none of the dataset's classes ({', '.join(dataset_classes)}) matches a class of the model "
            f"({', '.join(model_classes)}); use another model, or rename the dataset's classes"
        )
    return model_labels


def _normalize_class_name(name: str) -> str:
    name = name.casefold()
    return CLASS_NAME_SYNONYMS.get(name, name)
