"""The HTML in a real Chromium. A harness page holds the untouched report in a frame, and works it."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files "
    "--virtual-time-budget=5000 --dump-dom"
)
HARNESS = """<!DOCTYPE html>
<iframe src="report.html" width="{width}" height="800" sandbox="{sandbox}"></iframe>
<pre></pre><script>onload = () => {{
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const names = () => all(".groups tbody tr")
    .filter((row) => row.offsetHeight).map((row) => row.cells[0].innerText);
  const click = (title) =>
    (all(".groups th button").find((each) => each.innerText == title).click(), names());
  const type = (text) => {{
    const input = all("input")[0];
    input.value = text;
    input.dispatchEvent(new Event("input"));
    return names();
  }};
  document.querySelector("pre").textContent = JSON.stringify({script});
}}</script>"""
SITES = [f"site {number}" for number in range(1, 21)]


@pytest.fixture(scope="module")
def browse(sites):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    harness = sites.render().folder / "harness.html"
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def evaluate(script, width=1100, scripts=True):
        sandbox = "allow-same-origin" + " allow-scripts" * scripts
        harness.write_text(HARNESS.format(script=script, width=width, sandbox=sandbox), "utf-8")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
            command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={profile}", harness.as_uri()]
            dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        return json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom)[1]))

    return evaluate


def test_the_table_sorts_and_filters(browse):
    rising, falling, by_name, typed, curved, cleared = browse(
        '[click("Slope"), click("Slope"), click("site"), type("SITE 2"), type("curved"), type("")]'
    )
    assert (rising, falling) == (SITES[::-1], SITES)  # by value: some slopes are negative, some over 10
    assert by_name == cleared == SITES
    assert typed == ["site 2", "site 20"]
    assert curved == ["site 7", "site 18"]


def test_it_reads_with_scripts_off(browse):
    names, controls = browse('[names(), all("input, button").length]', scripts=False)
    assert (names, controls) == (sorted(SITES), 0)


def test_it_fits_a_phone_and_its_pictures_load(browse):
    overflow, widths = browse(
        "[page.documentElement.scrollWidth - page.documentElement.clientWidth,"
        ' all(".page .plot img").map((image) => image.naturalWidth && image.offsetWidth)]',
        width=375,
    )
    assert overflow == 0
    assert len(widths) == 20 * 2 + 2 * 3
    assert min(widths) > 200
