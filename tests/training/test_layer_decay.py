import functools

import pytest
import torch

from fer_kernels.errors import UserError
from fer_kernels.models import Backbone
from fer_kernels.nn import Polynomial
from fer_kernels.training import Classifier

ADAMW = functools.partial(torch.optim.AdamW, lr=0.8, weight_decay=0.3)
NETWORK_FACTORIES = {
    "transformer": lambda: Backbone(name="test_vit", size=32),
    "convnext": lambda: Backbone(name="test_convnext", size=32),
    "resnet": lambda: Backbone(name="test_resnet", size=32, dense_kernel=Polynomial()),
}


def get_groups_by_name(network, layer_decay):
    """Map each parameter's name to its optimizer group."""
    optimizer = Classifier(network, layer_decay=layer_decay).build_optimizer(ADAMW)
    groups = {parameter: group for group in optimizer.param_groups for parameter in group["params"]}
    return {name: groups[parameter] for name, parameter in network.named_parameters()}


@pytest.fixture(scope="module")
def transformer_groups():
    return get_groups_by_name(NETWORK_FACTORIES["transformer"](), layer_decay=0.5)


def test_layer_decay_scales_learning_rate_per_transformer_block(transformer_groups):
    names = ["head.weight", "blocks.5.mlp.fc1.weight", "blocks.4.attn.qkv.weight", "blocks.0.norm1.bias", "pos_embed"]
    learning_rates = [transformer_groups[f"body.{name}"]["lr"] for name in names]
    assert learning_rates == pytest.approx([0.8, 0.4, 0.2, 0.8 / 2**6, 0.8 / 2**7])


def test_layer_decay_applies_weight_decay_only_to_weight_matrices(transformer_groups):
    names = ["blocks.0.attn.qkv.weight", "blocks.0.attn.qkv.bias", "blocks.0.norm1.weight", "pos_embed"]
    assert [transformer_groups[f"body.{name}"]["weight_decay"] for name in names] == [0.3, 0, 0, 0]


@pytest.mark.parametrize("name", NETWORK_FACTORIES)
def test_layer_decay_increases_learning_rate_toward_head(name):
    groups = get_groups_by_name(NETWORK_FACTORIES[name](), layer_decay=0.5)
    learning_rates = [group["lr"] for group in groups.values()]
    assert learning_rates == sorted(learning_rates)
    assert learning_rates[0] < learning_rates[-1] == 0.8


def test_layer_decay_trains_parameters_outside_body():
    network = NETWORK_FACTORIES["resnet"]()
    network.scale = torch.nn.Parameter(torch.ones(()))
    assert get_groups_by_name(network, layer_decay=0.5)["scale"]["lr"] == 0.8


def test_layer_decay_applies_to_default_optimizer():
    optimizer = Classifier(NETWORK_FACTORIES["transformer"](), layer_decay=0.5).configure_optimizers()
    assert (optimizer.param_groups[0]["lr"], optimizer.param_groups[-1]["lr"]) == (1e-3, 1e-3 / 2**7)


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["--model.layer_decay=1.5"], "0 < layer_decay <= 1, got 1.5"),
        (["--model.layer_decay=0.5"], "requires a Backbone without up_to"),
        (["--model.layer_decay=0.5", "--model.network.up_to=null"], "Muon does not accept parameter groups"),
    ],
)
def test_fit_rejects_invalid_layer_decay(build_training_cli, args, expected_message):
    with pytest.raises(UserError, match=expected_message):
        build_training_cli("--config=fast", "--model.network.pretrained=false", *args)
