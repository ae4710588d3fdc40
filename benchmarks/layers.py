"""Measure the time and peak memory of kernel layers, relative to the standard layers in the same run.

    python benchmarks/layers.py [--device cuda] [--batch 32] [--widths 16 32 64] [--slow]

Each result is the sum over the five layers of a Model-2 with 100x100 inputs, whose widths double from the first layer.
It covers the forward and backward passes, including the input's gradient, on one thread, in channels_last format.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fer_kernels.nn import Abel, Gaussian, KernelLinear, KernelPool2d, Kervolution2d, Laplacian, Mixture, Polynomial

LayerFactory = Callable[[int, int], nn.Module]  # takes the input and output channel counts
BroadcastKernel = Callable[[Tensor, Tensor], Tensor]

BASELINE_NAME = "standard"
INPUT_SIZES = 100, 50, 25, 12, 6
IMAGE_CHANNELS = 3
# The shape of Model-2's first dense layer: the 3x3 positions of the last feature map, and the hidden units.
FEATURE_MAP_POSITIONS = 9
HIDDEN_UNITS = 128
# The slow benchmarks use the smallest width and small batches, because unfolding needs much more time and memory.
SLOW_FIRST_WIDTH = 16
UNFOLD_BATCH_SIZE = 4
UNFOLD_REPEAT_COUNT = 3
ABEL_CASES = ("pool", 32), ("dense", 32), ("conv", 2), ("conv", 8)  # (layer type, batch size)

KERNELS = {
    "polynomial": Polynomial(),
    "unnormalized-polynomial": Polynomial(normalize=False),
    "published-polynomial": Polynomial(elementwise=True, normalize=False),
    "gaussian": Gaussian(),
    "unnormalized-gaussian": Gaussian(normalize=False),
    "laplacian": Laplacian(),
    "mixture": Mixture(),
    "abel": Abel(),
}
BROADCAST_KERNELS: dict[str, BroadcastKernel] = {
    "polynomial": lambda x, weight: ((x * weight).sum(2) + 1) ** 3,
    "published-polynomial": lambda x, weight: ((x * weight + 1) ** 3).sum(2),
    "gaussian": lambda x, weight: torch.exp(-((x - weight) ** 2).sum(2) / (2 * 0.9**2)),
}


@dataclass
class Measurement:
    """The cost of a forward and backward pass, summed over layers."""

    seconds: float = 0.0
    peak_bytes: int = 0


class UnfoldKervolution(nn.Conv2d):
    """A 3x3 kervolution that unfolds the patches and broadcasts them over the filters, as public implementations do."""

    def __init__(self, in_channels: int, out_channels: int, kernel_fn: BroadcastKernel) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=False)
        self.kernel_fn = kernel_fn

    def forward(self, x: Tensor) -> Tensor:
        patches = F.unfold(x, 3, padding=1)[:, None]
        return self.kernel_fn(patches, self.weight.flatten(1)[:, :, None]).unflatten(2, x.shape[2:])


def build_layer(layer_type: str, name: str, in_channels: int, out_channels: int) -> nn.Module:
    """Build the standard layer if `name` is `BASELINE_NAME`, and otherwise a layer with the kernel `KERNELS[name]`."""
    kernel = None if name == BASELINE_NAME else KERNELS[name]
    match layer_type, kernel:
        case "conv", None:
            return nn.Conv2d(in_channels, out_channels, 3, padding=1)
        case "conv", _:
            return Kervolution2d(in_channels, out_channels, 3, padding=1, kernel=kernel)
        case "pool", None:
            return nn.MaxPool2d(2)
        case "pool", _:
            return KernelPool2d(out_channels, 2, kernel=kernel)
        case _, None:
            return nn.Linear(in_channels, out_channels)
        case _:
            return KernelLinear(in_channels, out_channels, kernel=kernel)


def get_layer_factories(layer_type: str, names: list[str]) -> dict[str, LayerFactory]:
    """Return a `build_layer` factory for each name."""
    return {name: functools.partial(build_layer, layer_type, name) for name in names}


def build_timed_step(layer: nn.Module, x: Tensor) -> Callable[[], float]:
    """Return a function that runs one forward and backward pass and returns its duration in seconds."""
    layer.to(x.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    with torch.no_grad():
        grad_output = torch.randn_like(layer(x))

    def run_step() -> float:
        start_time = time.perf_counter()
        torch.autograd.grad(layer(x), [x, *layer.parameters()], grad_output)
        if x.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start_time

    return run_step


def measure_peak_bytes(run_step: Callable[[], float], device: str) -> int:
    """Return the peak memory that `run_step` allocates, excluding its inputs."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        run_step()
        return torch.cuda.max_memory_allocated() - initial_bytes
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        run_step()
    memory_events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    memory_events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in memory_events))


