import pytest
from support import stores
from support.reading import copy_store, read_all_leaves


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """A directory store with one node of each kind. Shared: tests must not modify it."""
    return stores.write_all_kinds(tmp_path_factory.mktemp("clean") / "clean.luxar.zarr", 400)


@pytest.fixture(scope="session")
def expected(clean):
    return read_all_leaves(clean)


@pytest.fixture
def copy(clean, tmp_path):
    """A writable copy of `clean`."""
    return copy_store(clean, tmp_path)


@pytest.fixture(scope="session")
def time_lapse(tmp_path_factory):
    """40 steps of 5,000 points, Morton-ordered and uncompressed for the fastest write."""
    path = tmp_path_factory.mktemp("time") / "time.luxar.zarr"
    return stores.write_time_lapse(path, 40, 5000, ordering_method="morton", compressor=None)
