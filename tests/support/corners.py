"""Scenes for the edge cases that the reference set omits.

`tests/reference/pictures` holds the viewer's images. `scripts/compare_with_viewer.py corners`
captures them again.
"""

from functools import partial
from itertools import product

import numpy as np

from .stores import KINDS, add_random_node, compile_store, gsplats, make_dimension, points

SIZES = {"framing-tall": (120, 240), "framing-yz-wide": (300, 100), "ortho-tall": (140, 240)}


def get_image_size(name):
    return SIZES.get(name, (240, 180))


def get_min_psnr(name):
    """On the edges and textures of meshes, two drivers already agree to less than 38 dB."""
    return 33 if name.startswith("mesh-") else 38


def write_scene(name, path):
    SCENES[name](path)
    return path


def make_camera(**fields):
    import luxar

    return luxar.CameraConfig(**fields)


def make_oblique_camera(**fields):
    return make_camera(**{"position": (1.5, 1.2, 4), "target": (0, 0, 0), **fields})


def make_transform(x=0, y=0, z=0, scale=1):
    matrix = np.diag([scale, scale, scale, 1.0])
    matrix[:3, 3] = x, y, z
    return matrix.astype(np.float32)


def make_grid_mesh(rows=8, bend=0.3, seed=0):
    """Return keywords of `add_mesh` for a wavy square of side 2."""
    u, v = (grid.ravel() for grid in np.mgrid[0 : 1 : rows * 1j, 0 : 1 : rows * 1j])
    vertices = np.column_stack([2 * u - 1, 2 * v - 1, bend * np.sin(7 * u + 3 * v + seed)])
    a = np.arange(rows * rows).reshape(rows, rows)[:-1, :-1].ravel()
    faces = np.column_stack([a, a + rows, a + rows + 1, a, a + rows + 1, a + 1]).reshape(-1, 3)
    colors = np.roll(np.column_stack([u, v, 1 - u]), seed, axis=1)
    return {
        "vertices": vertices.astype(np.float32),
        "faces": faces.astype(np.uint32),
        "colors": colors.astype(np.float32),
    }


def add_kind(parent, kind, name=None, seed=0, **attributes):
    if kind == "mesh":
        return parent.add_mesh(name or kind, **{**make_grid_mesh(seed=seed), **attributes})
    return add_random_node(
        parent, kind, name, count=20 if kind == "lines" else 60, seed=seed, **attributes
    )


def write_spread_nodes(path, view=None, dimensions="xyz", **config):
    """Write the four kinds, away from the origin and asymmetric along each axis."""
    config = {"title": "spread", **config, **({"camera": view()} if view else {})}
    with compile_store(path, dimensions, config=config) as scene:
        positions = [(2, 1, 0), (4, 1.5, 1), (3, 3, -1), (5.5, 3, 0.5)]
        for seed, (kind, position) in enumerate(zip(KINDS, positions, strict=True)):
            add_kind(scene, kind, seed=seed, transform=make_transform(*position))


def write_overlapping_nodes(path, nodes, **config):
    with compile_store(path, config={"camera": make_oblique_camera(), **config}) as scene:
        for seed, (kind, attributes) in enumerate(nodes):
            add_kind(scene, kind, f"node{seed}", seed, **attributes)


def write_waypoints(path, start, **config):
    import luxar

    waypoints = [
        luxar.Waypoint({"story": 0}, make_oblique_camera()),
        luxar.Waypoint(
            {"story": 1}, make_camera(target_node="right", fov=30), rendering={"exposure": 1.0}
        ),
        luxar.Waypoint(
            {"story": (2, 3)},
            make_camera(position=(-4, 3, -3), target=(0, 0.3, 0), up=(0, 0, 1), fov_preset="35mm"),
            rendering={"tone_mapping": "AgX", "bloom_enabled": True},
        ),
    ]
    step = luxar.DimensionsConfig(current_step=[0, 0, 0, start])
    config = {"waypoints": waypoints, "dimensions": step, **config}
    with compile_store(path, [*"xyz", make_dimension("story", 4)], config=config) as scene:
        for seed, name in enumerate(("left", "right")):
            data = points(80, 4, seed)
            data["positions"] *= np.float32([0.5, 1, 1, 0])
            data["positions"][:, 0] += 1.6 * seed - 0.8
            scene.add_points(name, **data, extend_to_all=["story"])


