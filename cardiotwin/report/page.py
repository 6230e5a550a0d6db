"""`report.html`: one page that needs no network."""

from cardiotwin.report import charts
from cardiotwin.report.firing import Firing
from cardiotwin.report.maps import Style
from cardiotwin.report.measured import RHYTHM_NAMES
from cardiotwin.report.pictures import Pictures
from cardiotwin.report.raster import data_url
from cardiotwin.report.sections import study_sections
from cardiotwin.twin.twin import Twin

RESEARCH_USE = "For research only. This is not a medical device, and its intervals have not been validated in humans."


def render_report(twin: Twin, firing: Firing | None = None, style: Style | None = None) -> str:
    """`firing` starts the one beat that the maps show; by default, the intrinsic one or a recording's."""
    pictures, study = Pictures(twin, firing, style), twin.study
    beat = pictures.beat
    figures = [
        {
            "map": drawn,
            "views": {name: data_url(pixels) for name, pixels in pictures.of(drawn).items()},
            "bullseye": charts.bullseye(drawn, beat.reading.segments),
            "legend": charts.legend(drawn),
        }
        for drawn in pictures.maps
    ]
    scatter = charts.scatter(study.measured_ms, study.held_out_ms, "Measured (ms)", "Forecast when held out (ms)")
    return charts.TEMPLATES.get_template("report.html").render(
        research_use=RESEARCH_USE,
        summary=twin.summary,
        scatter=scatter if twin.held_out else None,
        scar_share=beat.reading.scar_share,
        beat=pictures.firing.in_words(twin),
        rhythms=RHYTHM_NAMES,
        sections=[*study_sections(pictures, style or Style())],
        figures_ms=beat.figures_ms,
        beat_notes=twin.notes(beat.sites),
        figures=figures,
    )
