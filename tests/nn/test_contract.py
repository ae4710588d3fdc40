"""The contract of every kernel in every layer. To cover a new kernel, add it to `nn_reference`."""

import copy
import pickle
import shutil

import numpy as np
import pytest
import torch
from nn_reference import KERNELS, evaluate_layer
from torch import nn
from torch.testing import assert_close

from fer_kernels.nn import Abel, KernelLinear, KernelPool2d, Kervolution2d, blockwise, geometry
from fer_kernels.onnx_export import convert_to_onnx
from fer_kernels.onnx_sessions import open_session

INPUT_SHAPE = 3, 4, 5, 6
LAYER_FACTORIES = {
    "conv": lambda kernel: Kervolution2d(4, 3, 3, padding=1, kernel=kernel),
    "grouped": lambda kernel: Kervolution2d(4, 6, 2, stride=2, groups=2, bias=False, kernel=kernel),
    "pool": lambda kernel: KernelPool2d(4, 2, kernel=kernel),
    "shared-pool": lambda kernel: KernelPool2d(4, 3, 2, 1, kernel=kernel, weights="shared"),
    "local-pool": lambda kernel: KernelPool2d(4, 2, kernel=kernel, weights="location", input_size=INPUT_SHAPE[2:]),
    "dense": lambda kernel: KernelLinear(6, 5, kernel=kernel),
}
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
# Abel uses torch.cdist, which has no second derivative.
TWICE_DIFFERENTIABLE_KERNELS = [name for name, kernel in KERNELS.items() if not isinstance(kernel, Abel)]


def perturb_parameters(layer):
    """Add noise to all parameters, because equal initial values would hide an indexing error."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return layer


def compute_output_and_gradients(layer, x, forward=None):
    """Return the output of `forward` (default: `layer`) and a weighted sum's gradients for `x` and the parameters."""
    output = (forward or layer)(x)
    loss_weights = torch.linspace(-1, 2, output.numel(), dtype=output.dtype, device=output.device)
    loss = (output * loss_weights.reshape(output.shape)).sum()
    return output, *torch.autograd.grad(loss, [x, *layer.parameters()])


def make_functional(layer):
    """Return `layer` as a function of its input and its parameters."""
    parameter_names = [name for name, _ in layer.named_parameters()]

    def call_layer(x, *parameters):
        return torch.func.functional_call(layer, dict(zip(parameter_names, parameters, strict=True)), x)

    return call_layer


def assert_compiled_matches_eager(model, x, backend):
    torch.compiler.reset()
    compiled_model = torch.compile(model.to(x), backend=backend, fullgraph=True)
    actual = compute_output_and_gradients(model, x, compiled_model)
    assert_close(actual, compute_output_and_gradients(model, x), rtol=1e-3, atol=1e-3)


class ParallelLayers(nn.Module):
    """Concatenates the outputs of several layers, so that one compilation or export covers them all."""

    def __init__(self, kernels, layer_names=tuple(LAYER_FACTORIES)):
        super().__init__()
        self.layers = nn.ModuleList(
            perturb_parameters(LAYER_FACTORIES[name](kernel)) for kernel in kernels for name in layer_names
        )

    def forward(self, x):
        return torch.cat([layer(x).flatten(1) for layer in self.layers], dim=1)


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=KERNELS)
def kernel(request):
    torch.manual_seed(0)
    return KERNELS[request.param]


@pytest.fixture(params=LAYER_FACTORIES)
def layer_factory(request):
    return LAYER_FACTORIES[request.param]


@pytest.fixture
def layer(layer_factory, kernel, device):
    return perturb_parameters(layer_factory(kernel)).to(device, torch.float64)


@pytest.fixture
def x(kernel, device):
    """The input. It depends on `kernel`, which seeds the random number generator."""
    return (0.5 * torch.randn(INPUT_SHAPE, dtype=torch.float64)).to(device).requires_grad_()


@pytest.mark.parametrize("single_sample_blocks", [False, True])
def test_layer_output_and_gradients_match_reference(layer, x, single_sample_blocks, monkeypatch):
    if single_sample_blocks:
        monkeypatch.setattr(blockwise, "BLOCK_ELEMENTS", 1)
        monkeypatch.setattr(geometry, "L1_CHUNK_TERMS", 1)
    expected = compute_output_and_gradients(layer, x, lambda x: evaluate_layer(layer, x))
    assert_close(compute_output_and_gradients(layer, x), expected, rtol=1e-6, atol=1e-7)


def test_layer_passes_gradcheck(layer, x):
    inputs = x, *layer.parameters()
    assert torch.autograd.gradcheck(make_functional(layer), inputs, fast_mode=True, nondet_tol=1e-9)


