"""The Streamlit application. `server.py` starts it, `app.py` frames it, and each screen is a module of `screens/`."""
