# Sourced by scripts/run and scripts/test. `prepare [UV_ARGUMENT...]` installs whatever is missing
# and sets $venv. LUXAR_BPY=5.3 selects that bpy, in an environment of its own.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bpy=${LUXAR_BPY:-5.2}
venv=$root/.venv${LUXAR_BPY:+-$LUXAR_BPY}

debian_packages=(libgl1 libegl1 libgl1-mesa-dri mesa-vulkan-drivers libxi6 libxfixes3 libxrender1
    libxkbcommon0 libsm6)

prepare_libraries() {
    [[ $(uname) == Linux ]] || return 0
    local name known missing=()
    if ! command -v dpkg-query >/dev/null; then
        known=$(PATH=$PATH:/sbin ldconfig -p)
        for name in GL EGL Xi Xfixes Xrender xkbcommon SM; do
            [[ $known == *lib$name.so* ]] || missing+=("lib$name")
        done
        ((${#missing[@]})) || return 0
        echo "Blender needs these libraries; install them and run this again: ${missing[*]}" >&2
        exit 1
    fi
    known=$(dpkg-query -Wf '<${Package} ${db:Status-Status}>' "${debian_packages[@]}" 2>/dev/null || true)
    for name in "${debian_packages[@]}"; do
        [[ $known == *"<$name installed>"* ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        echo "Blender needs graphics libraries. Install them, then run this again:" >&2
        echo "  sudo apt-get update && sudo apt-get install --no-install-recommends ${missing[*]}" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

find_uv() {
    uv=uv
    (cd "$root" && uv --version) >/dev/null 2>&1 && return
    uv=$root/.cache/uv/bin/uv
    # In the clone, pyenv would ask for the Python of .python-version, which may be missing.
    [[ -x $uv ]] || (cd / && python3 -m pip install -q --disable-pip-version-check --target "$root/.cache/uv" uv)
}

prepare() {
    prepare_libraries >&2
    local stamp=$venv/.prepared-$#
    [[ $stamp -nt $root/pyproject.toml ]] && return
    echo "Setting up $venv" >&2
    find_uv >&2
    [[ -x $venv/bin/python ]] || (cd "$root" && "$uv" venv -q --clear "$venv")
    (cd "$root" && "$uv" pip install -q --compile-bytecode --python "$venv" -r pyproject.toml "bpy==$bpy.*" "$@")
    touch "$stamp"
}