def measure_layers(
    layer_type: str,
    factories: dict[str, LayerFactory],
    first_width: int,
    batch_size: int,
    device: str,
    repeat_count: int,
) -> dict[str, Measurement]:
    """Measure each factory's layers. The timings are interleaved, so that system load affects all factories equally."""
    measurements = {name: Measurement() for name in factories}
    widths = [IMAGE_CHANNELS, *(first_width * 2**index for index in range(len(INPUT_SIZES)))]
    for input_size, (in_channels, out_channels) in zip(INPUT_SIZES, itertools.pairwise(widths), strict=True):
        if layer_type == "dense":
            in_channels, out_channels = FEATURE_MAP_POSITIONS * out_channels, HIDDEN_UNITS
            x = torch.randn(batch_size, in_channels, device=device)
        else:
            channels = out_channels if layer_type == "pool" else in_channels
            x = torch.randn(batch_size, channels, input_size, input_size, device=device)
            x = x.to(memory_format=torch.channels_last)
        x.requires_grad_()
        steps = {name: build_timed_step(factory(in_channels, out_channels), x) for name, factory in factories.items()}
        for name, run_step in steps.items():
            measurements[name].peak_bytes += measure_peak_bytes(run_step, device)
        repetitions = [{name: run_step() for name, run_step in steps.items()} for _ in range(repeat_count)]
        for name in steps:
            measurements[name].seconds += statistics.median(durations[name] for durations in repetitions)
    return measurements


def benchmark_kernels(
    kernel_names: list[str], first_widths: list[int], batch_size: int, device: str, repeat_count: int
) -> None:
    """Print each kernel's time and memory relative to the standard layer."""
    for layer_type, first_width in itertools.product(("conv", "pool", "dense"), first_widths):
        factories = get_layer_factories(layer_type, [BASELINE_NAME, *kernel_names])
        measurements = measure_layers(layer_type, factories, first_width, batch_size, device, repeat_count)
        baseline = measurements.pop(BASELINE_NAME)
        print(
            f"\n{layer_type}, first width {first_width}, batch size {batch_size}: "
            f"the standard layers take {baseline.seconds * 1e3:.1f} ms"
        )
        for name, measurement in measurements.items():
            time_ratio = measurement.seconds / baseline.seconds
            memory_ratio = measurement.peak_bytes / baseline.peak_bytes
            print(f"  {name:24} time {time_ratio:5.2f}x   memory {memory_ratio:5.2f}x")


def benchmark_unfold(device: str) -> None:
    """Print the speedup of `Kervolution2d` over `UnfoldKervolution`."""
    print(f"\nconv, first width {SLOW_FIRST_WIDTH}, batch size {UNFOLD_BATCH_SIZE}")
    for name, kernel_fn in BROADCAST_KERNELS.items():
        factories = get_layer_factories("conv", [name])
        factories["unfold"] = functools.partial(UnfoldKervolution, kernel_fn=kernel_fn)
        measurements = measure_layers(
            "conv", factories, SLOW_FIRST_WIDTH, UNFOLD_BATCH_SIZE, device, UNFOLD_REPEAT_COUNT
        )
        speedup = measurements["unfold"].seconds / measurements[name].seconds
        print(f"  {name:24} {speedup:5.0f}x faster than unfold and broadcast")


def benchmark_abel(device: str) -> None:
    """Print the Abel kernel's relative time and additional memory."""
    print(f"\nabel, first width {SLOW_FIRST_WIDTH}")
    for layer_type, batch_size in ABEL_CASES:
        factories = get_layer_factories(layer_type, [BASELINE_NAME, "abel"])
        measurements = measure_layers(layer_type, factories, SLOW_FIRST_WIDTH, batch_size, device, repeat_count=1)
        baseline, abel = measurements[BASELINE_NAME], measurements["abel"]
        time_ratio = abel.seconds / baseline.seconds
        extra_megabytes = (abel.peak_bytes - baseline.peak_bytes) / 1e6
        print(f"  {layer_type}, batch size {batch_size}: time {time_ratio:.1f}x, memory {extra_megabytes:+.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--batch", type=int, default=32, help="batch size")
    parser.add_argument("--widths", type=int, nargs="*", default=[16, 32, 64], help="widths of the first layer")
    parser.add_argument("--kernels", nargs="+", choices=KERNELS, default=[name for name in KERNELS if name != "abel"])
    parser.add_argument("--repeats", type=int, default=5, help="number of timings per layer")
    parser.add_argument("--slow", action="store_true", help="also measure Abel and the unfold-and-broadcast method")
    args = parser.parse_args()
    torch.set_num_threads(1)
    benchmark_kernels(args.kernels, args.widths, args.batch, args.device, args.repeats)
    if args.slow:
        benchmark_unfold(args.device)
        benchmark_abel(args.device)


if __name__ == "__main__":
    main()
