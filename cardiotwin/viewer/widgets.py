"""Parts of the page. Streamlit reads most text as Markdown, so whatever holds a user's words goes through these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from cardiotwin.errors import InputError

DRAW = "export default ({ data, parentElement }) => { parentElement.innerHTML = data }"


def columns(left_px: int = 232, right_px: int = 276) -> tuple[DeltaGenerator, DeltaGenerator, DeltaGenerator]:
    """For the controls, the stage and the results. Without `right_px`, the results go under the controls."""
    row = st.container(horizontal=True, wrap=False, key="row")
    left, centre = row.container(width=left_px, key="left"), row.container(key="centre")
    return left, centre, row.container(width=right_px, key="right") if right_px else left


def html(template: str, *texts: object) -> None:
    """The texts are escaped."""
    st.html(Markup(template).format(*texts))


def heading(text: str) -> None:
    html("<h2 class='heading'>{}</h2>", text)


def remark(*lines: str) -> None:
    if lines:
        st.html(Markup().join(Markup("<p class='remark'>{}</p>").format(line) for line in lines))


def notice(text: str, kind: str = "warning") -> None:
    html("<p class='notice {}' role='alert'>{}</p>", kind, text)


def figures(values: Mapping[str, str]) -> None:
    tiles = (Markup("<div><b>{}</b><span>{}</span></div>").format(value, name) for name, value in values.items())
    html("<div class='figures'>{}</div>", Markup().join(tiles))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def line(tag: str, cells: Sequence[object]) -> Markup:
        return Markup("<tr>{}</tr>").format(Markup().join(Markup("<{0}>{1}</{0}>").format(tag, cell) for cell in cells))

    html("<table class='table'>{}{}</table>", line("th", header), Markup().join(line("td", row) for row in rows))


def chart(key: str, svg: Markup) -> None:
    """`st.html` would strip an SVG."""
    st.components.v2.component("chart", js=DRAW, isolate_styles=False)(key=key, data=str(svg))


def milliseconds(value: object, digits: int = 1) -> str:
    return "unknown" if value is None else f"{value:.{digits}f} ms"


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        notice(str(error), "error")
