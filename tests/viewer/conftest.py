import os
import shutil
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import pytest
from playwright.sync_api import expect, sync_playwright

import cardiotwin

PATIENCE_S = 180  # a first run compiles the kernels
# What a user's own Streamlit settings might say. Neither entry may follow them.
UNSAFE_SETTINGS = '[server]\naddress = "127.0.0.2"\nheadless = false\n[browser]\ngatherUsageStats = true\n'
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--enable-unsafe-swiftshader",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def example_twin(example):
    return cardiotwin.personalize(example / "patient")


@pytest.fixture(scope="session")
def start_server(tmp_path_factory):
    """Runs an installed command, whose last argument is followed by a port, in a home and a folder of its own."""

    @contextmanager
    def start(program, *arguments):
        home = tmp_path_factory.mktemp("home")
        (scratch := home / "scratch").mkdir()
        (home / ".streamlit").mkdir()
        (home / ".streamlit/config.toml").write_text(UNSAFE_SETTINGS)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [Path(sysconfig.get_path("scripts")) / program, *map(str, [*arguments, port])]
        environment = os.environ | {"HOME": str(home), "TMPDIR": str(scratch)}
        with (log := home / "log").open("w") as file:
            process = subprocess.Popen(
                command, cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        url, opener = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))
        try:
            deadline = time.monotonic() + PATIENCE_S
            while True:
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                with suppress(OSError), opener.open(f"{url}/_stcore/health", timeout=PATIENCE_S):
                    break
                time.sleep(0.2)
            yield SimpleNamespace(url=url, port=port, process=process, scratch=scratch, log=log, opener=opener)
        finally:
            process.kill()
            process.wait()
        assert "Traceback" not in log.read_text()

    return start


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def context(browser):
    """One for all tabs, as in a user's browser."""
    context = browser.new_context(viewport={"width": 1280, "height": 680}, reduced_motion="reduce")
    context.set_default_timeout(1000 * PATIENCE_S)
    return context


@pytest.fixture
def open_tab(context):
    """Fails the test if a tab asks for anything from elsewhere, even in vain, or one of its scripts fails."""
    faults = []

    def open_tab(url):
        page, own = context.new_page(), (url, url.replace("http", "ws"), "data:", "blob:")
        for event in ("request", "websocket"):
            page.on(event, lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(url)
        return Tab(page)

    yield open_tab
    for page in context.pages:
        page.close()
    assert not faults


class Tab:
    def __init__(self, page):
        self.page, self.canvas = page, page.locator(".stage canvas")

    def sees(self, text, within="body"):
        """Waits for the text, and for the run that wrote it to end."""
        self.page.locator(within).get_by_text(text).or_(self.page.get_by_test_id("stException")).first.wait_for()
        self.page.locator("[data-test-script-state=notRunning]").wait_for()
        assert not self.page.get_by_test_id("stException").all_inner_texts()

    def press(self, label):
        self.page.locator("button, label").filter(has=self.page.get_by_text(label, exact=True)).or_(
            self.page.get_by_role("button", name=label, exact=True)
        ).first.click()

    def select(self, label, option):
        self.page.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def upload(self, paths):
        self.page.locator("input[type=file]").set_input_files(paths)

    def open_path(self, folder):
        self.press("By path")
        self.page.get_by_label("A folder on this computer").fill(str(folder))
        self.press("Open this folder")

    def at(self, across, down):
        box = self.canvas.bounding_box()
        return {"x": across * box["width"], "y": down * box["height"]}

    def click_heart(self, across, down, *modifiers):
        self.canvas.click(position=self.at(across, down), modifiers=modifiers)

    def hover_value(self, across, down, name):
        self.canvas.hover(position=self.at(across, down))
        return float(self.page.locator(".tip div", has_text=name).first.locator("b").inner_text().split()[0])

    def figure(self, name):
        return float(self.page.locator(".figures div", has_text=name).locator("b").inner_text().rstrip(" ms%"))

    def download(self, label, folder):
        with self.page.expect_download() as started:
            self.press(label)
        started.value.save_as(path := folder / started.value.suggested_filename)
        return path
