"""Tests of the network classes."""

import pytest
import torch
from torch import nn

from fer_kernels.models import Backbone, LeNet, Model1, Model2
from fer_kernels.nn import Gaussian, KernelLinear, KernelPool2d, Kervolution2d, Mixture, Polynomial

# The convolution weights, and the weights and biases of both dense layers.
LENET_BASE_PARAMETER_COUNT = 10 * 9 + 20 * 90 + 981 * 320 + 321 * 10


def count_layers(network, layer_class):
    return sum(isinstance(layer, layer_class) for layer in network.modules())


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("where", "block_count", "dense_count"), [("first", 1, 1), ("last", 1, 1), ("everywhere", 5, 2)]
)
def test_model2_replaces_selected_layers(where, block_count, dense_count):
    network = Model2(
        num_classes=5,
        widths=(4,) * 5,
        conv_kernel=Polynomial(),
        conv_where=where,
        pool_kernel=Gaussian(),
        pool_where=where,
        pool_weights="location",
        dense_kernel=Mixture(),
        dense_where=where,
    )
    assert count_layers(network, Kervolution2d) == block_count
    assert count_layers(network, KernelPool2d) == block_count
    assert count_layers(network, KernelLinear) == dense_count
    assert network(torch.rand(2, 3, 100, 100)).shape == (2, 5)


def test_model1_has_two_convolutions():
    assert count_layers(Model1(), nn.Conv2d) == 2


@pytest.mark.parametrize(("arguments", "expected_count"), [({}, 3), ({"relu": False}, 1)])
def test_model1_relu_controls_block_activations(arguments, expected_count):
    assert count_layers(Model1(**arguments), nn.ReLU) == expected_count


def test_standardize_features_removes_constant_term_of_polynomial_pooling():
    kernel, images = Polynomial(elementwise=True, normalize=False), torch.rand(8, 1, 28, 28)
    raw_features = Model1(pool_kernel=kernel, standardize_features=False).body[:2](images)
    standardized_features = Model1(pool_kernel=kernel, standardize_features=True).body[:2](images)
    assert raw_features.mean() > 4
    assert standardized_features.mean().abs() < 1e-3


def test_lenet_parameter_count_matches_perez():
    conv_bias_count = 10 + 20
    assert count_parameters(LeNet()) == LENET_BASE_PARAMETER_COUNT + conv_bias_count


def test_lenet_with_mixture_has_one_offset_one_logit_and_no_conv_bias():
    assert count_parameters(LeNet(conv_kernel=Mixture())) == LENET_BASE_PARAMETER_COUNT + 2


@pytest.mark.parametrize(
    ("name", "up_to"), [("resnet18", None), ("resnet18", "layer2.0"), ("efficientnet_b0", "blocks.2")]
)
def test_backbone_supports_kernel_layers(name, up_to):
    network = Backbone(
        3, name, up_to=up_to, size=32, conv_kernel=Gaussian(), conv_where="last", dense_kernel=Polynomial()
    )
    assert count_layers(network, Kervolution2d) == 1
    assert count_layers(network, KernelLinear) == 1
    assert network(torch.rand(2, 1, 50, 50)).shape == (2, 3)


@pytest.mark.parametrize(("parameter_name", "value"), [("name", "local-dir:."), ("up_to", "layer9")])
def test_backbone_rejects_invalid_argument(parameter_name, value):
    with pytest.raises(ValueError, match=parameter_name):
        Backbone(**{parameter_name: value})
