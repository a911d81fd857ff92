import pytest

from tests.nodes.kubelet.node import build_images, running_node


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return build_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def booted_node(tmp_path_factory, images, driver_library):
    with running_node(tmp_path_factory.mktemp("cluster"), images, driver_library) as node:
        yield node


@pytest.fixture
def node(booted_node):
    """The module's node, with no release, no pod and healthy GPUs."""
    booted_node.clear()
    yield booted_node
    print(booted_node.describe())  # pytest shows it for a failed test
