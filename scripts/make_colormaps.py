"""Write the built-in colormaps that come from matplotlib to `core/colormaps.json`.

Run it with matplotlib installed: `uv run --with matplotlib scripts/make_colormaps.py`.
"""

import json
from pathlib import Path

import matplotlib
import numpy as np

VIRIDIS_FAMILY = "Nathaniel Smith, Stéfan van der Walt and Eric Firing; CC0"
CREDITS = {
    "viridis": VIRIDIS_FAMILY,
    "inferno": VIRIDIS_FAMILY,
    "plasma": VIRIDIS_FAMILY,
    "turbo": "Anton Mikhailov, Google LLC; Apache-2.0",
    "RdBu": "Cynthia Brewer's ColorBrewer (colorbrewer.org); Apache-style licence",
    "coolwarm": "Kenneth Moreland",
}


def main() -> None:
    maps = {}
    for name, credit in CREDITS.items():
        colors = matplotlib.colormaps[name](np.arange(256) / 255)[:, :3]
        maps[name] = {"credit": credit, "rgb": np.rint(255 * colors).astype("u1").tobytes().hex()}
    source = "Sampled from matplotlib, © the Matplotlib Development Team, under its licence"
    text = json.dumps({"source": source, "maps": maps}, indent=1)
    (Path(__file__).parents[1] / "luxar_blender/core/colormaps.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
