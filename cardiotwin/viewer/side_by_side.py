"""Two twins of one heart, with their difference."""

from dataclasses import replace
from functools import partial

import numpy as np
from streamlit.delta_generator import DeltaGenerator

from cardiotwin.report.firing import Firing
from cardiotwin.report.maps import difference
from cardiotwin.report.panels import Panel
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, stage, widgets
from cardiotwin.viewer.case import Case


def show_twins(case: Case, left: DeltaGenerator, centre: DeltaGenerator, twins: dict[str, Twin]) -> None:
    """With one twin, that alone. Two share the first one's scale."""
    firing = case.firing if all(twin.study.intrinsic for twin in twins.values()) else Firing(case.pacing)
    with left:
        widgets.heading("View")
        scene = controls.choose_scene(case)
        beats = [controls.maps_of(twin, scene.surface, firing, controls.chosen_style()) for twin in twins.values()]
        name = controls.choose_map([name for name in beats[0].by_name if name in beats[-1].by_name])
        scale = beats[0].by_name[name].scale
        maps = [
            replace(beat.by_name[name], name=title, note=name.lower(), scale=scale)
            for title, beat in zip(twins, beats, strict=True)
        ]
        if len(maps) == 2:
            change = replace(difference(*maps), note=" minus ".join(reversed(twins)), grey="no value in one of them")
            maps.append(change)
            assert change.in_muscle is not None
            if len(sizes := abs(change.in_muscle[np.isfinite(change.in_muscle)])):
                widgets.figures({"Mean difference": f"{sizes.mean():.{change.digits + 1}f} {change.unit}"})
    with centre:
        panels = [
            Panel(drawn, firing.pins(twin)) for drawn, twin in zip(maps, [*twins.values(), case.twin], strict=False)
        ]
        stage.show(scene, panels, on_click=partial(controls.place_site, case), hint="Click to pace from there")
