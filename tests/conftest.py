import os

import pytest


@pytest.fixture(scope="session")
def gpu_context():
    """A headless GPU context, on the backend that CI expects."""
    import bpy  # noqa: F401  (makes gpu importable)
    import gpu

    gpu.init()
    backend = gpu.platform.backend_type_get()
    assert backend == os.environ.get("LUXAR_EXPECT_BACKEND", backend)

    from luxar_blender.render.device.device_state import get_device_state
    from luxar_blender.render.pipeline.self_test import get_supported_paths

    # A fault in the tile path must fail its tests, and not fall back to sprites.
    get_device_state().working_path = get_supported_paths()[0]


@pytest.fixture(autouse=True)
def _gpu_for_marked_tests(request):
    if request.node.get_closest_marker("gpu"):
        request.getfixturevalue("gpu_context")


@pytest.fixture
def scene():
    """The scene of a new, empty file of 96 x 72 pixels, with the add-on enabled."""
    from support.blender import reset_blend_file

    import luxar_blender

    luxar_blender.register()
    return reset_blend_file()


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    """The Blender application with the extension installed. Mark its tests `app`."""
    from support.app import install_application

    return install_application(tmp_path_factory.mktemp("application"))


@pytest.fixture(scope="session")
def four_kinds(tmp_path_factory):
    """A store that no test may change: `points`, `lines` and `gsplats` in `group`, and `mesh`."""
    from support.stores import add_random_node, compile_store

    path = tmp_path_factory.mktemp("stores") / "four.luxar.zarr"
    with compile_store(path, config={"exposure": 0.5, "tone_mapping": "AgX"}) as store:
        group = store.add_group("group")
        add_random_node(group, "points", intensity=0.8)
        add_random_node(group, "lines", count=12, seed=1)
        add_random_node(group, "gsplats", seed=2, colors=None, colormap="viridis", display_gain=4.0)
        add_random_node(store, "mesh", count=4, seed=3)
    return path
