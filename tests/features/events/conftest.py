import pytest

from tests.support.node_tree import NodeTree
from tests.support.scene import Scene


@pytest.fixture
def scene(host_root, tmp_path, clock):
    """A node whose agent has not started yet."""
    scene = Scene(NodeTree(host_root, version=1, driver="cgroupfs"), tmp_path / "state", clock)
    yield scene
    scene.stop()
