"""Synthetic splat captures, their files, and the 3DGS reference rasteriser in numpy."""

import gzip
import io
import json
import struct
import zipfile
from functools import partial
from typing import NamedTuple

import numpy as np
from numcodecs import Zstd
from PIL import Image
from scipy.spatial.transform import Rotation
from scipy.special import expit, logit, sph_harm_y

CONSTANT_HARMONIC = 0.5 / np.sqrt(np.pi)


class Gaussians(NamedTuple):
    positions: np.ndarray
    scales: np.ndarray
    rotations: np.ndarray
    """Unit w, x, y, z."""
    opacities: np.ndarray
    coefficients: np.ndarray
    """(N, (degree + 1)², 3)."""

    def select(self, rows):
        return Gaussians(*(values[rows] for values in self))

    def compute_covariances(self):
        bases = Rotation.from_quat(self.rotations, scalar_first=True).as_matrix()
        bases = bases * self.scales[:, None]
        return bases @ bases.mT


def make_gaussians(count=400, degree=3, size=0.12, seed=0):
    """Return flat and elongated splats around the origin, some black and some fully opaque."""
    rng = np.random.default_rng(seed)
    coefficients = rng.uniform(-0.4, 0.4, (count, (degree + 1) ** 2, 3))
    coefficients[:, 0] = rng.uniform(-2.5, 2, (count, 3))
    coefficients[::9, 0] = -3
    return Gaussians(
        rng.uniform(-1.5, 1.5, (count, 3)),
        size * rng.lognormal(0, 0.6, (count, 3)) * [1, 1, 0.1],
        Rotation.random(count, rng=rng).as_quat(scalar_first=True),
        expit(rng.normal(1, 3, count)),
        coefficients,
    )


def evaluate_basis(directions, degree):
    """Return (N, (degree + 1)²) real spherical harmonics, from scipy's complex ones."""
    polar, azimuth = np.arccos(directions[:, 2]), np.arctan2(directions[:, 1], directions[:, 0])
    columns = []
    for band in range(degree + 1):
        for order in range(-band, band + 1):
            values = sph_harm_y(band, abs(order), polar, azimuth) * (np.sqrt(2) if order else 1)
            columns.append(values.imag if order < 0 else values.real)
    return np.column_stack(columns)


