"""Chromium, the steps that a user of the console takes, and a network to take them in.

ASSAY_CHROMIUM names a browser that is not on the PATH.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect, sync_playwright

from assay_node.consent.policy import Policy
from tests.network import plant

CHROMIUM = os.environ.get("ASSAY_CHROMIUM") or shutil.which("chromium")
AXE = Path(__file__).with_name("axe") / "node_modules/axe-core/axe.min.js"
_QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
_PATIENCE_MS = 90_000


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        expect.set_options(timeout=_PATIENCE_MS)
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET.split())


@contextmanager
def watched(browser, url):
    """Any script error, dialog, breach of the policy or call to another place is a failure."""
    page, faults = browser.new_page(base_url=url), []
    page.set_default_timeout(_PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda call: url in call.url or faults.append(call.url))
    yield page
    page.close()
    assert faults == []


@contextmanager
def signed_in(browser, net):
    with watched(browser, net.info["url"]) as page:
        page.goto(f"/#token={net.info['token']}")
        expect(page.locator("h1")).to_have_text("Network")
        yield page


@contextmanager
def owners_page(home):
    """Runs `assay node page`. It yields the process, the address and the token."""
    command = [sys.executable, "-m", "assay", "node", "page", "--json", "--home", home]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        said = process.stdout.readline()
        token = (home / "page-link").read_text().strip().partition("#token=")[2]
        yield process, json.loads(said)["url"], token
    finally:
        process.terminate()
    assert token not in said + process.communicate()[0]


def visit(page, address, title):
    page.goto(f"/#/{address}")
    expect(page.locator("h1")).to_have_text(title)
    expect(page.locator("main[aria-busy]")).to_have_count(0)


def press(page, button):
    page.get_by_role("button", name=button).click()


def fill_in(page, kind, queries=None, **fields):
    """A new form, with the fields by their names in the API."""
    visit(page, "network", "Network")
    visit(page, f"ask?kind={kind}", "Ask")
    page.get_by_text("More options").click()
    for name, value in fields.items():
        control = page.locator(f"[name={name}]")
        chosen = control.evaluate("control => control.tagName") == "SELECT"
        (control.select_option if chosen else control.fill)(str(value))
    page.get_by_text("More options").click()
    if queries:
        page.get_by_label("Queries").first.set_input_files(queries)
        expect(page.get_by_text("Chosen:")).to_be_visible()


def asked(page, kind, queries=None, **fields):
    """Preview, ask and wait for the result."""
    fill_in(page, kind, queries, **fields)
    press(page, "Preview the cost")
    press(page, "Ask, ")
    expect(page.locator("header [role=status]")).to_have_text(re.compile("done|hit|failed"))
    assert page.get_by_text("The request failed").count() == 0, page.inner_text("main")


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return Path(download.value.path()).read_bytes()


def cells(content):
    return list(csv.reader(content.decode("utf-8-sig").splitlines()))


def serious_violations(page):
    """What axe-core finds of serious or critical impact, each with the elements."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {AXE.read_text()} }}")
    found = page.evaluate("axe.run({resultTypes: ['violations']}).then((all) => all.violations)")
    return [
        (violation["id"], [(node["html"], node["failureSummary"]) for node in violation["nodes"]])
        for violation in found
        if violation["impact"] in ("serious", "critical")
    ]


def hourly(seed, rows=2_000):
    """A made-up plant with a row for each hour, whose heat follows the day."""
    frame, hours = plant(seed, rows), np.arange(rows)
    heat = 20 + 8 * np.sin(2 * np.pi * hours / 24) + (frame.heat - 20) / 4
    frame = frame.assign(power=frame.power - 2 * (heat - frame.heat), heat=heat).round(2)
    return frame.assign(
        state=np.where(heat > 20, "hot", "cool"),
        time=pd.date_range("2026-03-01", periods=rows, freq="h"),
        lot_id=[f"Lot-{seed}x{hour:05}" for hour in hours],
    )


def plants_and_a_lab(folder, names, rows=2_000):
    """The lab has measured the first plant's lots."""
    frames = {name: hourly(seed, rows) for seed, name in enumerate(names)}
    first, noise = frames[names[0]], np.random.default_rng(0).normal(0, 2, rows)
    frames["lab"] = first[["lot_id"]].assign(moisture=(first.power / 10 + noise).round(2))
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in frames]


def set_trust(net, trust, names):
    """As the owners of these providers would, in their policies."""
    for name in names:
        file = net.home / "nodes" / name / "policy.toml"
        changes = {"trust": trust, "partners": ("*", *(other for other in names if other != name))}
        Policy.load(file).model_copy(update=changes).save(file)
