"""An upload box whose files can be dropped from the server's memory once they are read."""

from collections.abc import Sequence
from secrets import token_hex

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile


def box_key(name: str) -> str:
    return f"{name} {st.session_state.setdefault('upload round', token_hex(4))}"


def discard(uploads: Sequence[UploadedFile]) -> None:
    """Streamlit would hold them until the session ends. The next run's box is a new, empty one."""
    st.session_state.pop("upload round", None)
    if context := get_script_run_ctx():
        for upload in uploads:
            context.uploaded_file_mgr.remove_file(context.session_id, upload.file_id)  # type: ignore[attr-defined]