def write_moving_target(path, by_waypoint=False):
    """The target node moves over time, so its centre depends on the slice."""
    import luxar

    step = luxar.DimensionsConfig(current_step=[0, 0, 0, 2])
    view = make_oblique_camera(target_node="walker")
    config = {"waypoints": [luxar.Waypoint({"time": 2}, view)]} if by_waypoint else {"camera": view}
    config["dimensions"] = step
    with compile_store(path, [*"xyz", make_dimension("time", 3)], config=config) as scene:
        data = points(150, 4)
        data["positions"][:, 3] = np.arange(150) % 3
        data["positions"][:, :3] = data["positions"][:, :3] / 2 + data["positions"][:, 3:] / 2
        scene.add_points("walker", **data)


def write_group_target(path):
    with compile_store(path, config={"camera": make_oblique_camera(target_node="pair")}) as scene:
        pair = scene.add_group("pair", transform=make_transform(0.3, scale=0.7))
        add_random_node(pair, "points", radii=0.02, transform=make_transform(-1))
        add_random_node(pair, "gsplats", seed=1, transform=make_transform(1, 0.5))


def write_layers(path):
    def make_scalar_points(seed, low, high):
        data = points(60, seed=seed)
        values = low + (high - low) * (data["positions"][:, 1] + 1) / 2
        return {"positions": data["positions"], "radii": data["radii"], "scalars": values}

    with compile_store(path, config={"camera": make_oblique_camera(position=(0, 0, 6.5))}) as scene:
        shared = scene.add_group("shared", layer=True, transform=make_transform(-2, 1), gamma=1.5)
        shared.add_points("narrow", **make_scalar_points(0, 2, 4), colormap="viridis")
        shared.add_points("wide", **make_scalar_points(1, 0, 10), colormap="fire")
        window = scene.add_group("window", layer=True, intensity=0.2, offset=-0.3)
        window.add_points(
            "dots", **make_scalar_points(2, 0, 8), colormap="turbo", transform=make_transform(0, 1)
        )
        add_random_node(window, "points", "plain", seed=3, transform=make_transform(2, 1))
        gain = scene.add_group("gain", intensity=2, offset=-0.2, transform=make_transform(-2, -1))
        gain.add_points("dots", **make_scalar_points(4, 5, 9), colormap="plasma")
        mode = scene.add_group("mode", layer=True, blending_mode="max", colormap="inferno")
        data = {**gsplats(60, seed=5), "colors": None}
        mode.add_gsplats("splats", **data, blending_mode="normal", transform=make_transform(0, -1))
        hidden = scene.add_group("hidden", layer=True, visible=False)
        add_random_node(hidden, "points", seed=6, transform=make_transform(2, -1))


def write_nested_levels(path):
    """Write an LOD group with a partitioned finest level, and a partition of LOD groups."""

    def add_levels(parent, name, kind, seed, **attributes):
        levels = parent.add_lod_group(name, selector="screen-area", **attributes)
        add_random_node(levels, kind, "coarse", 10, seed=seed, coverage_fraction=0.0)
        return levels

    def select_half(data, key, side):
        return {name: array[(data[key][:, 0] > 0) == side] for name, array in data.items()}

    with compile_store(path, config={"camera": make_oblique_camera(position=(1, 1, 5))}) as scene:
        levels = add_levels(
            scene, "dots", "points", 0, **_make_normal_blending(transform=make_transform(-1))
        )
        parts = levels.add_partition_group(
            "fine", display_type="points", max_elements=300, coverage_fraction=0.02
        )
        fog = scene.add_partition_group(
            "fog", display_type="gsplats", max_elements=300, blending_mode="volumetric"
        )
        for side in (0, 1):
            parts.add_points(f"part_{side}", **select_half(points(300), "positions", side))
            levels = add_levels(fog, f"part_{side}", "gsplats", side, transform=make_transform(0.7))
            data = select_half(gsplats(300, seed=2), "centers", side)
            levels.add_gsplats("fine", **data, coverage_fraction=0.02)