@pytest.mark.parametrize("kernel", TWICE_DIFFERENTIABLE_KERNELS, indirect=True)
def test_layer_passes_gradgradcheck(layer, x):
    inputs = x, *layer.parameters()
    assert torch.autograd.gradgradcheck(make_functional(layer), inputs, fast_mode=True, nondet_tol=1e-9)


@pytest.mark.parametrize("value", [0.0, 0.25])
def test_layer_gradients_are_finite_at_zero_distance(layer, device, value):
    layer.float()
    nn.init.constant_(layer.weight, value)
    x = torch.full(INPUT_SHAPE, value, device=device, requires_grad=True)
    assert all(tensor.isfinite().all() for tensor in compute_output_and_gradients(layer, x))


def test_layer_is_independent_of_input_strides(layer, x):
    expected = compute_output_and_gradients(layer, x)
    strided = x.detach().repeat_interleave(2, 3)[..., ::2]
    channels_last = x.detach().to(memory_format=torch.channels_last)
    column_major = x.detach().mT.contiguous().mT
    for noncontiguous in (strided, channels_last, column_major):
        assert not noncontiguous.is_contiguous()
        assert_close(compute_output_and_gradients(layer, noncontiguous.requires_grad_()), expected)


def test_layer_accepts_unbatched_input(layer, x):
    assert_close(layer(x[0]), layer(x)[0])


def test_layer_accepts_empty_batch(layer, x):
    assert layer(x[:0]).shape == (0, *layer(x).shape[1:])


def test_layer_supports_inference_mode(layer, x):
    with torch.inference_mode():
        actual = layer(x)
    assert_close(actual, layer(x))


def test_layer_supports_repeated_backward_after_inplace_activation(layer, x):
    loss = layer(x).relu_().sum()
    first_gradients = torch.autograd.grad(loss, x, retain_graph=True)
    assert_close(torch.autograd.grad(loss, x), first_gradients)


def test_layer_does_not_modify_input(layer, x):
    expected = x.detach().clone()
    layer(x).relu_().sum().backward()
    assert torch.equal(x, expected)


def test_layer_round_trips_through_state_dict(layer, layer_factory, kernel, x):
    restored_layer = layer_factory(kernel).to(x)
    restored_layer.load_state_dict(layer.state_dict())
    assert torch.equal(restored_layer(x), layer(x))


def test_layer_supports_deepcopy(layer, x):
    assert torch.equal(copy.deepcopy(layer)(x), layer(x))


def test_layer_round_trips_through_pickle(layer, x):
    assert torch.equal(pickle.loads(pickle.dumps(layer))(x), layer(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_layer_supports_autocast(layer, x, device, dtype):
    layer, x = layer.float(), x.detach().float().requires_grad_()
    expected = layer(x)
    with torch.autocast(device, dtype):
        output = layer(x.to(dtype))
    gradients = torch.autograd.grad(output.float().mean(), [x, *layer.parameters()])
    assert_close(output.float(), expected, rtol=0.05, atol=0.1)
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_layer_compiles_without_graph_breaks(kernel, x):
    assert_compiled_matches_eager(ParallelLayers([kernel]), x, "aot_eager")


@pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
def test_layer_compiles_with_inductor(device):
    torch.manual_seed(0)
    kernels = [KERNELS["mixture-normalized"], KERNELS["elementwise3-unnormalized"]]
    x = torch.randn(INPUT_SHAPE).to(device).requires_grad_()
    assert_compiled_matches_eager(ParallelLayers(kernels, ["conv", "pool", "dense"]), x, "inductor")


def test_onnx_export_matches_torch_at_any_batch_size(kernel):
    model = ParallelLayers([kernel])
    session = open_session(convert_to_onnx(model, torch.randn(INPUT_SHAPE), ["x", "y"]).SerializeToString())
    for batch_size in (1, 5):
        x = 0.5 * torch.randn(batch_size, *INPUT_SHAPE[1:])
        x[1:2] = 0  # all-zero patches are common after a ReLU
        np.testing.assert_allclose(session.run(None, {"x": x.numpy()})[0], model(x).detach(), rtol=2e-5, atol=2e-5)


def test_layer_supports_vmap(kernel):
    # vmap does not support the activation checkpointing in Abel's convolution.
    layer = KernelPool2d(4, kernel=kernel) if isinstance(kernel, Abel) else Kervolution2d(4, 3, 3, kernel=kernel)
    batches = torch.randn(2, *INPUT_SHAPE)
    expected = torch.stack([layer(batch) for batch in batches])
    assert_close(torch.vmap(layer)(batches), expected, rtol=1e-4, atol=1e-4)
