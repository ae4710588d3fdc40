"""Tests of the layers' arguments, and of behavior specific to one kernel."""

import itertools
import math
import random

import pytest
import torch
import torch.nn.functional as F
from nn_reference import KERNELS, evaluate_layer
from torch import nn
from torch.testing import assert_close

from fer_kernels.nn import (
    Abel,
    Dot,
    Gaussian,
    Kernel,
    KernelLinear,
    KernelPool2d,
    Kervolution2d,
    Laplacian,
    Mixture,
    Polynomial,
)

RANDOM_CASE_COUNT = 60

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


class ScaledTanh(Kernel):
    """A user-defined kernel: `tanh(gain x.w)`."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(2.0))

    def forward(self, x, weight, geometry):
        return torch.tanh(geometry.per_filter(self.gain) * geometry.dot(x, weight))


def sample_int_pair(rng, low, high):
    return rng.randint(low, high), rng.randint(low, high)


def get_parameter_ids(module):
    return {id(parameter) for parameter in module.parameters()}


@pytest.fixture(params=range(RANDOM_CASE_COUNT))
def rng(request):
    torch.manual_seed(request.param)
    return random.Random(request.param)


@pytest.fixture
def random_kernel(rng):
    """A kernel from `KERNELS` or, in a quarter of the cases, a polynomial with random arguments."""
    polynomial = Polynomial(
        degree=rng.randint(1, 7),
        offset=rng.uniform(0.2, 2),
        elementwise=rng.random() < 0.5,
        normalize=rng.random() < 0.5,
    )
    return rng.choice([*KERNELS.values(), *[polynomial] * 5])


@pytest.fixture
def conv_case(rng):
    """Random Conv2d arguments and a matching input."""
    groups = rng.randint(1, 3)
    padding = rng.choice(["same", "valid", sample_int_pair(rng, 0, 2)])
    arguments = {
        "in_channels": groups * rng.randint(1, 3),
        "out_channels": groups * rng.randint(1, 3),
        "kernel_size": sample_int_pair(rng, 1, 4),
        "stride": 1 if padding == "same" else sample_int_pair(rng, 1, 3),
        "padding": padding,
        "dilation": sample_int_pair(rng, 1, 2),
        "groups": groups,
        "bias": rng.random() < 0.5,
        "padding_mode": rng.choice(["zeros", "reflect", "replicate", "circular"]),
        "dtype": torch.float64,
    }
    x = torch.randn(rng.randint(1, 3), arguments["in_channels"], *sample_int_pair(rng, 7, 11), dtype=torch.float64)
    return arguments, x


@pytest.fixture
def pool_case(rng):
    """Random pooling window arguments and a matching input."""
    window_size, input_size, channels = sample_int_pair(rng, 2, 3), sample_int_pair(rng, 4, 9), rng.randint(1, 4)
    arguments = {
        "kernel_size": window_size,
        "stride": rng.choice([None, sample_int_pair(rng, 1, 3)]),
        "padding": sample_int_pair(rng, 0, 1),
    }
    return arguments, torch.randn(2, channels, *input_size, dtype=torch.float64)


def test_kervolution_matches_reference_for_random_arguments(random_kernel, conv_case):
    arguments, x = conv_case
    layer = Kervolution2d(**arguments, kernel=random_kernel)
    assert_close(layer(x), evaluate_layer(layer, x), rtol=1e-6, atol=1e-5)


def test_kervolution_with_dot_matches_conv2d(conv_case):
    arguments, x = conv_case
    conv, kervolution = nn.Conv2d(**arguments), Kervolution2d(**arguments, kernel=Dot())
    kervolution.load_state_dict(conv.state_dict())
    assert_close(kervolution(x), conv(x))


def test_kernel_pool_matches_reference_for_random_arguments(rng, random_kernel, pool_case):
    arguments, x = pool_case
    weights = rng.choice(["channel", "shared", "location"])
    layer = KernelPool2d(
        x.shape[1], **arguments, kernel=random_kernel, weights=weights, input_size=x.shape[2:], dtype=x.dtype
    )
    nn.init.normal_(layer.weight, std=0.3)
    assert_close(layer(x), evaluate_layer(layer, x), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_kernel_pool_with_dot_initially_matches_avg_pool2d(pool_case, ceil_mode):
    arguments, x = pool_case
    layer = KernelPool2d(x.shape[1], **arguments, kernel=Dot(), ceil_mode=ceil_mode, dtype=x.dtype)
    expected = F.avg_pool2d(x, **arguments, ceil_mode=ceil_mode, divisor_override=math.prod(arguments["kernel_size"]))
    assert_close(layer(x), expected)


@pytest.mark.parametrize("leading_shape", [(), (2,), (2, 3), (2, 1, 3, 2)])
def test_kernel_linear_accepts_any_leading_dimensions(leading_shape):
    layer, x = KernelLinear(5, 3, kernel=Mixture()), torch.randn(*leading_shape, 5)
    assert_close(layer(x), evaluate_layer(layer, x))


def test_polynomial_kervolution_equals_convolution_of_monomial_features():
    """Perez's identity: the layer is a fixed feature map, the monomials of each patch, followed by a convolution."""
    torch.manual_seed(0)
    layer = Kervolution2d(1, 3, 2, bias=False, kernel=Polynomial(3, 0.3, normalize=False), dtype=torch.float64)
    x = torch.randn(2, 1, 5, 5, dtype=torch.float64)
    patches = F.pad(F.unfold(x, 2), (0, 0, 0, 1), value=1.0)
    filters = F.pad(layer.weight.flatten(1), (0, 1), value=0.3)
    monomials = [list(indices) for indices in itertools.product(range(5), repeat=3)]
    features = torch.stack([patches[:, indices].prod(1) for indices in monomials], 1).unflatten(2, (4, 4))
    weights = torch.stack([filters[:, indices].prod(1) for indices in monomials], 1)
    assert_close(layer(x), F.conv2d(features, weights[:, :, None, None]))


