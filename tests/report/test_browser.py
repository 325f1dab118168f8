"""The page in headless Chromium, driven through its debugging pipe."""

import json
import os
import select
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from simstudy.report import write

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
]
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="chromium not on PATH"),
    pytest.mark.xdist_group("awkward"),  # One process writes that report, and starts Chromium.
]


class Browser:
    def __init__(self, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands on descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.events, self.buffer, self.session = [], b"", {}

    def _receive(self):
        while b"\0" not in self.buffer:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer"
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has ended"
            self.buffer += chunk
        message, self.buffer = self.buffer.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self._receive()):
            pass
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width):
        self.session = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.value("location.protocol == 'file:' && document.readyState == 'complete'"):
            self._receive()

    def value(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"][
            "value"
        ]

    def close(self):
        try:
            self.process.communicate(timeout=30)  # Chromium ends when its pipe closes.
        finally:
            self.process.kill()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.mark.parametrize("width", [1400, 360])
def test_the_page_stands_alone_and_fits_the_window(browser, awkward, tmp_path, width):
    page = shutil.copy(awkward / "report.html", tmp_path / "alone.html")

    browser.open(page, width)

    root = "document.documentElement"
    assert browser.value(f"{root}.scrollWidth - {root}.clientWidth") == 0
    drawn = browser.value("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * len(list(awkward.glob("figures/*.png")))
    requests = {event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")}
    assert {url for url in requests if not url.startswith("data:")} == {page.as_uri()}
    for kind in ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
        assert browser.seen(kind) == []


def test_findings_come_first_and_labels_stay_text(browser, awkward, awkward_labels):
    browser.open(awkward / "report.html", 1400)

    def texts(selector):
        return browser.value(
            f"[...document.querySelectorAll('{selector}')].map(x => x.textContent)"
        )

    assert texts("h2") == ["Findings", "Figures", "Tables", "Statistics", "Settings", "Provenance"]
    assert texts("#table-risks th")[3:-2] == awkward_labels
    assert texts("#table-kept td")[-1] == "; ".join(awkward_labels)
    assert texts(".findings b")[2].startswith("</script><img src=x> is not reproducible in ../<b>")
    assert texts(".findings b")[3].startswith(f"{awkward_labels[0]} has the lowest mean squared")
    links = browser.value(
        "[...document.querySelectorAll('.files a')].map(a => a.getAttribute('href'))"
    )
    assert links and all((awkward / link).is_file() for link in links)


def test_a_heading_sorts_by_value_and_a_third_click_restores_the_order(browser, awkward):
    browser.open(awkward / "report.html", 1400)
    click = """
        document.querySelectorAll('#table-risks th button')[2].click();
        [...document.querySelectorAll('#table-risks td:nth-child(3)')].map(x => +x.textContent)
    """
    sizes = [100, 800, 12800] * 4

    assert [browser.value(click) for _ in range(3)] == [sorted(sizes), sorted(sizes)[::-1], sizes]


def command(browser):
    assert browser.value("document.getElementById('rows').open")
    return shlex.split(browser.value("document.querySelector('#rows code').textContent"))


def test_a_failure_leads_to_its_replay_with_labels_as_text(browser, awkward, awkward_labels):
    browser.open(awkward / "report.html", 360)

    browser.value("document.querySelectorAll('#table-failures [data-row]')[0].click() || 0")

    assert command(browser) == [
        *("simstudy", "replay", ".", "--target", awkward_labels[0], "--dimension", "4"),
        *("--sample-size", "100", "--replicate", "0", "--method", "NA"),
    ]
    assert "<img src=x>" in browser.value("document.querySelector('#rows tbody').textContent")
    assert str(awkward) not in (awkward / "report.html").read_text("utf-8")


def test_a_click_on_a_plotted_point_leads_to_its_row(browser, tmp_path, save, invent):
    errors = invent({"-it's": (1, 0)}, ["T"], sizes=(200,), networks={"-it's": 30})
    errors = errors.assign(test_error=1 + errors["network"] / 100, train_error=np.nan)
    errors.loc[17, "test_error"] = 4
    methods = [{"label": "-it's", "name": "mine.py:Net"}]
    write(save(tmp_path, errors, facts=False, config={"methods": methods}))
    pixels = np.asarray(Image.open(tmp_path / "figures/errors_T.png").convert("RGB"), int)
    pixels[: len(pixels) // 8] = 0  # The legend.
    y, x = np.argwhere(pixels[..., 1] - pixels[..., 0] > 80)[0] / pixels.shape[:2]
    browser.open(tmp_path / "report.html", 1400)
    box = browser.value(
        "image = document.querySelector('#errors_T img'); image.scrollIntoView({block: 'center'});"
        "image.getBoundingClientRect().toJSON()"
    )
    place = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}

    for kind in ("mousePressed", "mouseReleased"):
        browser.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    assert command(browser)[-4:] == ["--method=-it's", "--network", "17", "--trust-code"]
