"""The viewer's speed in Chromium: from a click to the new map, and while the heart turns.

python benchmarks/viewer.py [PATIENT] [--edge-mm MM]

`--edge-mm` refines the mesh's surface until no edge is longer, for a large mesh.
"""

import argparse
import shutil
import socket
import subprocess
import sysconfig
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import cardiotwin
from cardiotwin.report.page import render_report
from cardiotwin.report.surface import as_mesh, as_polydata

CLICKS, FRAMES = 20, 60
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


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(url, server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 720})
        page.set_default_timeout(300_000)
        started = time.perf_counter()
        page.goto(url)
        page.locator(".stage[data-frames]").wait_for()
        print(f"first map after {time.perf_counter() - started:.1f} s")
        page.locator(".bullseye").wait_for()
        box, waits_ms = page.locator(".stage canvas").bounding_box(), []
        chromium = [child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()]
        before = np.array([cpu_seconds([server]), cpu_seconds(chromium)])
        for across, down in np.random.default_rng(0).uniform(0.42, 0.58, (CLICKS, 2)):
            page.locator("[data-test-script-state=notRunning]").wait_for()
            page.evaluate(TIME_NEXT_CLICK)
            page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])
            waits_ms.append(page.evaluate("window.answer"))
        server_s, browser_s = ([cpu_seconds([server]), cpu_seconds(chromium)] - before) / CLICKS
        print(f"click to map: median {np.median(waits_ms):.0f} ms, slowest {max(waits_ms):.0f} ms")
        print(f"  processor time a click: server {1000 * server_s:.0f} ms, browser {1000 * browser_s:.0f} ms")
        before = cpu_seconds(chromium)
        print(f"turning: {1000 * FRAMES / page.evaluate(TIME_TURNING, FRAMES):.0f} frames a second")
        print(f"  processor time a frame: {1000 * (cpu_seconds(chromium) - before) / FRAMES:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patient", nargs="?", default=Path(__file__).parents[1] / "meshes/example/patient")
    parser.add_argument("--edge-mm", type=float)
    options = parser.parse_args()
    patient = cardiotwin.read_patient(options.patient)
    if options.edge_mm:
        finer = as_polydata(patient.mesh).subdivide_adaptive(max_edge_len=options.edge_mm)
        patient = replace(patient, mesh=as_mesh(finer))
    twin = cardiotwin.personalize(patient)
    print(f"{len(twin.mesh.points_mm):,} nodes, {len(twin.mesh.triangles):,} triangles")
    with tempfile.TemporaryDirectory() as scratch:
        cardiotwin.save_twin(twin, folder := Path(scratch) / "twin")
        started = time.process_time()
        render_report(twin)
        print(f"report: {time.process_time() - started:.2f} s of processor time")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [
            Path(sysconfig.get_path("scripts")) / "cardiotwin",
            "view",
            folder,
            "--no-browser",
            "--port",
            str(port),
        ]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None:
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.2)
                measure(f"http://127.0.0.1:{port}", server)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
