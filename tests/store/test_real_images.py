import pytest
from support import shared

from luxar_blender.store.opening import open_source


@pytest.mark.parametrize(
    ("name", "shape", "spacing", "unit", "node_count"),
    [
        ("volumes/6001240_labels_v0.5.zarr", (67, 68, 236), (1.4416, 1.4416, 0.5002), "µm", 3),
        ("volumes/tubhiswt4D_sub.zarr", (512, 512, 2), (1, 1, 1), "µm", 2),
        ("volumes/xy_8bit__nuclei_PLK1_control.ome.zarr", (682, 682, 1), (0.166,) * 3, "µm", 1),
        ("volumes/xyz_8bit__chromosomes.tif", (126, 152, 40), (0.03385, 0.03385, 0.15), "µm", 1),
        ("volumes/xyzc_16bit__spots.tif", (89, 88, 17), (0.0941, 0.0941, 0.4), "µm", 2),
        ("volumes/xyz_nuclear_envelope_drosophila.tif", (305, 224, 14), (0.2416,) * 3, "µm", 1),
        (
            "volumes/xyz_8bit_calibrated_anisotropic__mri_head.tif",
            (186, 226, 27),
            (0.5, 0.5, 7),
            "mm",
            1,
        ),
        ("spec/plate_ones.zarr", (1280, 1080, 3), (0.1625, 0.1625, 1), "µm", 2),
        ("spec/bf2raw_dataset_v5.ome.zarr", (64, 64, 1), (1, 1, 1), "px", 1),
        ("spec/affine_multiscale_0.6.zarr", (186, 226, 27), (5**0.5, 3, 4), "µm", 1),
        ("spec/ome-tiff/multi-channel.ome.tif", (439, 167, 1), (1, 1, 1), "px", 3),
        ("spec/ome-tiff/multifile-Z3.ome.tiff", (18, 24, 5), (1, 1, 1), "px", 1),
        ("spec/ome-tiff/multifile.companion.ome", (18, 24, 5), (1, 1, 1), "px", 1),
    ],
)
def test_real_file_has_its_size_units_and_channels(name, shape, spacing, unit, node_count):
    path = shared.SHARED_DIRECTORY / "data" / name
    shared.require_resource(path.exists(), f"no test data at {path}")
    source = open_source(path)
    level = source.read(source.root.children[0]).levels[0]
    assert (level.shape, source.dimensions[0].unit) == (shape, unit)
    assert (
        level.spacing == pytest.approx(spacing, rel=1e-3)
        and len(source.root.children) == node_count
    )
