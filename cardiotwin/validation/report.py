"""An experiment's findings, as text and as one page that needs no network."""

from base64 import b64encode
from importlib.metadata import version

from cardiotwin.report.templates import templates
from cardiotwin.validation.experiment import Experiment, Page, Results, Table

REPORT = "report.html"


def as_text(page: Page) -> str:
    claims = (f"{'yes' if claim.holds else 'NO ':3}  {claim.statement} ({claim.evidence})" for claim in page.claims)
    return "\n\n".join([*map(_aligned, page.tables), "\n".join(claims)])


def _aligned(table: Table) -> str:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(filter(None, [table.title, *lines, table.note]))


def as_html(experiment: Experiment, page: Page, results: Results, shipped: bool) -> str:
    template = templates("validation").get_template(REPORT)
    return template.render(
        experiment=experiment,
        page=page,
        images=[b64encode(picture.png).decode() for picture in page.pictures],
        results=results,
        shipped=shipped,
        version=version("cardiotwin"),
    )
