"""The server behind both entries: `cardiotwin view` and `streamlit run apps/viewer.py`."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from streamlit import config

from cardiotwin.errors import InputError
from cardiotwin.viewer import scratch
from cardiotwin.viewer.guard import LoopbackGuard

ADDRESS = "127.0.0.1"
USUAL_PORTS = range(8501, 8601)
# `streamlit run` acts on these before it imports any script, so apps/.streamlit/config.toml repeats them.
EARLY_SETTINGS = {
    "server.address": ADDRESS,  # also stops Streamlit from looking up this machine's public address
    "server.headless": True,  # no prompt for an email address, and nothing written to the home folder
    "browser.gatherUsageStats": False,
}
SETTINGS = EARLY_SETTINGS | {
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.enableAgentApi": False,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 1000,  # MB
    "client.toolbarMode": "minimal",  # no Deploy button
    "client.showErrorLinks": False,  # they would send an error's text, with its file names, to a search engine
    "logger.enableRich": False,
    "runner.postScriptGC": False,  # with torch loaded, a collection takes longer than a forecast
    "theme.base": "dark",
    "theme.font": "sans-serif",  # the one that Streamlit serves itself
    "theme.baseFontSize": 14,
    "theme.baseRadius": "4px",
    "theme.primaryColor": "#2b9bc7",
    "theme.backgroundColor": "#11151c",
    "theme.secondaryBackgroundColor": "#1c232e",
    "theme.textColor": "#dfe5ee",
    "theme.borderColor": "#313b4a",
}


def prepare(folder: Path | None = None, url_to_open: str | None = None) -> dict[str, Any]:
    """Applies the settings and gives the arguments of `st.App`. Each tab starts with the twin or patient `folder`."""
    from cardiotwin.viewer.app import show_app  # loads torch, which a refused port need not wait for
    from cardiotwin.viewer.opening import opener

    _apply(SETTINGS)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        if url_to_open:
            threading.Thread(target=webbrowser.open, args=[url_to_open], daemon=True).start()
        yield
        scratch.remove_all()

    return {
        "script_path": partial(show_app, opener(folder) if folder else None),
        "routes": [Mount("/viewer", StaticFiles(directory=Path(__file__).with_name("static")))],
        "middleware": [Middleware(LoopbackGuard)],
        "lifespan": lifespan,
    }


def serve(folder: Path | None, port: int | None, open_browser: bool) -> None:
    """Runs until interrupted."""
    port = _free_port(port)
    url = f"http://{ADDRESS}:{port}"
    has_screen = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    app = st.App(**prepare(folder, url if open_browser and has_screen else None))
    print(f"The viewer is at {url}. Press Ctrl+C to stop it.", flush=True)
    settings = SETTINGS | {"server.port": port, "logger.hideWelcomeMessage": True, "logger.level": "warning"}
    _apply(settings)  # or `run` would take the port for a change that needs a restart
    with suppress(KeyboardInterrupt):  # the usual way to stop
        app.run(config=settings)


def _apply(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        config.set_option(name, value)


def _free_port(asked: int | None) -> int:
    for port in [asked] if asked else USUAL_PORTS:
        try:
            socket.create_server((ADDRESS, port)).close()
        except (OSError, OverflowError):
            continue
        return port
    raise InputError(f"port {port} is in use or not allowed. Give another --port, from 1024 to 65535.")
