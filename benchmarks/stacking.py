"""Compare the accuracy of stacked normalized kernel layers with standard layers, in short runs on Fashion-MNIST.

    python benchmarks/stacking.py DATA_ROOT [--seeds 3] [--trials conv pool dense resnet] [--kernels gaussian ...]

Each run trains on the first 10,000 training images and is evaluated on the last 5,000, or the last 1,000 for ResNet.
"""

import argparse
import functools
import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.datasets import FashionMNIST
from torchvision.models import resnet18

from fer_kernels.nn import Abel, Gaussian, Kernel, Laplacian, Mixture, Polynomial, kernelize
from fer_kernels.nn.convert import LayerType

BASELINE_NAME = "standard"
CLASS_COUNT = 10
FEATURE_MAP_POSITIONS = 9  # three poolings reduce 28x28 to 3x3
HIDDEN_UNITS = 128
TRAIN_SAMPLE_COUNT = 10_000
TRAIN_BATCH_SIZE = 64
EVAL_BATCH_SIZE = 100
LEARNING_RATE = 1e-3
DEGREES = 2, 3, 4, 5

KERNEL_FACTORIES: dict[str, Callable[[], Kernel]] = {
    **{f"poly{degree}": functools.partial(Polynomial, degree) for degree in DEGREES},
    **{f"elementwise{degree}": functools.partial(Polynomial, degree, elementwise=True) for degree in DEGREES},
    "gaussian": Gaussian,
    "laplacian": Laplacian,
    "abel": Abel,
    "mixture": Mixture,
}


@dataclass(frozen=True)
class Trial:
    """A network, the type of its layers to replace, and the length of the run."""

    build_network: Callable[[], nn.Module]
    layer_type: LayerType
    epoch_count: int
    eval_sample_count: int = 5_000


def build_convnet(widths: list[int], pooled_block_indices: tuple[int, ...]) -> nn.Module:
    """Build one convolution block per width, with max pooling after the given blocks, and two dense layers."""
    layers: list[nn.Module] = []
    for index, (in_channels, out_channels) in enumerate(itertools.pairwise([1, *widths])):
        layers += [nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.BatchNorm2d(out_channels), nn.ReLU()]
        if index in pooled_block_indices:
            layers.append(nn.MaxPool2d(2))
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(widths[-1] * FEATURE_MAP_POSITIONS, HIDDEN_UNITS),
        nn.ReLU(),
        nn.Linear(HIDDEN_UNITS, CLASS_COUNT),
    )


def build_grayscale_resnet() -> nn.Module:
    """Build a ResNet-18 with one input channel."""
    network = resnet18(num_classes=CLASS_COUNT)
    network.conv1 = nn.Conv2d(1, 64, kernel_size=7, stride=2, padding=3, bias=False)
    return network


TRIALS = {
    "conv": Trial(lambda: build_convnet([16, 32, 32, 64, 64], (0, 1, 4)), "conv", epoch_count=1),
    "pool": Trial(lambda: build_convnet([16, 32, 64], (0, 1, 2)), "pool", epoch_count=3),
    "dense": Trial(lambda: build_convnet([16, 32, 64], (0, 1, 2)), "dense", epoch_count=3),
    "resnet": Trial(build_grayscale_resnet, "conv", epoch_count=1, eval_sample_count=1_000),
}


def run_trial(trial: Trial, kernel: Kernel | None, seed: int, images: Tensor, labels: Tensor) -> float:
    """Train and evaluate one network. Return its accuracy in percent, or NaN if a loss or a logit is not finite."""
    torch.manual_seed(seed)
    network = trial.build_network()
    if kernel is not None:
        kernelize(network, kernel, trial.layer_type, example=images[:2])
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    for _ in range(trial.epoch_count):
        for batch_indices in torch.randperm(TRAIN_SAMPLE_COUNT).split(TRAIN_BATCH_SIZE):
            loss = F.cross_entropy(network(images[batch_indices]), labels[batch_indices])
            if not loss.isfinite():
                return math.nan
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    eval_images, eval_labels = images[-trial.eval_sample_count :], labels[-trial.eval_sample_count :]
    network.eval()
    with torch.no_grad():
        logits = torch.cat([network(batch) for batch in eval_images.split(EVAL_BATCH_SIZE)])
    if not logits.isfinite().all():
        return math.nan
    return 100 * (logits.argmax(1) == eval_labels).float().mean().item()


def main() -> None:
    kernel_names = [BASELINE_NAME, *KERNEL_FACTORIES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the directory that contains FashionMNIST/raw")
    parser.add_argument("--seeds", type=int, default=3, help="number of seeds")
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--kernels", nargs="+", choices=kernel_names, default=kernel_names)
    args = parser.parse_args()
    torch.set_num_threads(1)
    dataset = FashionMNIST(args.root)
    images = dataset.data[:, None] / 255
    for trial_name, kernel_name in itertools.product(args.trials, args.kernels):
        kernel = None if kernel_name == BASELINE_NAME else KERNEL_FACTORIES[kernel_name]()
        trial = TRIALS[trial_name]
        accuracies = [run_trial(trial, kernel, seed, images, dataset.targets) for seed in range(args.seeds)]
        rounded_accuracies = [round(accuracy, 1) for accuracy in accuracies]
        print(f"{trial_name:7}{kernel_name:14}{statistics.fmean(accuracies):6.1f}  {rounded_accuracies}", flush=True)


if __name__ == "__main__":
    main()
