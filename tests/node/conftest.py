import pytest

from tests.node.harness import SteppedNode


@pytest.fixture
def node(tmp_path):
    return SteppedNode(tmp_path)