def rasterise_reference(gaussians, view, background=0.0, is_antialiased=False):
    """Return the sRGB image of Kerbl et al. (2023) for a centred perspective view, bottom first.

    It has their 16-pixel tiles, limits on alpha and early termination.
    """
    size, rotation = np.array(view.size), view.world_to_view[:3, :3] * [[1], [1], [-1]]
    rays = gaussians.positions + view.world_to_view[:3, 3] @ view.world_to_view[:3, :3]
    degree = round(gaussians.coefficients.shape[1] ** 0.5) - 1
    basis = evaluate_basis(rays / np.linalg.norm(rays, axis=1, keepdims=True), degree)
    colors = (0.5 + np.einsum("nk,nkc->nc", basis, gaussians.coefficients)).clip(0)
    points, covariances = rays @ rotation.T, rotation @ gaussians.compute_covariances() @ rotation.T
    zooms = view.projection.diagonal()[:2]
    pixels = np.moveaxis(np.mgrid[: size[1], : size[0]][::-1], 0, -1)
    image, transmittance = np.zeros((*size[::-1], 3)), np.ones(size[::-1])
    is_finished = np.zeros(size[::-1], bool)
    for index in np.argsort(points[:, 2]):
        if (depth := points[index, 2]) <= 0.2:
            continue
        slopes = points[index, :2] / depth
        jacobian = np.column_stack([np.eye(2), -slopes.clip(-1.3 / zooms, 1.3 / zooms)])
        jacobian *= (zooms * size / 2 / depth)[:, None]
        projected = jacobian @ covariances[index] @ jacobian.T
        dilated, centre = projected + 0.3 * np.eye(2), (1 + zooms * slopes) * size / 2
        opacity = gaussians.opacities[index]
        if is_antialiased:
            opacity *= np.sqrt(max(np.linalg.det(projected), 0) / np.linalg.det(dilated))
        radius = np.ceil(3 * np.sqrt(np.linalg.eigvalsh(dilated)[1]))
        low, high = 16 * ((centre - 0.5 + [[-radius], [radius + 15]]) // 16).clip(0).astype(int)
        tiles = np.s_[low[1] : high[1], low[0] : high[0]]
        offsets = pixels[tiles] + 0.5 - centre
        powers = (offsets @ np.linalg.inv(dilated) * offsets).sum(axis=-1)
        alphas = np.minimum(opacity * np.exp(-powers / 2), 0.99)
        alphas *= alphas >= 1 / 255
        is_finished[tiles] |= transmittance[tiles] * (1 - alphas) < 1e-4
        alphas *= ~is_finished[tiles]
        image[tiles] += (alphas * transmittance[tiles])[..., None] * colors[index]
        transmittance[tiles] *= 1 - alphas
    return image + transmittance[..., None] * background


def compute_psnr(expected, actual):
    """Return the PSNR of values in 0..1, over the pixels that are not black in both images."""
    expected, actual = expected.clip(0, 1), actual.clip(0, 1)
    is_foreground = np.maximum(expected, actual).max(axis=-1) > 1 / 255
    return -10 * np.log10(np.mean(np.square(expected - actual)[is_foreground]) + 1e-20)


def get_ply_columns(gaussians):
    rest = gaussians.coefficients[:, 1:].mT.reshape(len(gaussians.positions), -1)
    columns = dict(zip("xyz", gaussians.positions.T, strict=True))
    columns["opacity"] = logit(gaussians.opacities)
    tables = {"f_dc": gaussians.coefficients[:, 0], "f_rest": rest}
    for prefix, table in (tables | {"scale": np.log(gaussians.scales)}).items():
        columns |= {f"{prefix}_{index}": column for index, column in enumerate(table.T)}
    columns |= {f"rot_{index}": 3 * column for index, column in enumerate(gaussians.rotations.T)}
    return {name: column.astype("f4") for name, column in columns.items()}


def write_ply(path, columns, encoding="binary_little_endian", extra_lines=(), newline="\n"):
    records = np.rec.fromarrays([*columns.values()], names=[*columns])
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {len(records)}"]
    lines += [f"property {column.dtype.name} {name}" for name, column in columns.items()]
    lines += [*extra_lines, "end_header"]
    if encoding == "ascii":
        lines, body = lines + [" ".join(map(str, record)) for record in records.tolist()], b""
    else:
        body = records.astype(records.dtype.newbyteorder(">" if "big" in encoding else "<")).data
    path.write_bytes(newline.join([*lines, ""]).encode() + bytes(body))
    return path


def _to_bytes(values):
    return values.round().clip(0, 255).astype("u1")


def write_splat(path, gaussians):
    floats = np.hstack([gaussians.positions, gaussians.scales]).astype("<f4").view("u1")
    colors = 0.5 + CONSTANT_HARMONIC * gaussians.coefficients[:, 0]
    codes = [255 * colors, 255 * gaussians.opacities, 128 + 128 * gaussians.rotations]
    path.write_bytes(np.hstack([floats, _to_bytes(np.column_stack(codes))]).tobytes())
    return path


def write_spz(path, gaussians, version=2, flags=0, extensions=b""):
    count, degree = len(gaussians.positions), round(gaussians.coefficients.shape[1] ** 0.5) - 1
    quaternions = np.roll(gaussians.rotations, -1, axis=1)
    if version == 2:
        rotations = _to_bytes(127.5 * (1 + quaternions[:, :3] * np.sign(quaternions[:, 3:])))
    else:
        rotations = np.zeros(count, "<u4")
        for row, quaternion in enumerate(quaternions):
            word = largest = int(np.abs(quaternion).argmax())
            for value in np.delete(quaternion * np.sign(quaternion[largest]), largest):
                word = word << 10 | int(value < 0) << 9 | round(abs(value) * 511 * 2**0.5)
            rotations[row] = word
    streams = [
        (gaussians.positions * 4096).round().astype("<i4").view("u1").reshape(-1, 4)[:, :3],
        _to_bytes(255 * gaussians.opacities),
        _to_bytes(255 * (0.5 + 0.15 * gaussians.coefficients[:, 0])),
        _to_bytes(16 * (np.log(gaussians.scales) + 10)),
        rotations,
        _to_bytes(128 + 128 * gaussians.coefficients[:, 1:]),
    ]
    streams = [stream.tobytes() for stream in streams if stream.size]
    header = struct.pack("<4sIIBBB", b"NGSP", version, count, degree, 12, flags)
    if version < 4:
        content = gzip.compress(b"".join([header, b"\0", *streams, extensions]))
    else:
        frames = [Zstd().encode(stream) for stream in streams]
        table = np.array([[*map(len, frames)], [*map(len, streams)]], "<u8").T.tobytes()
        header += struct.pack("<BI12x", len(streams), 32 + len(extensions))
        content = b"".join([header, extensions, table, *frames])
    path.write_bytes(content)
    return path


def build_gltf(gaussians):
    """Return a glTF document with one node, and its interleaved buffer."""
    tables = {"ROTATION": np.roll(gaussians.rotations, -1, axis=1), "SCALE": gaussians.scales}
    tables["OPACITY"] = gaussians.opacities[:, None]
    for index in range(gaussians.coefficients.shape[1]):
        band = int(index**0.5)
        tables[f"SH_DEGREE_{band}_COEF_{index - band**2}"] = gaussians.coefficients[:, index]
    tables = {f"KHR_gaussian_splatting:{name}": table for name, table in tables.items()}
    tables["POSITION"] = gaussians.positions
    rows, accessors, offset = np.hstack([*tables.values()]).astype("<f4"), [], 0
    for table in tables.values():
        kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[table.shape[1]]
        layout = {"bufferView": 0, "byteOffset": offset, "componentType": 5126, "type": kind}
        accessors.append(layout | {"count": len(rows)})
        offset += 4 * table.shape[1]
    primitive = {
        "attributes": {name: index for index, name in enumerate(tables)},
        "extensions": {"KHR_gaussian_splatting": {"kernel": "ellipse"}},
    }
    document = {
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": rows.nbytes, "byteStride": offset}],
        "buffers": [{"byteLength": rows.nbytes}],
    }
    return document, rows.tobytes()


def write_glb(path, document, buffer):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    chunks += struct.pack("<I4s", len(buffer), b"BIN") + buffer
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
    return path


def write_sog(path, gaussians, **metadata_changes):
    """Write a bundled SOG of version 2, with one palette entry for each splat."""
    count, images = len(gaussians.positions), {}

    def add_image(name, codes, alphas=255, width=16):
        pixels = np.zeros((-(-len(codes) // width) * width, 4), "u1")
        pixels[: len(codes), :3], pixels[: len(codes), 3] = codes, alphas
        content = io.BytesIO()
        Image.fromarray(pixels.reshape(-1, width, 4)).save(
            content, "WEBP", lossless=True, exact=True
        )
        images[f"{name}.webp"] = content.getvalue()
        return [f"{name}.webp"]

    def add_coded_image(name, values, **options):
        codes = _to_bytes(255 * (values - values.min()) / np.ptp(values))
        codebook = np.linspace(values.min(), values.max(), 256).tolist()
        return {"codebook": codebook, "files": add_image(name, codes, **options)}

    logs = np.sign(gaussians.positions) * np.log1p(np.abs(gaussians.positions))
    words = (65535 * (logs - logs.min(axis=0)) / np.ptp(logs, axis=0)).round().astype("u2")
    is_largest = np.abs(gaussians.rotations).argmax(axis=1)[:, None] == np.arange(4)
    quaternions = gaussians.rotations * np.sign(gaussians.rotations[is_largest])[:, None]
    rotations = _to_bytes(255 * (quaternions[~is_largest].reshape(-1, 3) / 2**0.5 + 0.5))
    rest, alphas = gaussians.coefficients[::-1, 1:], _to_bytes(255 * gaussians.opacities)
    palette = add_coded_image("palette", rest.reshape(-1, 3), width=64 * rest.shape[1])
    palette["files"] += add_image("labels", np.arange(count)[::-1, None] >> [0, 8, 16] & 255)
    metadata = {
        "version": 2,
        "count": count,
        "means": {
            "mins": logs.min(axis=0).tolist(),
            "maxs": logs.max(axis=0).tolist(),
            "files": add_image("low", words & 255) + add_image("high", words >> 8),
        },
        "scales": add_coded_image("scales", np.log(gaussians.scales)),
        "quats": {"files": add_image("quats", rotations, 252 + is_largest.argmax(axis=1))},
        "sh0": add_coded_image("sh0", gaussians.coefficients[:, 0], alphas=alphas),
        "shN": palette | {"count": count, "bands": round((rest.shape[1] + 1) ** 0.5) - 1},
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {
            "meta.json": json.dumps(metadata | metadata_changes),
            **images,
        }.items():
            archive.writestr(name, content)
    return path


WRITERS = {
    "a.ply": lambda path, gaussians: write_ply(path, get_ply_columns(gaussians)),
    "ascii.ply": lambda path, gaussians: write_ply(
        path, get_ply_columns(gaussians), "ascii", newline="\r\n"
    ),
    "BIG.PLY": lambda path, gaussians: write_ply(
        path, get_ply_columns(gaussians) | {"x": gaussians.positions[:, 0]}, "binary_big_endian"
    ),
    "a.glb": lambda path, gaussians: write_glb(path, *build_gltf(gaussians)),
    **{f"v{version}.spz": partial(write_spz, version=version) for version in (2, 3, 4)},
    "a.sog": write_sog,
    "a.splat": write_splat,
}
"""By file name."""
