"""An upload box whose files can be dropped from the server's memory once they are read."""

from secrets import token_hex

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx


def box_key(name: str) -> str:
    return f"{name} {st.session_state.setdefault('upload round', token_hex(4))}"


def discard() -> None:
    """Streamlit would hold this tab's uploads until the session ends. The next run's box is a new, empty one."""
    st.session_state.pop("upload round", None)
    if context := get_script_run_ctx():
        context.uploaded_file_mgr.remove_session_files(context.session_id)
