"""Each loss against a case worked out from its equation."""

from math import exp, log

import pytest
import torch
from torch.nn import functional as F

from pleura.nets.network import Heads
from pleura.train.losses import (
    MultiLevelLoss,
    NestedHybridLoss,
    border_weights,
    depth_weights,
    hybrid,
    side_loss,
    weighted_iou_bce,
)

MASK = torch.tensor([[[[1.0, 0.0]]]])
LOGITS = torch.tensor([[[[0.8, 0.4]]]]).logit()


def test_weighted_iou_and_bce():
    inside, outside = 1 + 5 * 960 / 961, 1 + 5 / 961
    bce = -(inside * log(0.8) + outside * log(0.6)) / (inside + outside)
    iou = 1 - (0.8 * inside + 1) / (inside + 0.4 * outside + 1)
    assert weighted_iou_bce(LOGITS, MASK).item() == pytest.approx(bce + iou)


def test_border_weights_equal_average_pooling():
    mask = (torch.rand(2, 1, 40, 50, generator=torch.Generator().manual_seed(0)) > 0.5).float()
    torch.testing.assert_close(border_weights(mask), 1 + 5 * (F.avg_pool2d(mask, 31, 1, 15) - mask).abs())


def test_hybrid_of_dice_focal_and_bce():
    dice = 1 - (2 * 0.8 + 1) / (1 + 1.2 + 1)
    focal = -(0.25 * 0.2**2 * log(0.8) + 0.75 * 0.4**2 * log(0.6)) / 2
    bce = -(log(0.8) + log(0.6)) / 2
    assert hybrid(LOGITS, MASK).item() == pytest.approx(0.4 * dice + 0.3 * focal + 0.3 * bce)


def test_levels_start_at_the_published_weights_with_the_output_last():
    loss = MultiLevelLoss(4)
    expected = 0.4 * weighted_iou_bce(LOGITS, MASK) + 0.6 * weighted_iou_bce(-LOGITS, MASK)
    assert loss.weights.tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert loss(Heads(LOGITS, [-LOGITS] * 3), MASK).item() == pytest.approx(expected.item())


def test_no_head_can_starve_the_output():
    loss = MultiLevelLoss(4)
    loss.log_weights.data[2] = 50
    assert loss.weights.tolist() == pytest.approx([0.05, 0.1, 0.65, 0.2])


def test_nested_supervision_weighs_the_heads_by_depth():
    raw = [exp(1.35 * area / 85) for area in (1, 4, 16, 64)]
    last = raw[3] / sum(raw)
    good, bad = hybrid(LOGITS, MASK).item(), hybrid(-LOGITS, MASK).item()
    assert depth_weights(4, 0.9).tolist() == pytest.approx([weight / sum(raw) for weight in raw])
    total = NestedHybridLoss()(Heads(LOGITS, [-LOGITS] * 3, [-LOGITS] * 4), MASK)
    assert total.item() == pytest.approx(last * good + (1 - last) * bad + bad)


def test_the_side_counts_only_where_it_is_known():
    assert side_loss(LOGITS, torch.tensor([[[[-1.0, 0.0]]]])).item() == pytest.approx(0.2 * -log(0.2) / 2)
