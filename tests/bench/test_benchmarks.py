"""Keeps the benchmarks' code alive. No peer runs, and no figure is judged."""

from importlib import import_module
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import inputs, without_networks
from bench.__main__ import BENCHMARKS
from bench.chart import draw_chart
from bench.rows import Row, line
from bench.session import Session
from pleura.node.series import read_stack


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return Session(tmp_path_factory.mktemp("bench"), peers=False, rehearsal=True, repeats=1)


def test_every_benchmark_can_be_loaded():
    assert all(callable(import_module(f"bench.{name}").run) for name in BENCHMARKS)


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        (Row("W", 2, "s", "P", 41, 20), "| W | 2 s | P | 41 s | 20.5× | 20×, met |  |"),
        (
            Row("W", 110, "images/s", "P", 100, 1.2),
            "| W | 110 images/s | P | 100 images/s | 1.1× | 1.2×, **missed** |  |",
        ),
        (Row("W", 1.25, "GiB", target=1.2), "| W | 1.25 GiB |  |  |  | 1.2 GiB, **missed** |  |"),
        (Row("W", None, "s", "P", None, 3, "why"), "| W | not measured | P | not measured |  | 3× | why |"),
    ],
)
def test_a_row_is_judged_in_the_direction_of_its_unit(row, shown):
    assert line(row) == shown


def test_every_form_of_an_input_holds_the_same_voxels(session, tmp_path):
    paths = session.series(300, 1)[14:22]
    original = read_stack(paths)
    for convert in (inputs.as_new_study, inputs.as_jpeg_2000, inputs.as_multi_frame):
        stack = read_stack(convert(paths, tmp_path / convert.__name__))
        np.testing.assert_array_equal(stack.volume.hu, original.volume.hu)
        assert (stack.study_uid != original.study_uid) == (convert is inputs.as_new_study)


def test_a_rehearsal_without_peers_gives_pleuras_side_alone(session, segmenter, monkeypatch):
    monkeypatch.setattr(without_networks, "warm_segmenter", lambda: segmenter)
    assert [(row.ours is None, row.theirs) for row in without_networks.run(session)] == [(False, None)] * 2


def test_the_chart_names_each_stage_and_the_sum(tmp_path):
    draw_chart({"A job": {"Headers": 0.5, "Networks": 2.0}}, tmp_path / "chart.svg")
    assert {"A job", "Headers", "Networks", "2.5 s"} <= set(
        ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    )
