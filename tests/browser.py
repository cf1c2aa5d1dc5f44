"""A real Chromium, worked through its WebDriver server on loopback."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
TAB, ENTER, CONTROL = "\ue004", "\ue007", "\ue009"


class Browser:
    def __init__(self, url, downloads):
        self.url, self.downloads = url, downloads

    def call(self, path, method="POST", **body):
        request = Request(self.url + path, json.dumps(body).encode(), method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
            return json.load(response)["value"]

    def devtools(self, command, **params):
        return self.call("/goog/cdp/execute", cmd=command, params=params)

    def open(self, file, anchor="", width=1100, height=700, scripts=True):
        self.call("/url", url="about:blank")
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.devtools("Emulation.setDeviceMetricsOverride", **screen)
        self.devtools("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.call("/url", url=file.as_uri() + anchor)
        self.devtools("Emulation.setScriptExecutionDisabled", value=False)

    def __call__(self, expression):
        """`all` finds elements; `inView` is true of one that a reader can see without scrolling."""
        script = """const all = (selector, within = document) => [...within.querySelectorAll(selector)];
            const inView = (element) => {
                const box = element.getClientRects()[0];
                const top = box && document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
                return element.contains(top);
            };"""
        return self.call("/execute/sync", script=f"{script} return {expression};", args=[])

    def click(self, expression):
        (element,) = self(expression).values()
        self.call(f"/element/{element}/click")

    def press(self, keys, holding=""):
        strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        if holding:
            strokes = [{"type": "keyDown", "value": holding}, *strokes, {"type": "keyUp", "value": holding}]
        self.call("/actions", actions=[{"type": "key", "id": "keys", "actions": strokes}])


@contextmanager
def start_browser(folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium or not shutil.which("chromedriver"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium or its driver is not installed")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = {
        "binary": chromium,
        "args": [*FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}"],
    }
    with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(
                m[1] for line in driver.stdout if (m := re.search(r"successfully on port (\d+)", line))
            )
            browser = Browser(f"http://127.0.0.1:{port}/session", folder)
            session = browser.call("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})
            browser.url += f"/{session['sessionId']}"
            try:
                browser.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            driver.terminate()
