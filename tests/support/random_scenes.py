"""Scenes that combine Luxar's features at random, for comparison with the viewer's images."""

import numpy as np
from scipy.spatial.transform import Rotation

from .corners import make_camera, make_grid_mesh
from .stores import KINDS, compile_store, gsplats, make_dimension, points

MODES = ("additive", "luminous", "max", "normal", "opaque", "volumetric")
TONE_MAPPINGS = ("None", "Reinhard", "Cineon", "ACES", "AgX", "Neutral")
COLORMAPS = (
    "viridis",
    "fire",
    "turbo",
    "gray",
    "green",
    np.linspace((0, 80, 255), (255, 200, 0), 256, dtype="u1"),
)
STEP_COUNT = 3


class RandomSampler:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def sample_bool(self, probability):
        return self.rng.random() < probability

    def choose(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sample_float(self, low, high):
        return float(self.rng.uniform(low, high))

    def sample_array(self, low, high, *shape):
        return self.rng.uniform(low, high, shape).astype("f4")

    def sample_subset(self, probability, **values):
        return {key: value for key, value in values.items() if self.sample_bool(probability)}


def write_scene(name, path):
    """Write the scene whose seed ends its name."""
    RandomSceneWriter(RandomSampler(int(name.rpartition("-")[2]))).write(path)


class RandomSceneWriter:
    def __init__(self, sampler):
        self.sampler = sampler
        self.unit = sampler.choose(1, 1, 1, 0.02, 150)
        self.displayed = [*sampler.choose("xyz", "xyz", "xyz", "zyx", "xy")]
        start, step = sampler.choose(0, 0, 10), sampler.choose(1, 1, 2, 5)
        span = (start, start + step * (STEP_COUNT - 1))
        hidden = {
            "t": make_dimension("t", STEP_COUNT, range=span, step=step),
            "c": make_dimension("c", STEP_COUNT, categories=["red", "green", "blue"]),
            "w": make_dimension("w", range=(-self.unit, self.unit), display=False, spatial=True),
        }
        self.hidden = [
            hidden[name] for name in sampler.choose("", "", "", "t", "c", "w", "tc", "tw")
        ]

    def write(self, path):
        import luxar

        sampler, displayed = self.sampler, [*map(make_dimension, self.displayed)]
        axes = sampler.choose(displayed + self.hidden, self.hidden + displayed)
        position = [self._sample_position(axis) for axis in axes]
        steps = sampler.sample_subset(0.7, dimensions=luxar.DimensionsConfig(current_step=position))
        with compile_store(
            path,
            axes,
            config=self._sample_config() | steps,
            encoding=sampler.choose("auto", "auto", "memory", "precision"),
            zarr_format=sampler.choose(2, 3, 3),
        ) as scene:
            self.axes, parents = [axis.name for axis in axes], [scene]
            for index in range(sampler.choose(0, 1, 2)):
                attributes = self._sample_attributes(0.2) | sampler.sample_subset(
                    0.15, colormap=sampler.choose(*COLORMAPS)
                )
                parents.append(sampler.choose(*parents).add_group(f"group{index}", **attributes))
            for index in range(sampler.choose(1, 2, 3, 4)):
                self._add_leaf(sampler.choose(*parents), f"leaf{index}")

    def _sample_position(self, axis):
        if axis.discrete:
            return axis.range[0] + axis.step * self.sampler.choose(*range(STEP_COUNT))
        return 0 if axis.display else self.unit * self.sampler.number(-0.2, 0.2)

    def _sample_config(self):
        sampler = self.sampler
        view = sampler.sample_subset(0.5, fov=sampler.number(25, 80))
        if len(self.displayed) == 3 and sampler.sample_bool(0.7):
            eye = Rotation.random(rng=sampler.rng).apply([0, 0, sampler.choose(1.2, 3.5, 4, 5)])
            target = sampler.rng.normal(0, 0.2, 3)
            view |= {"position": tuple(self.unit * eye), "target": tuple(self.unit * target)}
            view |= sampler.sample_subset(0.3, up=(0, 0, 1))
        return {
            "camera": make_camera(**view),
            **sampler.sample_subset(
                0.5, tone_mapping=sampler.choose(*TONE_MAPPINGS), exposure=sampler.number(-1, 1.5)
            ),
            **sampler.sample_subset(0.3, bloom_enabled=True, bloom_radius=sampler.number(0, 1)),
            **sampler.sample_subset(
                0.15, global_gamma=sampler.number(0.6, 1.8), background_color="#182030"
            ),
            **sampler.sample_subset(
                0.15, control_type="ortho", vignette_enabled=True, global_offset=-0.01
            ),
            **sampler.sample_subset(
                0.07, cinematic_mode=True, fxaa_enabled=True, bloom_threshold=0.4
            ),
        }

    def _sample_attributes(self, probability):
        sampler, matrix = self.sampler, np.eye(4, dtype="f4")
        scale = sampler.choose(sampler.sample_array(0.5, 1.3, 3), sampler.number(0.5, 1.3))
        matrix[:3, :3] = Rotation.random(rng=sampler.rng).as_matrix() * scale
        matrix[:3, 3] = self.unit * sampler.sample_array(-0.7, 0.7, 3)
        remaps = {
            axis.name: {"permutation": [1, 2, 0]} if axis.categories else {"offset": axis.step}
            for axis in self.hidden
            if axis.discrete
        }
        return {
            **sampler.sample_subset(0.5, transform=matrix),
            **sampler.sample_subset(2.5 * probability, blending_mode=sampler.choose(*MODES)),
            **sampler.sample_subset(
                probability, intensity=sampler.number(0.4, 2), gamma=sampler.number(0.5, 2)
            ),
            **sampler.sample_subset(
                probability, opacity=sampler.number(0.55, 1), absorption=sampler.number(0, 4)
            ),
            **sampler.sample_subset(probability, layer=True),
            **sampler.sample_subset(
                probability / 2,
                offset=sampler.number(-0.2, 0.1),
                layer_order=sampler.choose(-1, 0, 2),
            ),
            **sampler.sample_subset(probability / 2 * bool(remaps), nd_transform=remaps),
        }

    def _add_leaf(self, parent, name):
        sampler, kind = self.sampler, self.sampler.choose(*KINDS)
        count, size = sampler.choose((60, 1.5), (400, 0.6), (3000, 0.15))
        data, position_key = getattr(self, f"_make_{kind}")(count, size)
        count, ramp = len(data[position_key]), data[position_key][:, 0].copy()
        data |= self._sample_colors(kind, data["colors"], ramp)
        data[position_key] *= self.unit
        for column, axis in enumerate(self.hidden, len(self.displayed)):
            values = data[position_key][:, column]
            if sampler.sample_bool(0.25) or (kind == "lines" and not axis.discrete):
                values[:] = axis.range[0]
                data.setdefault("extend_to_all", []).append(axis.name)
            elif axis.discrete:
                step_indices = (
                    np.arange(count) * STEP_COUNT ** (1 + (axis.name == "c")) // count % STEP_COUNT
                )
                values[:] = axis.range[0] + axis.step * step_indices
            else:
                values *= 0.3 * size
        if kind in ("points", "lines"):
            data |= sampler.sample_subset(
                0.4,
                sharpness=sampler.choose(sampler.number(0, 1), sampler.sample_array(0, 1, count)),
            )
        if "texture" not in data and sampler.sample_bool(0.25):
            parts, additive_lod = {"max_elements": count // 3}, {"n_lods": 3}
            # An additive LOD of splats would need PyTorch.
            has_sub_lods = kind in ("points", "lines") and sampler.sample_bool(0.5)
            data |= {"additive_lod": additive_lod} if has_sub_lods else {"partition": parts}
        data |= self._sample_attributes(0.3)
        if (kind, data.get("blending_mode")) == ("mesh", "volumetric"):
            del data["blending_mode"]
        if (order := self.displayed + [axis.name for axis in self.hidden]) != self.axes:
            data["dim_order"] = order
        getattr(parent, f"add_{kind}")(name, **data)

    def _sample_colors(self, kind, rgb, ramp):
        sampler = self.sampler
        rgba = np.column_stack([rgb, sampler.sample_array(0.3, 1, len(rgb))])
        mapped = {"colors": None, "colormap": sampler.choose(*COLORMAPS)}
        if kind != "gsplats":
            mapped["scalars"] = ramp * sampler.number(0.3, 1) + sampler.number(0.5, 1)
        if kind == "mesh" and sampler.sample_bool(0.2):
            texture = (255 * sampler.sample_array(0.2, 1, 4, 4, sampler.choose(1, 3))).astype("u1")
            return {"colors": None, "texture": texture, "uvs": np.sort(rgb)[:, 1:].copy()}
        uniform_color = tuple(sampler.sample_array(0.1, 1, 3).tolist())
        integers = sampler.choose((255 * rgba).astype("u1"), (65535 * rgb).astype("u2"))
        colors = sampler.choose(rgb, rgba, integers, uniform_color, None, 3 * rgb)
        return mapped if sampler.sample_bool(0.3) else {"colors": colors}

    def _make_base_data(self, make, count):
        return make(
            count, len(self.displayed) + len(self.hidden), self.sampler.choose(*range(1000))
        )

    def _make_points(self, count, size):
        data = self._make_base_data(points, count)
        data["radii"] = self.sampler.choose(data["radii"], data["radii"], 0.05) * size * self.unit
        return data, "positions"

    def _make_gsplats(self, count, size):
        sampler, data = self.sampler, self._make_base_data(gsplats, count)
        data["cholesky_factors"] *= size * self.unit
        data["amplitudes"] *= sampler.choose(1, 4) / sampler.choose(self.unit, self.unit**0.5)
        options = {
            "truncation_radius": sampler.number(2, 4),
            "display_gain": sampler.number(0.5, 3),
        }
        return data | sampler.sample_subset(0.2, **options), "centers"

    def _make_lines(self, count, size):
        sampler, data = self.sampler, self._make_base_data(points, count)
        child_indices = np.arange(1, count)
        tree = np.column_stack(
            [(child_indices - sampler.rng.geometric(0.7, count - 1)).clip(0), child_indices]
        )
        return {
            "vertices": np.sin(np.cumsum(data["positions"] * 0.3 * size**0.5, axis=0)),
            "widths": sampler.choose(data["radii"] / 2, 0.02) * size * self.unit,
            "colors": data["colors"],
            **sampler.choose(
                *({"line_type": name} for name in ("polyline", "segments", "loop")),
                {"line_type": "indexed", "indices": tree.astype("u4")},
            ),
        }, "vertices"

    def _make_mesh(self, _count, _size):
        sampler, displayed = self.sampler, len(self.displayed)
        data = make_grid_mesh(
            sampler.choose(6, 15, 30), sampler.number(0.1, 0.5), sampler.choose(0, 1, 2)
        )
        if displayed == 3 and sampler.sample_bool(0.5):
            data["normals"] = data["vertices"] * np.float32(0.4) + np.float32([0, 0, 1])
            data["normal_dims"] = [self.axes.index(name) for name in self.displayed]
        data["vertices"] = np.pad(data["vertices"][:, :displayed], ((0, 0), (0, len(self.hidden))))
        options = {"shading": sampler.choose("flat", "none"), "ambient": 0.5, "double_sided": False}
        return data | sampler.sample_subset(0.2, **options), "vertices"
