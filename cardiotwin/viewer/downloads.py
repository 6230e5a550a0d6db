"""Files made at the moment that they are asked for."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from cardiotwin.viewer import scratch


def button(label: str, file_name: str, write: Callable[[Path], object], primary: bool = False) -> None:
    """`write` runs in another thread, where there is no session to read."""

    def content() -> bytes:
        with scratch.folder() as folder:
            write(folder / file_name)
            return (folder / file_name).read_bytes()

    kind = "primary" if primary else "secondary"
    st.download_button(
        label, content, file_name, "application/octet-stream", on_click="ignore", width="stretch", type=kind
    )