def test_normalized_polynomial_saturates_for_large_inputs():
    layer = KernelLinear(4, 3, kernel=Polynomial(degree=5))
    max_base = 1 + 6 / 5  # offset + 6 / degree
    assert 45 < layer(20 * torch.randn(64, 4)).abs().max() < max_base**5 + 2


def test_normalized_polynomial_gradient_matches_reference_when_saturated():
    layer = KernelLinear(4, 3, kernel=Polynomial(degree=5))
    x = (20 * torch.randn(64, 4)).requires_grad_()
    expected = torch.autograd.grad(evaluate_layer(layer, x).sum(), x)
    assert_close(torch.autograd.grad(layer(x).sum(), x), expected, rtol=1e-4, atol=1e-4)


def test_polynomial_offset_has_initial_value():
    layer = KernelLinear(2, 2, kernel=Polynomial(offset=0.3, normalize=False))
    assert_close(layer.kernel.offset, torch.full((2,), 0.3))


def test_polynomial_offset_stays_positive_after_large_update():
    layer = KernelLinear(2, 2, kernel=Polynomial(offset=0.3, normalize=False))
    layer(torch.zeros(1, 2)).sum().backward()
    torch.optim.SGD(layer.kernel.parameters(), lr=1e9).step()
    assert ((layer.kernel.offset > 0) & (layer.kernel.offset < 1e-3)).all()


def test_layer_copies_kernel_parameters():
    kernel = Mixture()
    conv, dense = Kervolution2d(1, 2, 3, kernel=kernel), KernelLinear(2, 5, kernel=kernel)
    assert get_parameter_ids(conv).isdisjoint(get_parameter_ids(dense) | get_parameter_ids(kernel))


def test_layer_expands_scalar_kernel_parameters_per_filter():
    assert Kervolution2d(1, 2, 3, kernel=Mixture()).kernel.gate.shape == (2,)
    assert KernelLinear(2, 5, kernel=Mixture()).kernel.polynomial.offset.shape == (5,)


def build_three_layer_network(kernel):
    return nn.Sequential(
        Kervolution2d(1, 2, 1, kernel=kernel), KernelPool2d(2, kernel=kernel), KernelLinear(2, 5, kernel=kernel)
    )


def test_shared_kernel_has_one_set_of_scalar_parameters():
    network = build_three_layer_network(Mixture().shared())
    assert sum(parameter.ndim == 0 for parameter in network.parameters()) == 2


def test_shared_kernel_receives_gradients():
    kernel = Mixture().shared()
    build_three_layer_network(kernel)(torch.randn(1, 1, 4, 4)).sum().backward()
    assert kernel.logit.grad != 0


def test_custom_kernel_works_in_kervolution():
    layer, x = Kervolution2d(3, 5, 1, kernel=ScaledTanh()), torch.randn(2, 3, 4, 4)
    assert_close(layer(x), torch.tanh(2 * F.conv2d(x, layer.weight)) + layer.bias[:, None, None])


def test_custom_kernel_works_in_kernel_linear():
    layer, x = KernelLinear(4, 2, kernel=ScaledTanh()), torch.randn(2, 3, 4, 4)
    assert_close(layer(x), torch.tanh(2 * F.linear(x, layer.weight)) + layer.bias)


def test_custom_kernel_works_in_kernel_pool():
    layer, x = KernelPool2d(3, kernel=ScaledTanh()), torch.randn(2, 3, 4, 4)
    assert_close(layer(x), torch.tanh(2 * F.avg_pool2d(x, 2)))


@pytest.mark.parametrize(
    ("parameter_name", "invalid_call"),
    [
        ("degree", lambda: Polynomial(degree=0)),
        ("degree", lambda: Mixture(degree=2.5)),
        ("offset", lambda: Polynomial(offset=-1)),
        ("sigma", lambda: Gaussian(sigma=0)),
        ("sigma", lambda: Mixture(sigma=math.nan)),
        ("logit", lambda: Mixture(logit=math.inf)),
        ("alpha", lambda: Laplacian(alpha=0)),
        ("alpha", lambda: Abel(alpha=-1)),
        ("kernel", lambda: KernelLinear(2, 2, kernel=Polynomial)),
        ("groups", lambda: Kervolution2d(3, 4, 1, groups=2)),
        ("stride", lambda: Kervolution2d(3, 4, 1, stride=0)),
        ("in_channels", lambda: Kervolution2d(3, 4, 1)(torch.zeros(1, 2, 4, 4))),
        ("in_features", lambda: KernelLinear(3, 4)(torch.zeros(3, 2))),
        ("channels", lambda: KernelPool2d(3, weights="shared")(torch.zeros(1, 2, 4, 4))),
        ("channels", lambda: KernelPool2d(None)),
        ("kernel_size", lambda: KernelPool2d(1, 3)(torch.zeros(1, 1, 2, 2))),
        ("padding", lambda: KernelPool2d(1, padding=-1)),
        ("weights", lambda: KernelPool2d(1, weights="each")),
        ("input_size", lambda: KernelPool2d(1, weights="location")),
        ("input_size", lambda: KernelPool2d(1, weights="location", input_size=4)(torch.zeros(1, 1, 6, 6))),
    ],
)
def test_invalid_argument_error_names_parameter(parameter_name, invalid_call):
    with pytest.raises((ValueError, TypeError), match=parameter_name):
        invalid_call()
