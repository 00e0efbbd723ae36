"""Converting many nodes at once."""

import bpy
from support.stores import add_random_node, compile_store

import luxar_blender


def test_each_node_gets_its_own_geometry_and_material(scene, tmp_path):
    counts = {"a": 5, "b": 9, "c": 7}
    with compile_store(tmp_path / "store.luxar.zarr") as store:
        add_random_node(store, "points")
        for name, count in counts.items():
            add_random_node(store, "lines", name, count=count)
    root = luxar_blender.open(tmp_path / "store.luxar.zarr").root
    mesh_count = len(bpy.data.meshes)
    converted = {obj.name: obj for obj in root.convert()}
    assert {name: len(converted[f"{name} Geometry"].data.points) for name in counts} == counts
    for name, obj in converted.items():
        assert [material.name for material in obj.data.materials] == [name]
        assert obj.users_collection == root.blender.users_collection
    assert (len(bpy.data.materials), len(bpy.data.meshes)) == (len(converted), mesh_count)
