import asyncio
import tempfile
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from starlette.responses import PlainTextResponse

from cardiotwin.cli import main
from cardiotwin.errors import InputError
from cardiotwin.viewer.guard import LoopbackGuard
from cardiotwin.viewer.opening import open_uploads
from cardiotwin.viewer.server import EARLY_SETTINGS


@pytest.mark.parametrize("kind", ["http", "websocket"])
@pytest.mark.parametrize(
    ("client", "headers", "admitted"),
    [
        ("127.0.0.1", {"host": "localhost:8501"}, True),
        ("::1", {"host": "[::1]:8501", "origin": "http://[::1]:8501"}, True),
        ("127.0.0.1", {"host": "127.0.0.1:8501", "origin": "http://127.0.0.1:9000"}, False),
        ("127.0.0.1", {"host": "localhost:8501", "origin": "http://elsewhere.invalid"}, False),
        ("127.0.0.1", {"host": "localhost.invalid", "origin": "http://localhost.invalid"}, False),
        ("127.0.0.1", {"host": "[broken"}, False),
        ("127.0.0.1", {}, False),
        ("192.0.2.1", {"host": "localhost:8501"}, False),
    ],
)
def test_only_the_viewers_own_page_is_answered(kind, client, headers, admitted):
    """The requests are dictionaries, handed to a stand-in application."""
    reached, sent = [], []

    async def application(scope, receive, send):
        reached.append(scope)
        await PlainTextResponse("")(scope, receive, send)

    async def send(message):
        sent.append(message)

    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": kind, "path": "/media/maps.csv", "client": (client, 1), "headers": raw}
    asyncio.run(LoopbackGuard(application)(scope, None, send))
    assert bool(reached) == admitted and sent
    if admitted and kind == "http":
        assert (b"cache-control", b"no-store") in sent[0]["headers"]


def test_both_entries_start_with_the_same_settings(root):
    stored = tomllib.loads((root / "apps/.streamlit/config.toml").read_text())
    assert {f"{part}.{key}": value for part in stored for key, value in stored[part].items()} == EARLY_SETTINGS


def test_a_folder_that_holds_no_twin_or_patient_is_refused_at_once(tmp_path, capsys):
    assert main(["view", str(tmp_path), "--no-browser"]) == 2 and "holds no mesh" in capsys.readouterr().err


@pytest.fixture
def uploads(example, tmp_path, monkeypatch):
    """Makes uploads of the example's files, and checks that reading them leaves nothing behind."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files = sorted(path for path in (example / "patient").rglob("*") if path.is_file())
    yield lambda rename: [SimpleNamespace(name=rename(path), getvalue=path.read_bytes) for path in files]
    assert not [*tmp_path.glob("cardiotwin-*"), *tmp_path.glob("*.*")]


def test_loose_files_and_a_folder_give_the_same_patient(uploads, example):
    loose = open_uploads(uploads(lambda path: path.name.upper()), {"unit": '"mm"'}, {})
    folder = open_uploads(uploads(lambda path: path.relative_to(example).as_posix()), {}, {})
    assert folder.name == "patient" and "BEAT2.CSV is a recording" in "".join(loose.understood)
    for first, second in zip(loose.recordings, folder.recordings, strict=True):
        np.testing.assert_array_equal(first.lat_ms, second.lat_ms)
        np.testing.assert_array_equal(first.site_mm, second.site_mm)


@pytest.mark.parametrize(
    ("rename", "settings", "message"),
    [
        (lambda path: f"../../{path.name}", {}, "is not a usable name"),
        (lambda path: "same.csv", {}, "^same.csv: was given twice"),
        (lambda path: path.name, {"unit": '"m"'}, "^heart.vtu: in the unit given"),
    ],
)
def test_bad_uploads_get_a_plain_message(uploads, rename, settings, message):
    with pytest.raises(InputError, match=message):
        open_uploads(uploads(rename), settings, {})
