"""The report's pages on the study: each kind of measurement that a twin holds, beside its fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from cardiotwin.files import Mesh
from cardiotwin.report import charts, cutting, evidence, measured
from cardiotwin.report.maps import Reading, Style, used_recordings
from cardiotwin.report.panels import Panel
from cardiotwin.report.pictures import Pictures, draw
from cardiotwin.report.raster import View, data_url

MOST_REGISTERED = 4  # the worst are shown


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    figures: list[dict[str, object]]


def study_sections(pictures: Pictures, style: Style) -> Iterator[Section]:
    whole = pictures.beat.reading
    twin, wall, coordinates = whole.twin, whole.twin.forecaster.wall, whole.twin.study.coordinates

    @cache
    def part(name: str | None) -> tuple[measured.Canvas, dict[str, View]]:
        lining: Mesh | None = cutting.lining(whole.surface, wall, coordinates, name) if name else None
        views = [*(pictures.views_of(lining) if lining else pictures.views).items()][:2]
        return measured.Canvas(whole.surface, lining or whole.surface), {
            f"{name}, {view.lower()}" if lining else view: camera for view, camera in views
        }

    def where(points_mm: np.ndarray) -> tuple[measured.Canvas, dict[str, View]]:
        return part(cutting.mapped_lining(wall, coordinates, points_mm))

    def figures(views: dict[str, View], *panels: Panel) -> list[dict[str, object]]:
        return [
            {
                "map": panel.map,
                "views": {name: data_url(draw(view, panel)) for name, view in views.items()},
                "legend": charts.legend(panel.map, panel.dots),
            }
            for panel in panels
        ]

    own = twin.study.intrinsic[0].name if twin.study.intrinsic else None
    if beats := [recording for recording in used_recordings(twin) if evidence.can_be_replayed(twin, recording)]:
        shown = max(beats, key=lambda recording: (recording.name == own, np.isfinite(recording.lat_ms).sum()))
        canvas, views = where(shown.points_mm)
        replay = evidence.Replay(twin, canvas, shown, style)
        if onsets := evidence.onsets_of(twin, shown):
            text = (
                f"The twin reproduces this map to {onsets.misfit_ms:.1f} ms from {len(onsets.sites_mm)} onset(s), the "
                f"first at {twin.mesh.place(onsets.sites_mm[0])}. They need not be the true ones, and the map was not "
                "held out."
            )
            yield Section("The intrinsic beat", text, figures(views, replay.measured, replay.fitted))
        seen, fitted, both = replay.late_counts.values()
        text = (
            f"{seen} points were measured in the last eighth of this map, after {replay.late_from_ms:.0f} ms. "
            f"The twin puts {fitted} there, of which {both} are the same."
        )
        yield Section("Late points and deceleration zones", text, figures(views, *replay.late_panels()))
    if with_voltage := measured.having("bipolar_mv", twin.recordings):
        points = measured.pooled(with_voltage)
        canvas, views = where(points.points_mm)
        scar = evidence.fitted_scar(whole if canvas.shown is whole.surface else Reading(twin, canvas.shown))
        voltage = measured.voltage(canvas, points, twin.study.voltage_thresholds_mv)
        text = "Poor contact and fat also give low voltage, so it is evidence of scar, not proof."
        yield Section("Voltage", text, figures(views, voltage, Panel(scar)))
    if imaged := evidence.imaging_scar(whole):
        scar = evidence.fitted_scar(whole)
        shares = ", ".join(f"{name.lower()} {share:.0%}" for name, share in evidence.scar_shares(imaged, scar).items())
        yield Section(
            "Imaging", f"Scar as a share of the muscle: {shares}.", figures(part(None)[1], Panel(imaged), Panel(scar))
        )
    if registered := measured.having("gap_mm", twin.recordings):
        drawn = []
        for recording in sorted(registered, key=lambda each: -np.nanmedian(each.gap_mm))[:MOST_REGISTERED]:
            canvas, views = where(recording.points_mm)
            drawn += figures(views, measured.residuals(canvas, measured.thinned(recording)))
        text = "How far each point lay from its surface once its map was aligned. The worst fitting maps come first."
        yield Section("Registration", text, drawn)
