"""One beat's maps as pictures, for the report and for slides."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap

from cardiotwin.files import Mesh
from cardiotwin.report.firing import Firing
from cardiotwin.report.maps import SCAR, BeatMaps, Map, Reading, Style, paced_sites_mm
from cardiotwin.report.panels import Panel, Pin
from cardiotwin.report.raster import View
from cardiotwin.report.surface import drawn_surface, normals, standard_views
from cardiotwin.twin.twin import Twin


def draw(view: View, panel: Panel) -> np.ndarray:
    """Pixels, with a ring for each pin."""
    drawn, dots, scale = panel.map, panel.dots, panel.map.scale
    colours, marks_mm = ListedColormap(scale.colours), np.reshape([pin.point_mm for pin in panel.pins], (-1, 3))
    pixels = view.pixels(drawn.values, colours, (scale.low, scale.high), marks_mm, scale.band, drawn.zones)
    if len(rows := dots.drawn_rows):
        shades = colours((dots.values[rows] - scale.low) / (scale.high - scale.low), bytes=True)[:, :3]
        view.add_dots(pixels, dots.points_mm[rows], dots.kinds[rows], shades)
    return pixels


class Pictures:
    def __init__(self, twin: Twin, firing: Firing | None = None, style: Style | None = None) -> None:
        surface = drawn_surface(twin.mesh, twin.forecaster.wall.grid.radius_mm)
        self.firing = firing or Firing.usual(twin)
        self.beat = BeatMaps(Reading(twin, surface), self.firing.sites(twin), style or Style())
        self.maps = [self.beat.drawn(name) for name in self.beat.by_name]
        self.views = self.views_of(surface)

    def views_of(self, surface: Mesh) -> dict[str, View]:
        """From the front, the back and the base."""
        study, facing = self.beat.reading.twin.study, normals(surface)
        views = [*standard_views(study.view_axes, study.coordinates.chambers).items()]
        return {name: View(surface, axes, facing) for name, axes in (views[0], views[2], views[-1])}

    def of(self, drawn: Map) -> dict[str, np.ndarray]:
        """Pixels by the name of the view."""
        marks_mm = paced_sites_mm(self.beat.reading.twin) if drawn.name == SCAR else self.beat.sites.points_mm
        panel = Panel(drawn, [Pin(mark_mm, "") for mark_mm in marks_mm])
        return {name: draw(view, panel) for name, view in self.views.items()}

    def write_png(self, drawn: Map, path: Path) -> None:
        """With its title and legend."""
        from matplotlib.cm import ScalarMappable  # slow to import, and the report does without
        from matplotlib.colors import Normalize
        from matplotlib.figure import Figure

        figure, scale = Figure((9.6, 4.6), dpi=140, layout="compressed"), drawn.scale
        panels = figure.subplots(1, len(self.views))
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
