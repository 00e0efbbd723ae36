"""Builds the marks of the legends that come with stores."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...core.viewer_config import ViewerConfig
from ...render.inputs.output_settings import OutputSettings
from ...store.model.legend import AuthoredLegend, read_legend
from ...store.model.source import SceneSource
from .marks import Caption, ColorRamp, LegendEntry

_DISPLAY_CONFIG = ViewerConfig(tone_mapping="None")
"""An authored colour is already a display colour."""


def read_legends(stores: Iterable[SceneSource]) -> dict[SceneSource, AuthoredLegend]:
    """Return the legend of each store that has one."""
    return {
        store: legend
        for store in dict.fromkeys(stores)
        if (legend := read_legend(store.root.attributes))
    }


def iter_legend_marks(
    legends: Iterable[AuthoredLegend], output_settings: OutputSettings
) -> Iterator[Caption | LegendEntry]:
    """Yield the title, the entries and the note of each distinct legend."""
    for legend in dict.fromkeys(legends):
        yield from map(Caption, legend.title.splitlines())
        for label, color in legend.entries:
            colors = np.array(color, "f4").tobytes()
            yield LegendEntry(
                label,
                ColorRamp(
                    colors, _DISPLAY_CONFIG, output_settings.invert, output_settings.keep_hues
                ),
            )
        yield from map(Caption, legend.note.splitlines())
