"""Tests of `kernelize`."""

import pytest
import torch
import torch.nn.functional as F
from nn_reference import NORMALIZED_KERNELS
from torch import nn
from torch.testing import assert_close
from torchvision.models import resnet18

from fer_kernels.nn import Dot, KernelLinear, KernelPool2d, Kervolution2d, Polynomial, kernelize


@pytest.fixture
def network():
    """A network for (N, 1, 8, 8) inputs, with three layers of each replaceable type."""
    blocks = [
        nn.Sequential(nn.Conv2d(channels, channels + 1, 3, padding=1), nn.BatchNorm2d(channels + 1), nn.MaxPool2d(2))
        for channels in (1, 2, 3)
    ]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 2))


def test_kernelize_with_dot_preserves_resnet_output():
    resnet, x = resnet18().eval(), torch.randn(2, 3, 32, 32)
    expected = resnet(x)
    kernelize(resnet, Dot(), "conv")
    kernelize(resnet, Dot(), "dense")
    assert sum(isinstance(layer, Kervolution2d | KernelLinear) for layer in resnet.modules()) == 21
    assert_close(resnet(x), expected)


@pytest.mark.parametrize("layers", ["conv", "dense"])
def test_kernelize_reuses_parameter_objects(network, layers):
    original_parameters = list(network.parameters())
    kernelize(network, Dot(), layers)
    assert all(actual is expected for actual, expected in zip(network.parameters(), original_parameters, strict=True))


@pytest.mark.parametrize("layers", ["conv", "pool", "dense"])
@pytest.mark.parametrize("training", [False, True])
def test_kernelize_preserves_training_mode(network, layers, training):
    kernelize(network.train(training), layers=layers, example=torch.ones(1, 1, 8, 8))
    assert {layer.training for layer in network.modules()} == {training}


@pytest.mark.parametrize(
    ("where", "expected_replaced"),
    [("first", [True, False, False]), ("last", [False, False, True]), ("all", [True, True, True])],
)
@pytest.mark.parametrize(
    ("layers", "layer_class"), [("conv", nn.Conv2d), ("pool", nn.MaxPool2d | KernelPool2d), ("dense", nn.Linear)]
)
def test_kernelize_replaces_selected_layers(network, layers, layer_class, where, expected_replaced):
    kernelize(network, Polynomial(), layers, where)
    replaced = [hasattr(layer, "kernel") for layer in network.modules() if isinstance(layer, layer_class)]
    assert replaced == expected_replaced
    assert network(torch.randn(2, 1, 8, 8)).shape == (2, 2)


def test_kernelize_infers_pooling_channels_from_example(network):
    kernelize(network, layers="pool", example=torch.ones(1, 1, 8, 8))
    assert [network[block_index][2].weight.shape for block_index in range(3)] == [(2, 2, 2), (3, 2, 2), (4, 2, 2)]


def test_kernelize_does_not_update_batch_norm_statistics(network):
    kernelize(network, layers="pool", example=torch.ones(1, 1, 8, 8))
    assert network[0][1].num_batches_tracked == 0


def test_kernelize_preserves_layer_sharing():
    conv = nn.Conv2d(2, 2, 1)
    network = kernelize(nn.Sequential(conv, conv))
    assert network[0] is network[1]
    assert isinstance(network[1], Kervolution2d)


def test_kernelize_returns_replacement_of_root_layer():
    assert isinstance(kernelize(nn.Conv2d(2, 2, 1)), Kervolution2d)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"layers": "norm"}, "layers"),
        ({"where": "middle"}, "where"),
        ({"layers": "pool", "weights": "channel"}, "example"),
    ],
)
def test_kernelize_rejects_invalid_argument(network, arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        kernelize(network, **arguments)


@pytest.mark.parametrize("kernel", [*NORMALIZED_KERNELS.values(), Polynomial(5)], ids=repr)
def test_kernelized_resnet_trains_without_overflow(kernel):
    torch.manual_seed(0)
    resnet = kernelize(resnet18(num_classes=4), kernel)
    x, labels = torch.randn(8, 3, 16, 16), torch.arange(8) % 4
    optimizer = torch.optim.Adam(resnet.parameters(), lr=1e-4, fused=True)
    for _ in range(3):
        loss = F.cross_entropy(resnet(x), labels)
        assert loss.isfinite()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert resnet.conv1.weight.grad.abs().sum() > 0
    assert resnet.eval()(10 * x).isfinite().all()
