"""The viewer for `streamlit run apps/viewer.py`. `cardiotwin view` starts the same application."""

import streamlit as st

from cardiotwin.viewer.server import prepare

app = st.App(**prepare())
