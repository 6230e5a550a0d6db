"""One beat's maps as pictures, for the report and for slides."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap

from cardiotwin.files import Sites
from cardiotwin.report.maps import SCAR, BeatMaps, Map, Reading, Style
from cardiotwin.report.raster import View
from cardiotwin.report.surface import drawn_surface, normals, standard_views
from cardiotwin.twin.twin import Twin


class Pictures:
    """Without `sites`, the beat is paced from the site of one of the recordings."""

    def __init__(self, twin: Twin, sites: Sites | None = None, style: Style | None = None) -> None:
        surface = drawn_surface(twin.mesh, twin.forecaster.wall.grid.radius_mm)
        sites = sites or Sites(twin.study.sites_mm[:1], np.zeros(1, int), np.zeros(1), ("beat",))
        self.beat = BeatMaps(Reading(twin, surface), sites, style or Style())
        self.maps = [self.beat.drawn(name) for name in self.beat.by_name]
        views = [*standard_views(twin.study.view_axes, twin.study.coordinates.chambers).items()]
        self._views = {name: View(surface, axes, normals(surface)) for name, axes in (views[0], views[2], views[-1])}

    def of(self, drawn: Map) -> dict[str, np.ndarray]:
        """Pixels by the name of the view."""
        scale = drawn.scale
        marks_mm = self.beat.reading.twin.study.sites_mm if drawn.name == SCAR else self.beat.sites.points_mm
        colours, limits = ListedColormap(scale.colours), (scale.low, scale.high)
        return {
            name: view.pixels(drawn.values, colours, limits, marks_mm, scale.band, drawn.zones)
            for name, view in self._views.items()
        }

    def write_png(self, drawn: Map, path: Path) -> None:
        """With its title and legend."""
        from matplotlib.cm import ScalarMappable  # slow to import, and the report does without
        from matplotlib.colors import Normalize
        from matplotlib.figure import Figure

        figure, scale = Figure((9.6, 4.6), dpi=140, layout="compressed"), drawn.scale
        panels = figure.subplots(1, len(self._views))
        for panel, (name, pixels) in zip(panels, self.of(drawn).items(), strict=True):
            panel.imshow(pixels)
            panel.set_title(name, fontsize=10)
            panel.set_axis_off()
        keys = {"grey": drawn.grey, "hatched": drawn.zones is not None and "deceleration zone"}
        label = "; ".join([drawn.unit, *(f"{key}: {meaning}" for key, meaning in keys.items() if meaning)])
        colours = ScalarMappable(Normalize(scale.low, scale.high), ListedColormap(scale.colours))
        figure.colorbar(colours, ax=panels, location="bottom", shrink=0.5, aspect=35, label=label)
        figure.suptitle(f"{drawn.name} ({drawn.note}). For research only.")
        figure.savefig(path)
