"""Files made at the moment that they are asked for."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import streamlit as st

from cardiotwin.viewer import scratch
from cardiotwin.viewer.case import current_case
from cardiotwin.viewer.solver import turn_for


def button(label: str, file_name: str, write: Callable[[Path], object], primary: bool = False) -> None:
    """`write` runs in another thread, where there is no session to read."""
    case = current_case()

    def content() -> bytes:
        with scratch.folder() as folder, turn_for(case.whole_twin if case else None):
            write(folder / file_name)
            return (folder / file_name).read_bytes()

    kind: Literal["primary", "secondary"] = "primary" if primary else "secondary"
    st.download_button(
        label, content, file_name, "application/octet-stream", on_click="ignore", width="stretch", type=kind
    )
