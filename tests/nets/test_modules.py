import subprocess
import sys

import pytest
import torch

from pleura import nets
from pleura.nets.dbif.network import DbifAUNet
from pleura.nets.model import Model
from pleura.nets.msdc_am.network import MsdcAmUNet
from pleura.nets.registry import ModelError, Registry


@pytest.mark.parametrize(("name", "kind"), [("msdc-am", MsdcAmUNet), ("dbif", DbifAUNet)])
def test_an_untrained_network_comes_at_either_size_with_its_settings(name, kind):
    paper, compact = nets.untrained(name, "paper"), nets.untrained(name, inputs=3, outputs=2)
    assert type(paper) is type(compact) is kind
    assert sum(map(torch.numel, paper.parameters())) > 5 * sum(map(torch.numel, compact.parameters()))
    assert compact(torch.zeros(2, 3, 64, 64)).shape == (2, 2, 64, 64)


@pytest.mark.parametrize("structure", ["lung", "effusion"])
def test_a_pretrained_network_computes_what_the_node_does_and_can_learn(structure, segmenter):
    card = segmenter.models[structure].card
    model = Model(card, Registry().weights(card.version), "cpu", float32=True)
    images = torch.rand(1, model.card.preprocessing.channels, 64, 64, generator=torch.Generator().manual_seed(0))
    for name in (structure, model.card.version):
        logits = nets.pretrained(name)(images)
        assert logits.requires_grad
        torch.testing.assert_close(logits, model.network(images), atol=0.01, rtol=0.01)


def test_an_unknown_name_is_told_what_there_is():
    with pytest.raises(ValueError, match="there are msdc-am"):
        nets.untrained("resnet")
    with pytest.raises(ModelError, match="pleura models list"):
        nets.pretrained("liver")


def test_the_packages_and_the_help_import_no_torch():
    script = "import sys, pleura.nets, pleura.node, pleura.cli; pleura.cli.app(standalone_mode=False)"
    check = "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"{script}; {check}", "--help"], check=True, capture_output=True)
