"""`report.html`: one page that needs no network."""

from cardiotwin.files import Sites
from cardiotwin.report import charts
from cardiotwin.report.maps import Style
from cardiotwin.report.pictures import Pictures
from cardiotwin.report.raster import data_url
from cardiotwin.twin.twin import Twin

RESEARCH_USE = "For research only. This is not a medical device, and its intervals have not been validated in humans."


def render_report(twin: Twin, sites: Sites | None = None, style: Style | None = None) -> str:
    """`sites` are those of the one beat that the maps show; by default, one recording's."""
    pictures, study = Pictures(twin, sites, style), twin.study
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
        sites=zip(map(twin.mesh.place, beat.sites.points_mm), beat.sites.delay_ms, strict=True),
        figures_ms=beat.figures_ms,
        beat_notes=twin.notes(beat.sites),
        figures=figures,
    )
