"""Write docs/images/kernels.png: each kernel's output for a two-dimensional input and a fixed filter."""

import functools
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fer_kernels.nn import Abel, Dot, Gaussian, Kernel, KernelLinear, Laplacian, Mixture, Polynomial

OUTPUT_PATH = Path(__file__).parent / "images/kernels.png"
FILTER_WEIGHTS = (1.0, 0.5)
INPUT_LIMIT = 2
GRID_SIZE = 161
CONTOUR_LEVEL_COUNT = 22
KERNEL_FACTORIES: dict[str, Callable[..., Kernel]] = {
    "Dot": Dot,
    "Polynomial": Polynomial,
    "Polynomial,\nelementwise": functools.partial(Polynomial, elementwise=True),
    "Gaussian": Gaussian,
    "Laplacian": Laplacian,
    "Abel": Abel,
    "Mixture": Mixture,
}


def plot_kernel(axes: Axes, kernel: Kernel) -> None:
    """Draw a contour plot of the kernel's output, and mark the filter with a cross."""
    coordinates = torch.linspace(-INPUT_LIMIT, INPUT_LIMIT, GRID_SIZE)
    inputs = torch.stack(torch.meshgrid(coordinates, coordinates, indexing="xy"), -1)
    layer = KernelLinear(2, 1, bias=False, kernel=kernel).requires_grad_(False)
    layer.weight.copy_(torch.tensor(FILTER_WEIGHTS))
    outputs = layer(inputs)[..., 0]
    levels = torch.linspace(-1, 1, CONTOUR_LEVEL_COUNT) * outputs.abs().max()
    axes.contourf(coordinates, coordinates, outputs, levels, cmap="RdBu_r", extend="both")
    axes.plot(*FILTER_WEIGHTS, "k+")
    ticks = [-INPUT_LIMIT, 0, INPUT_LIMIT]
    axes.set(aspect="equal", xticks=ticks, yticks=ticks)


def main() -> None:
    figure = Figure((12, 4), layout="constrained")
    axes_grid = figure.subplots(2, len(KERNEL_FACTORIES), sharex=True, sharey=True)
    axes_grid[0, 0].set_ylabel("unnormalized", size="large")
    axes_grid[1, 0].set_ylabel("normalized", size="large")
    for (top_axes, bottom_axes), (title, factory) in zip(axes_grid.T, KERNEL_FACTORIES.items(), strict=True):
        top_axes.set_title(title)
        plot_kernel(top_axes, factory(normalize=False))
        plot_kernel(bottom_axes, factory(normalize=True))
    figure.savefig(OUTPUT_PATH, dpi=80)


if __name__ == "__main__":
    main()
