import numpy as np
import pytest
import torch
from msgspec.structs import replace
from numpy.testing import assert_allclose
from torch import nn

from yolo_edu.model.blocks import C3, Conv
from yolo_edu.model.description import YOLOV5_YAML, describe
from yolo_edu.model.fusion import fuse_model
from yolo_edu.model.network import Yolo, validate_network
from yolo_edu.utils.errors import InputError


def build_seeded_network():
    """Return the network that golden.json describes, and the random state that generates its input."""
    network, random = Yolo(describe("n", 6)), np.random.RandomState(0)
    for key, value in sorted(network.state_dict().items()):
        if key.endswith(("anchors", "num_batches_tracked")):
            continue
        values = random.standard_normal(value.shape)
        if value.ndim == 4:
            values = 1.3 * values / np.sqrt(value[0].numel())
        else:
            values = np.exp(0.1 * values) if key.endswith(("bn.weight", "running_var")) else 0.1 * values
        value.copy_(torch.from_numpy(values))
    return network, random


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@torch.no_grad()
def test_golden_decoded_output(golden):
    case, (network, random) = golden["network"], build_seeded_network()
    rows = network.eval().predict(torch.from_numpy(random.random_sample((1, 3, 64, 96))).float())
    assert list(rows.shape) == case["output_shape"]
    assert_allclose(rows[0].mean(0), case["column_means"], atol=case["abs_tolerance"])
    for index, expected in case["decoded_rows"].items():
        assert_allclose(rows[0, int(index)], expected, atol=case["abs_tolerance"])


@torch.no_grad()
def test_golden_training_mode(golden):
    case, (network, random) = golden["network_training_mode"], build_seeded_network()
    levels = network.train()(torch.from_numpy(random.random_sample((2, 3, 128, 192))).float())
    assert [list(level.shape) for level in levels] == case["shapes"]
    for level, expected_logits in zip(levels, case["logits_per_level"], strict=True):
        for position, expected in expected_logits.items():
            index = tuple(map(int, position.strip("[]").split(",")))
            assert_allclose(level[index], expected, atol=case["abs_tolerance"])
    variance = network.state_dict()["model.0.bn.running_var"]
    assert_allclose(variance[:3], case["first_running_var_afterwards"], atol=1e-4)


@pytest.mark.parametrize("size", "nsmlx")
def test_parameter_counts(worked_examples, size):
    with torch.device("meta"):
        network = Yolo(describe(size))
    counts = {"unfused": count_parameters(network), "fused": count_parameters(fuse_model(network))}
    assert counts == worked_examples["extra_parameter_counts_80_classes"][size]


def test_head_starts_at_the_priors():
    torch.manual_seed(0)
    for predictor, prior in zip(Yolo(describe("n", 80)).head.m, [-6.68, -5.30, -3.91], strict=True):
        bias = predictor.bias.detach().view(3, 85)
        assert_allclose(bias[:, 4], prior, atol=0.13)  # PyTorch's initialization adds up to 1/8
        assert_allclose(bias[:, 5:], -4.88, atol=0.13)


@pytest.mark.parametrize(("classes", "batch", "height", "width"), [(1, 1, 32, 32), (2, 3, 96, 160)])
def test_prediction_shape(classes, batch, height, width):
    rows = Yolo(describe("n", classes)).eval().predict(torch.zeros(batch, 3, height, width))
    assert rows.shape == (batch, 63 * height * width // 1024, 5 + classes)


def test_input_size_must_be_a_multiple_of_the_stride():
    with pytest.raises(InputError, match="multiples of 32"):
        Yolo(describe())(torch.zeros(1, 3, 64, 70))


@torch.no_grad()
@pytest.mark.parametrize("options", [{}, {"groups": 2}, {"dilation": 3}, {"activation": nn.ReLU()}])
def test_conv_preserves_size_and_fusion_preserves_output(options):
    torch.manual_seed(0)
    conv, features = Conv(4, 6, 3, **options), torch.randn(2, 4, 9, 11)
    for tensor in (conv.bn.weight, conv.bn.bias, conv.bn.running_mean, conv.bn.running_var):
        tensor.uniform_(0.5, 2)
    fused = fuse_model(conv)
    assert conv.training and isinstance(conv.bn, nn.BatchNorm2d) and isinstance(fused.bn, nn.Identity)
    assert fused(features).shape == (2, 6, 9, 11)
    assert_allclose(fused(features), conv.eval()(features), atol=1e-5)


def test_summary_preserves_mode_and_statistics():
    network = Yolo(describe())
    assert network.summary((64, 64)).total_params == 1_872_157
    assert network.training and not network.model[0].bn.running_mean.any()


def test_custom_blocks_and_decode():
    class CustomC3(C3):
        pass

    network = Yolo(describe(), blocks={"C3": CustomC3}, decode=lambda levels, anchors, strides: strides)
    assert sum(isinstance(layer, CustomC3) for layer in network.model) == 8
    assert network.predict(torch.zeros(2, 3, 32, 32)) == (8, 16, 32)


@pytest.mark.parametrize(("sources", "head_strides"), [([17], (8,)), ([17, 20], (8, 16))])
def test_stride_includes_layers_deeper_than_the_head(sources, head_strides):
    standard = describe()
    head_rows = [*standard.head[: sources[-1] - 9], replace(standard.head[-1], source=sources)]
    network = validate_network(
        Yolo(replace(standard, head=head_rows, anchors=standard.anchors[: len(sources)]))
    )
    assert (network.stride, network.head.strides) == (32, head_strides)
    with pytest.raises(InputError, match="multiples of 32"):
        network(torch.zeros(1, 3, 48, 48))


def test_activation_comes_from_the_config():
    assert Yolo(replace(describe(), activation="nn.LeakyReLU(0.1)")).model[2].cv1.act.negative_slope == 0.1
    with pytest.raises(InputError, match="activation"):
        Yolo(replace(describe(), activation="print('run')"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("SPPF, ", "Focus, ", "Layer 9 .Focus.*known blocks"),
        ("[[-1, 6], 1", "[[-1, 60], 1", "Layer 12.*earlier layer"),
        ("[[-1, 6], 1", "[[-1, 4], 1", "Layer 12.*strides"),
        ("[[17, 20, 23]", "[[17, 20]", "2 inputs but 3 rows"),
        ("[128, 3, 2]", "[12800000, 3, 2]", "Layer 1.*channels"),
        ("[128, 3, 2]", "[128, 3001, 2]", "Layer 1.*at most"),
        ("[256, False]", "[256, no]", "Layer 17.*True or False, not 'no'"),
        ("[-1, 1, nn.Upsample", "[-1, 2, nn.Upsample", "Layer 11.*only C3"),
        ("[None, 2", "[40, 2", "Layer 11.*takes None"),
        ("nc: 80", "nc: 80\nactivaton: nn.ReLU()", "custom.yaml.*activaton"),
        ("nc: 80", "nc: many", "custom.yaml.*nc"),
        ("nc: 80", "nc: [", "custom.yaml"),
    ],
)
def test_invalid_config_error_names_the_layer_or_key(tmp_path, old, new, message):
    path = tmp_path / "custom.yaml"
    path.write_text(YOLOV5_YAML.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message), torch.device("meta"):
        Yolo(describe(path))