def write_textures(path):
    rng = np.random.default_rng(0)
    with compile_store(
        path, config={"camera": make_oblique_camera(position=(0.5, -2, 5))}
    ) as scene:
        options = [
            (3, {"texture_filter": "nearest", "shading": "none", "texture_color_space": "linear"}),
            # Drivers filter textures differently, which would move the edges of the holes.
            (4, {"texture_wrap": "repeat", "alpha_cutoff": 0.3, "texture_filter": "nearest"}),
            (1, {"texture_wrap": "clamp"}),
            (4, {"blending_mode": "normal", "shading": "flat"}),
        ]
        for index, (channels, attributes) in enumerate(options):
            data = {**make_grid_mesh(bend=0.1), "colors": None}
            scene.add_mesh(
                f"sheet{index}",
                **data,
                uvs=data["vertices"][:, :2] * np.float32(0.7) + np.float32(0.5),
                texture=rng.integers(0, 256, (4, 8, channels), np.uint8),
                transform=make_transform(index % 2 * 2.1 - 1.05, index // 2 * 2.1 - 1.05),
                **attributes,
            )


def write_scaled_nodes(path, scale, origin=0.0):
    """Write data at an extreme `scale` or `origin`, with the default framing."""
    with compile_store(path) as scene:
        data = points(80)
        data["positions"] = (data["positions"] * scale + origin).astype(np.float32)
        scene.add_points("points", **{**data, "radii": data["radii"] * np.float32(scale)})
        data = gsplats(60, seed=1)
        data["centers"] = (data["centers"] * scale + origin).astype(np.float32)
        data["cholesky_factors"] *= np.float32(scale)
        scene.add_gsplats("splats", **data, blending_mode="max")


def write_low_dimensional(path, names, **config):
    with compile_store(path, names, config=config or None) as scene:
        for seed, kind in enumerate(("points", "lines", "gsplats")):
            add_random_node(scene, kind, count=12 * len(names), ndim=len(names), seed=seed)


def write_additive_lods(path):
    with compile_store(path, config={"camera": make_oblique_camera()}) as scene:
        data = points(200)
        mapped = {"scalars": 5 + data["positions"][:, 0], "colormap": "viridis", "colors": None}
        scene.add_points("rungs", **{**data, **mapped}, additive_lod={"n_lods": 3}, opacity=0.4)
        data = points(200, seed=1)
        mapped = {"scalars": data["positions"][:, 1], "colormap": "fire", "colors": None}
        scene.add_points("parts", **{**data, **mapped}, partition={"max_elements": 60}, layer=True)


def write_coplanar_layers(path, modes, **config):
    """Write layers at one depth, offset along a diagonal that rounding could turn into depth."""
    with compile_store(path, "xy", config=config or None) as scene:
        for seed, (mode, shift) in enumerate(zip(modes, (0.3, -0.3, 0.1, -0.1), strict=True)):
            data = points(120, 2, seed)
            data["positions"] += np.float32(shift)
            color = np.roll((0.7, 0.3, 0.05), seed).tolist()
            scene.add_points(f"n{seed}", **data | {"colors": color}, blending_mode=mode)


def write_opaque_load_order(path):
    """Dark rims reveal the draw order: shallow nodes load first and finer levels last."""
    with compile_store(path, config={"camera": make_oblique_camera()}) as scene:

        def add_points(parent, name, seed, **attributes):
            add_random_node(
                parent, "points", name, count=50, seed=seed, blending_mode="opaque", **attributes
            )

        levels = scene.add_lod_group("levels", selector="screen-area")
        for index, coverage in enumerate((0.0, 0.01)):
            add_points(levels, f"child_{index}", 0, coverage_fraction=coverage)
        add_points(scene.add_group("outer").add_group("inner"), "deep", 1)
        add_points(scene.add_group("group"), "grouped", 2)
        add_points(scene, "plain", 3)
        add_kind(scene, "mesh", transform=make_transform(z=-1), shading="none")


def _make_normal_blending(**attributes):
    return {"blending_mode": "normal", "opacity": 0.8, **attributes}


_VOLUMETRIC_ATTRIBUTES = {"blending_mode": "volumetric", "absorption": 0.3}

_MIXED_BLENDING_ATTRIBUTES = [
    {"blending_mode": mode, "opacity": opacity}
    for mode, opacity in [("normal", 1), ("additive", 0.1), ("max", 0.4), ("normal", 0.2)]
]
SCENES = {
    "framing-tall": write_spread_nodes,
    "framing-xz": partial(
        write_spread_nodes, view=partial(make_camera, view_axis="xz", up=(0, 0, -1))
    ),
    "framing-yz-wide": partial(write_spread_nodes, view=partial(make_camera, view_axis="yz")),
    "framing-named-axes": partial(
        write_spread_nodes, view=partial(make_camera, view_axis="xy"), dimensions="zyx"
    ),
    "framing-up": partial(
        write_spread_nodes, view=partial(make_camera, up=(1, -1, 0), fov_preset="85mm Portrait")
    ),
    "framing-target": partial(write_spread_nodes, view=partial(make_camera, target=(3, 2, 0))),
    "framing-position": partial(write_spread_nodes, view=partial(make_camera, position=(9, 5, 5))),
    **{
        f"framing-node-{kind}": partial(
            write_spread_nodes, view=partial(make_camera, target_node=kind)
        )
        for kind in KINDS
    },
    "framing-node-slice": write_moving_target,
    "framing-node-group": write_group_target,
    "waypoint-node-slice": partial(write_moving_target, by_waypoint=True),
    "framing-from-above": partial(
        write_spread_nodes, view=partial(make_camera, position=(3.5, 10, 0), target=(3.5, 2, 0))
    ),
    "framing-up-along-view": partial(write_spread_nodes, view=partial(make_camera, up=(0, 0, 1))),
    "framing-up-against-view": partial(
        write_spread_nodes, view=partial(make_camera, up=(0, 0, -1))
    ),
    "units-tiny": partial(write_scaled_nodes, scale=1e-3),
    "units-huge": partial(write_scaled_nodes, scale=1e5),
    "units-far-away": partial(write_scaled_nodes, scale=10, origin=2e4),
    "flat-ortho": partial(write_low_dimensional, names="yx", control_type="ortho"),
    "flat-one-axis": partial(write_low_dimensional, names="x"),
    "ladders": write_additive_lods,
    "msaa": partial(write_spread_nodes, msaa_enabled=True),
    "ortho-tall": partial(write_spread_nodes, control_type="ortho"),
    "ortho-axis": partial(
        write_spread_nodes, view=partial(make_camera, view_axis="xz"), control_type="ortho"
    ),
    "ortho-zoom": partial(
        write_spread_nodes,
        view=partial(make_camera, position=(8, 6, 7), target=(3.5, 2, 0), zoom=1.4, fov=35),
        control_type="ortho",
    ),
    "ortho-default-zoom": partial(
        write_spread_nodes, view=partial(make_camera, zoom=1.5), control_type="ortho"
    ),
    "clipping": partial(
        write_spread_nodes,
        view=partial(make_camera, position=(3.5, 2, 6), target=(3.5, 2, 0), near=5, far=6.8),
        dynamic_clipping_enabled=False,
    ),
    "fly": partial(
        write_spread_nodes, view=partial(make_camera, view_axis="xz"), control_type="fly"
    ),
    "fxaa": partial(write_spread_nodes, fxaa_enabled=True),
    "cinematic": partial(write_spread_nodes, cinematic_mode=True),
    "turning": partial(write_spread_nodes, auto_rotate=True, auto_dolly=True),
    "waypoint-first": partial(write_waypoints, start=0),
    "waypoint-aim": partial(write_waypoints, start=1),
    "waypoint-range": partial(write_waypoints, start=3),
    "layers": write_layers,
    "layers-at-one-depth": partial(write_coplanar_layers, modes=("additive", "max") * 2),
    "opaque-turns": write_opaque_load_order,
    "nested-levels": write_nested_levels,
    "layer-order": partial(
        write_overlapping_nodes,
        nodes=[
            ("points", _make_normal_blending(layer_order=2)),
            ("gsplats", _make_normal_blending(layer_order=-1, transform=make_transform(z=0.5))),
            ("lines", {"blending_mode": "additive", "layer_order": 1}),
            ("points", {"blending_mode": "max"}),
            ("mesh", _make_normal_blending(opacity=0.5, transform=make_transform(z=-0.5))),
        ],
    ),
    "translucent-nodes": partial(
        write_overlapping_nodes,
        nodes=[
            ("points", _make_normal_blending(transform=make_transform(0.2, z=0.4))),
            ("gsplats", {"blending_mode": "volumetric", "absorption": 6}),
            ("lines", _make_normal_blending(transform=make_transform(-0.3, z=-0.3))),
            ("gsplats", _make_normal_blending(transform=make_transform(z=-0.6, scale=0.3))),
            ("points", {"blending_mode": "luminous"}),
        ],
    ),
    "line-quirks": partial(
        write_overlapping_nodes,
        nodes=[
            ("lines", {"colors": None, "sharpness": 0.9, "intensity": 0.3}),
            (
                "lines",
                {
                    "colors": np.float32([[1, 0, 0, 0.1], [0, 1, 0, 1]] * 10),
                    **_VOLUMETRIC_ATTRIBUTES,
                },
            ),
        ],
    ),
    "mesh-translucent": partial(
        write_overlapping_nodes,
        nodes=[
            ("mesh", _make_normal_blending(opacity=0.5, **make_grid_mesh(12, 0.9))),
            (
                "mesh",
                _make_normal_blending(opacity=1.0, transform=make_transform(0.6, 0.4, -0.5, 0.7)),
            ),
            ("points", _make_normal_blending(transform=make_transform(z=-1))),
        ],
    ),
    "mesh-medley": partial(
        write_overlapping_nodes,
        nodes=[
            (
                kind,
                {
                    **attributes,
                    "layer_order": 0,
                    "transform": make_transform(z=0.1 * index - 0.9, scale=0.8),
                },
            )
            for index, (attributes, kind) in enumerate(
                product(_MIXED_BLENDING_ATTRIBUTES, ("points", "mesh", "lines"))
            )
        ],
    ),
    "mesh-textures": write_textures,
}
