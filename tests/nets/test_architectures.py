import json

import pytest
import torch

from pleura.nets.architectures import NETWORKS, build, describe
from pleura.nets.layers import fold_norms

NARROW = {"widths": (8, 8, 16, 16, 16)}
ABLATIONS = [
    ("msdc-am", {"attention": False, "supervision": False}),
    ("msdc-am", {"supervision": False}),
    ("msdc-am", {"msdc": False}),
    ("msdc-am", {"dilations": (3, 5, 7)}),
    ("msdc-am", {"branches": (1, 2)}),
    ("msdc-am", {"branches": (1, 3)}),
    ("msdc-am", {"branches": (2, 3)}),
    ("msdc-am", {"head_msdc": False}),
    ("msdc-am", {"resnet": True, "stride": 2}),
    ("dbif", {"fusion": False, "nested": False}),
    ("dbif", {"supervision": False}),
    ("dbif", {"wavelet": "db2"}),
    ("dbif", {"resnet": True, "stride": 2}),
]
NETWORKS_2D = [name for name in NETWORKS if name != "unet-3d"]
EVERY = [(name, size, NARROW if size == "paper" else {}) for name in NETWORKS_2D for size in ("paper", "compact")]
EVERY += [(name, "paper", NARROW | settings) for name, settings in ABLATIONS]


def parameters(name, size="paper", **settings):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build(describe(name, size, **settings)).parameters())


@pytest.mark.parametrize(("name", "size", "settings"), EVERY)
def test_every_parameter_gets_a_gradient(name, size, settings):
    torch.manual_seed(0)
    network = build(json.loads(json.dumps(describe(name, size, inputs=3, outputs=2, **settings))))
    heads = network.heads(torch.randn(2, 3, 32, 64))

    assert heads.output.shape == (2, 2, 32, 64)
    sum((head * torch.randn_like(head)).sum() for head in [heads.output, *heads.decoder, *heads.skips]).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []
    # All of a tiny gate's ReLUs can start out shut, so a few gradients may be zero by chance.
    assert sum(not p.grad.any() for p in network.parameters()) <= 0.02 * len(list(network.parameters()))


def test_paper_sizes_have_the_published_number_of_parameters():
    assert parameters("unet") == pytest.approx(31.0e6, rel=0.005)
    assert parameters("msdc-am") == pytest.approx(36.7e6, rel=0.02)


@pytest.mark.parametrize(
    ("name", "counts"), [("msdc-am", (3, 0)), ("dbif", (3, 4)), ("unet++", (3, 0)), ("unet", (0, 0))]
)
def test_the_supervised_heads_are_the_papers(name, counts):
    heads = build(describe(name, "paper", **NARROW)).heads(torch.randn(2, 1, 32, 32))
    assert (len(heads.decoder), len(heads.skips)) == counts


@pytest.mark.parametrize(
    ("name", "settings", "shape"),
    [("msdc-am", {}, (64, 64)), ("dbif", {"resnet": True}, (64, 64)), ("unet-3d", {}, (16, 32, 32))],
)
def test_folding_batch_norm_changes_no_output(name, settings, shape):
    torch.manual_seed(0)
    network, image = build(describe(name, **settings)), torch.randn(2, 1, *shape)
    network(3 * image + 1)
    with torch.no_grad():
        before = network.eval()(image)
        fold_norms(network)
        assert not any(isinstance(each, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d) for each in network.modules())
        torch.testing.assert_close(network(image), before, atol=1e-4, rtol=1e-4)


def test_an_unknown_setting_is_named():
    with pytest.raises(ValueError, match="no setting 'dilation'"):
        describe("msdc-am", dilation=3)
