"""Time of each action in the viewer, in Chromium and from a new server, and that server's peak memory. For Linux.

python benchmarks/scaling/viewer.py [--studies NODES:POINTS ...] [--keep DIR]
"""

import argparse
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from commands import CARDIOTWIN, STUDIES, study
from playwright.sync_api import sync_playwright

CLICKS, FRAMES = 10, 40
FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
# Reading a pixel waits until the frame is really drawn.
TIME_NEXT_CLICK = """() => {
  const stage = document.querySelector(".stage"), canvas = stage.querySelector("canvas");
  const changed = (node, what) => new Promise((done) => new MutationObserver(done).observe(node, what));
  const released = new Promise((done) => canvas.addEventListener("pointerup", done, { once: true }));
  window.answer = released.then(async (click) => {
    await changed(stage.querySelector(".panels"), { childList: true });
    await changed(stage, { attributeFilter: ["data-frames"] });
    const gl = canvas.getContext("webgl2");
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
    return performance.now() - click.timeStamp;
  });
}"""
TIME_TURNING = """async (frames) => {
  const canvas = document.querySelector(".stage canvas"), started = performance.now();
  for (let frame = 0; frame < frames; frame++) {
    canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
    await new Promise(requestAnimationFrame);
  }
  const gl = canvas.getContext("webgl2");
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  return performance.now() - started;
}"""


@contextmanager
def served(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [CARDIOTWIN, "view", folder, "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.terminate()


class Visit:
    def __init__(self, page, pid):
        self.page, self._status = page, Path(f"/proc/{pid}/status")

    def report(self, name, text):
        kilobytes = int(re.search(r"VmHWM:\s*(\d+)", self._status.read_text())[1])
        print(f"  {name:28}{text:24}{kilobytes / 1e6:.2f} GB so far", flush=True)

    def settle(self, text):
        self.page.get_by_text(text).first.wait_for()
        self.page.locator("[data-test-script-state=notRunning]").wait_for()

    @contextmanager
    def timed(self, name, until=None, started=None):
        started = started or time.perf_counter()
        yield
        if until:
            self.settle(until)
        self.report(name, f"{time.perf_counter() - started:.2f} s")

    def press(self, label):
        self.page.locator("button, label").filter(has=self.page.get_by_text(label, exact=True)).first.click()

    def open(self, label, until):
        with self.timed(label, until):
            self.press(label)


def pace(visit):
    page = visit.page
    box, waits_ms = page.locator(".stage canvas").bounding_box(), []
    for across, down in np.random.default_rng(0).uniform(0.45, 0.55, (CLICKS, 2)):
        visit.settle("Total activation")
        page.evaluate(TIME_NEXT_CLICK)
        page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])
        waits_ms.append(page.evaluate("window.answer"))
    visit.report("A click, to the new map", f"{np.median(waits_ms) / 1000:.2f} s")
    visit.report("Turning", f"{1000 * FRAMES / page.evaluate(TIME_TURNING, FRAMES):.0f} frames a second")
    with visit.timed("Another map"):
        visit.press("Uncertainty")
        page.get_by_role("img", name="Uncertainty in ms").wait_for()
    for option in ("Cut: long axis", "Whole heart"):
        before = page.locator(".stage").get_attribute("data-surface")
        page.get_by_role("combobox", name="Show").click()
        with visit.timed(option):
            page.get_by_role("option", name=option).click()
            page.locator(f".stage:not([data-surface='{before}'])").wait_for()


def check(visit):
    visit.open("Study", "Fitted")
    visit.open("Late points", "In both")
    visit.open("Trust", "Forecast when held out")
    visit.press("Solver")
    visit.open("Run the solver", "Solver minus Forecast")
    visit.press("Switch off")
    with visit.timed("Switch a recording off", "With 1 off minus All recordings"):
        visit.page.get_by_test_id("stCheckbox").locator("label").first.click()


def plan_and_export(visit, folder):
    visit.open("Plan", "Pace A")
    visit.open("Next recording", "Value of a new recording")
    visit.press("Origin")
    visit.settle("No beat yet")
    with visit.timed("Origin", "Origin of ectopic.csv"):
        visit.page.locator("input[type=file]").set_input_files(folder / "ectopic.csv")
    visit.open("Export", "report.html")
    for name in ("report.html", "maps.vtu", "twin.zip"):
        with visit.timed(name):
            with visit.page.expect_download() as download:
                visit.press(name)
            download.value.path()  # waits for its end


def measure(browser, folder):
    page, started = browser.new_page(viewport={"width": 1366, "height": 720}), time.perf_counter()
    page.set_default_timeout(300_000)
    with served(folder / "patient") as (url, pid):
        visit = Visit(page, pid)
        with visit.timed("Start, to the patient", "Personalise", started):
            page.goto(url)
        visit.open("Personalise", "Total activation")
        pace(visit)
        check(visit)
        plan_and_export(visit, folder)
        page.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", nargs="+", default=[name for name in STUDIES if name != "30000:20"])
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (root := (options.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for name in options.studies:
            print("{} nodes, {} points in each of five recordings".format(*name.split(":")))
            measure(browser, study(root, name))


if __name__ == "__main__":
    main()
