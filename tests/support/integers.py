"""Transfers of integer textures, and an emulation of a GPU that alters NaNs and denormals."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np


def _copy_texels(source, target, expression):
    """Store `expression`, a GLSL function of each `texel` of `source`, in `target`."""
    import gpu

    from luxar_blender.render.device.programs import preprocess_shader

    is_integer = source.format.endswith("UI")
    info = gpu.types.GPUShaderCreateInfo()
    info.sampler(0, "UINT_2D" if is_integer else "FLOAT_2D", "source")
    info.image(0, target.format, "UINT_2D", "target", qualifiers={"WRITE"})
    info.local_group_size(1, 1, 1)
    info.compute_source(
        "\n".join(preprocess_shader("lib/integers.glsl", {}, set()))
        + "\nvoid main() { ivec2 index = ivec2(gl_GlobalInvocationID.xy);"
        f" {'uvec4' if is_integer else 'vec4'} texel = texelFetch(source, index, 0);"
        f" imageStore(target, index, {expression}); }}"
    )
    shader = gpu.shader.create_from_info(info)
    shader.bind()
    shader.uniform_sampler("source", source)
    shader.image("target", target)
    gpu.compute.dispatch(shader, source.width, source.height, 1)


def upload_integers(target, values, word_count=4):
    """Fill the integer array `target` with rows of `values`, in texels of `word_count` words."""
    from luxar_blender.render.device import integers, textures

    texels = np.zeros((target.width * target.height, word_count), "u4")
    texels[: len(values), : values.shape[1]] = values
    expression = {
        1: "uvec4(decode_index(texel.x))",
        2: "decode_integer_pair(texel.xy).xyyy",
        4: "decode_integers(texel)",
    }[word_count]
    size, texel_format = (target.width, target.height), f"{'RGBA'[:word_count]}32F"
    source = textures.create_texture(size, texel_format, integers.encode_integers(texels))
    _copy_texels(source, target, expression)


def read_integers(texture, count):
    """Return the first `count` texels of an integer texture. Blender reads only R32UI."""
    from luxar_blender.render.device import textures

    words, columns = textures.create_texture((texture.width, texture.height), "R32UI"), []
    for channel in range(len(texture.format.removesuffix("32UI"))):
        _copy_texels(texture, words, f"uvec4(texel[{channel}])")
        columns.append(textures.read_texture(words, "u4").ravel()[:count].copy())
    return np.column_stack(columns)


def _flush_floats(values, nan_replacement):
    exponents = values.view("u4") >> 23 & 0xFF
    return np.where(np.isnan(values), nan_replacement, np.where(exponents == 0, 0, values))


@contextmanager
def emulate_lossy_floats(nan_replacement):
    """Replace NaNs and flush denormals at every float upload and read-back, as Metal may."""
    from luxar_blender.render.device import textures

    create, read = textures.create_unverified, textures.read_texture

    def create_lossy(size, texel_format, data):
        flushed = None if data is None else _flush_floats(data, nan_replacement)
        return create(size, texel_format, flushed)

    def read_lossy(texture, dtype="f4"):
        values = read(texture, dtype)
        return values if texture.format.endswith("UI") else _flush_floats(values, nan_replacement)

    with patch.multiple(textures, create_unverified=create_lossy, read_texture=read_lossy):
        yield
