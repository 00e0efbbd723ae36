"""Compiles the GLSL files in `shaders/` and runs them.

A file declares its own interface:

    #include "scene/lib/color.glsl"           included once; relative to shaders/
    #pragma sampler FLOAT_2D source
    #pragma image RGBA32F WRITE target        READ, WRITE or READ_WRITE; R16_3D is a 3D image
    #pragma uniform VEC4 weights              a push constant; 128 bytes in all
    #pragma block Camera camera lib/x.glsl    a uniform buffer, and the file with its struct
    #pragma struct Camera                     expands to a struct declared in layouts.py
    #pragma workgroup 16 16                   numbers or names of defines
    #pragma varying flat VEC4 v_color         flat, smooth or no_perspective
    #pragma output VEC4 out_color
    #pragma writes_depth
    #pragma stage vertex                      then `stage fragment`; text above goes into both

An include or declaration that ends in `if NAME` applies only if that define is true. Write
`GROUP_SHARED` for `shared`, which Blender's preprocessor deletes.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import gpu

from ...errors import RenderError
from . import layouts
from .device_state import cache_on_device, get_device_state

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
# Inside the package once installed; beside it in a clone.
SHADER_DIRECTORY = (
    _PACKAGE_DIRECTORY / "shaders"
    if (_PACKAGE_DIRECTORY / "shaders").is_dir()
    else _PACKAGE_DIRECTORY.parent / "shaders"
)

_DIRECTIVE = re.compile(r"#(?:pragma|(?=include)) ?(\w+)(.*?)(?: if (\w+))?\s*(?://.*)?")


def preprocess_shader(
    name: str, defines: Mapping[str, int] | None, included: set[str]
) -> Iterator[str | list[str]]:
    """Yield a file's lines with includes expanded, and each declaration as a list of tokens.

    If `defines` is None, every conditional include and declaration applies.
    """
    if name in included:
        return
    included.add(name)
    for line in (SHADER_DIRECTORY / name).read_text(encoding="utf-8").splitlines():
        directive = _DIRECTIVE.fullmatch(line)
        if not directive:
            # Comments contain non-ASCII characters, which some drivers reject.
            yield layouts.resolve_field_names(line.partition("//")[0])
        elif directive[3] and defines is not None and not defines.get(directive[3]):
            continue
        elif directive[1] == "include":
            yield from preprocess_shader(directive[2].strip(' "'), defines, included)
        elif directive[1] == "struct":
            yield from layouts.generate_struct(directive[2].strip())
        else:
            yield [directive[1], *directive[2].split()]


@cache
def _find_resource_names(name: str) -> frozenset[str]:
    """Return the names of the uniforms, samplers, images and blocks of all variants of a file."""
    name_indices = {"uniform": 2, "sampler": 2, "image": 3, "block": 2}
    return frozenset(
        line[name_indices[line[0]]]
        for line in preprocess_shader(name, None, set())
        if isinstance(line, list) and line[0] in name_indices
    )


class Program:
    """A compiled shader whose resources are bound by name."""

    def __init__(self, name: str, defines: Mapping[str, int]) -> None:
        self.name, self.defines = name, defines
        self.workgroup = (1, 1)
        self._resource_names = _find_resource_names(name)
        self._binders: dict[str, Callable[..., None]] = {}
        self._structs: list[str] = []
        self._info = gpu.types.GPUShaderCreateInfo()
        self._varyings = gpu.types.GPUStageInterfaceInfo("varyings")
        self._slots = dict.fromkeys(("sampler", "image", "block", "output", "varying"), 0)
        self._info.define("GROUP_SHARED", "shared")
        for key, value in defines.items():
            self._info.define(key, str(int(value)))

        stages: dict[str, list[str]] = {"": []}
        stage = ""
        for line in preprocess_shader(name, defines, set()):
            if isinstance(line, str):
                stages[stage].append(line)
            elif line[0] == "stage":
                stage = line[1]
                stages[stage] = [*stages[""]]
            else:
                self._declare(line, defines)
        if self._structs:  # Blender keeps only the last typedef source
            self._info.typedef_source("\n".join(self._structs) + "\n")
        if self._slots["varying"]:
            self._info.vertex_out(self._varyings)
        common = stages.pop("")
        for stage, lines in (stages or {"compute": common}).items():
            getattr(self._info, f"{stage}_source")("\n".join(lines) + "\n")
        try:
            self.shader = gpu.shader.create_from_info(self._info)
        except Exception as error:  # the type that Blender raises
            raise RenderError(f"the GPU driver cannot compile {name}") from error

    def _declare(self, tokens: list[str], defines: Mapping[str, int]) -> None:
        info, shader = self._info, gpu.types.GPUShader
        slot = self._slots.get(tokens[0], 0)
        self._slots[tokens[0]] = slot + 1
        match tokens:
            case ["sampler", kind, name]:
                info.sampler(slot, kind, name)
                self._binders[name] = shader.uniform_sampler
            case ["image", texel_format, access, name]:
                kind = "UINT_2D" if texel_format.endswith("UI") else "FLOAT_2D"
                if texel_format.endswith("_3D"):
                    kind, texel_format = "FLOAT_3D", texel_format.removesuffix("_3D")
                info.image(slot, texel_format, kind, name, qualifiers=set(access.split("_")))
                self._binders[name] = shader.image
            case ["uniform", kind, name]:
                info.push_constant(kind, name)
                self._binders[name] = shader.uniform_int if kind[0] == "I" else shader.uniform_float
            case ["block", struct, name, source]:
                self._structs += map(str, preprocess_shader(source, defines, set()))
                info.uniform_buf(slot, struct, name)
                self._binders[name] = shader.uniform_block
            case ["workgroup", *dimensions]:
                x, y = (
                    int(defines.get(dimension, dimension)) for dimension in [*dimensions, "1"][:2]
                )
                self.workgroup = (x, y)
                info.local_group_size(x, y, 1)
            case ["varying", interpolation, kind, name]:
                getattr(self._varyings, interpolation)(kind, name)
            case ["output", kind, name]:
                info.fragment_out(slot, kind, name)
            case ["writes_depth"]:
                info.depth_write("ANY")
            case _:
                raise ValueError(f"unknown shader declaration: {' '.join(tokens)}")

    def get_binders(self, values: Mapping[str, Any]) -> dict[str, Callable[..., None]]:
        """Return the function that binds each resource of this variant.

        `values` may name those of other variants. Raises TypeError for any other name.
        """
        if not self._resource_names.issuperset(values):
            unknown = ", ".join(sorted(values.keys() - self._resource_names))
            raise TypeError(f"{self.name} declares no uniform named {unknown}")
        return self._binders

    def count_groups(self, width: int, height: int) -> tuple[int, int]:
        """Return enough workgroups for `width` x `height` invocations."""
        return -(-width // self.workgroup[0]), -(-height // self.workgroup[1])

    def bind(self, **values: Any) -> None:
        """Bind the shader and every resource of this variant."""
        shader = self.shader
        shader.bind()
        for name, binder in self.get_binders(values).items():
            value = values[name]
            try:  # noqa: SIM105 (a context manager would double the cost of a frame's binding)
                binder(shader, name, value)
            except ValueError:  # optimised away by the compiler
                pass

    def run(self, width: int, height: int = 1, /, **values: Any) -> None:
        """Run a compute shader for at least `width` x `height` invocations."""
        self.bind(**values)
        gpu.compute.dispatch(self.shader, *self.count_groups(width, height), 1)


@cache
def get_program(name: str, /, **defines: int) -> Program:
    """Return a variant of a file in `shaders/`, compiling it on first use."""
    return Program(name, defines)


def reset_texture_bindings() -> None:
    """Bind a placeholder to every texture unit and image unit of the current OpenGL context.

    Call this before drawing whenever Blender may have switched contexts. A deleted texture is
    unbound only in the context that deletes it, and its name is reused. In any other context,
    Blender and Mesa both skip binding a name that a unit already has, so shaders would read and
    write the deleted texture instead of its successor.

    When another context deletes one of the compositor's shaders, Mesa 22 also unbinds this
    context's compute shader, and crashes if the next dispatch uses the same one as the last.
    """
    if gpu.platform.backend_type_get() == "OPENGL":
        if get_device_state().is_context_shared:  # this variant is never the last dispatch
            get_program("reset_bindings.glsl", FIRST=True).run(1, **_get_placeholders())
        get_program("reset_bindings.glsl").run(1, **_get_placeholders())


@cache_on_device
def _get_placeholders() -> dict[str, Any]:
    source, target = (gpu.types.GPUTexture((1, 1), format="R32F") for _ in range(2))
    samplers = {f"sampler_{unit}": source for unit in range(16)}
    return samplers | {f"image_{unit}": target for unit in range(8)}
