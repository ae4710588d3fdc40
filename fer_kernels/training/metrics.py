"""Validation and test metrics."""

import torch.nn.functional as F
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from fer_kernels.datamodules.dataset import PADDING_INDEX
from fer_kernels.metrics import compute_accuracy, compute_mean_class_accuracy


class PredictionCollector(Metric):
    """Gathers the logits and labels of one epoch from all processes."""

    logits: list[Tensor]
    labels: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("logits", [], dist_reduce_fx="cat")
        self.add_state("labels", [], dist_reduce_fx="cat")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        """Append one batch.

        Args:
            logits: Shape (N, num_classes).
            labels: Class indices, shape (N,). `PADDING_INDEX` marks a padding sample.
        """
        self.logits.append(logits.float())
        self.labels.append(labels)

    def compute(self) -> tuple[Tensor, Tensor]:
        """Return the concatenated logits and labels on the CPU, including padding samples."""
        return dim_zero_cat(self.logits).cpu(), dim_zero_cat(self.labels).cpu()

    def compute_and_reset(self) -> tuple[Tensor, Tensor]:
        """Gather the epoch's samples without the padding of the distributed sampler, and clear the state.

        Returns:
            Logits of shape (N, num_classes) and labels of shape (N,), on the CPU.
        """
        logits, labels = self.compute()
        self.reset()
        # torchmetrics squeezes one-element results to scalars.
        logits, labels = logits.reshape(labels.numel(), -1), labels.reshape(-1)
        is_padding = labels == PADDING_INDEX
        return logits[~is_padding], labels[~is_padding]


def compute_epoch_metrics(logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Compute the metrics of one split.

    Args:
        logits: Shape (N, num_classes), on the CPU.
        labels: Class indices, shape (N,). A sample labeled `IGNORE_INDEX` counts as incorrect in the accuracy, and is
            excluded from the loss and the mean class accuracy.

    Returns:
        The values of `loss`, `accuracy`, `mean_class_accuracy` and `samples` (the sample count).
    """
    predicted_labels = logits.argmax(1).numpy()
    return {
        "loss": F.cross_entropy(logits.double(), labels).item(),
        "accuracy": compute_accuracy(predicted_labels, labels.numpy()),
        "mean_class_accuracy": compute_mean_class_accuracy(predicted_labels, labels.numpy()),
        "samples": float(len(labels)),
    }
