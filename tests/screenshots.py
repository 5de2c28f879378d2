"""Screenshots of each page of the console and the owner's page, in light and dark, at three widths.

    python -m tests.screenshots FOLDER

It makes every kind of request on a testbed of made-up plants, through the console. For each page
it also writes PAGE.png, with all six views side by side, and prints what sticks out of the window.
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.browser import (
    asked,
    chromium,
    downloaded,
    fill_in,
    hourly,
    owners_page,
    plants_and_a_lab,
    press,
    set_trust,
    signed_in,
    visit,
    watched,
)
from tests.network import assay, running

PLANTS = ["north", "south", "east", "west", "harbour"]
WIDTHS, THEMES, HEIGHT = (1_360, 820, 390), ("light", "dark"), 860


def shoot(page, folder, name):
    views = []
    for theme in THEMES:
        page.emulate_media(color_scheme=theme)
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": HEIGHT})
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=(file := folder / f"{name}-{theme}-{width}.png"), full_page=True)
            views.append(Image.open(file))
            if page.evaluate("document.documentElement.scrollWidth") > width:
                print(f"{file.name} is wider than its window.")
    size = sum(view.width + 20 for view in views), max(view.height for view in views)
    sheet, left = Image.new("RGB", size, "grey"), 0
    for view in views:
        sheet.paste(view, (left, 0))
        left += view.width + 20
    sheet.save(folder / f"{name}.png", compress_level=1)


def requests(page, net, work):
    """Yields each page's name while it is shown."""
    rows, queries = hourly(9, 200), work / "this-week.csv"
    rows.to_csv(queries, index=False)
    set_trust(net, "majority", PLANTS)
    asked(page, "predict", queries, target="state", purpose="Plan the cooling")
    expect(page.get_by_text("Download the predictions")).to_be_visible()
    yield "sealed"

    set_trust(net, "nobody", PLANTS)
    asked(page, "predict", target="power", exclude="state", model="vote", purpose="Plan the output")
    (work / "model").write_bytes(downloaded(page, "Download the model"))
    assay("adapt", work / "model", queries, "--exclude", "state", "--out", work / "adapted")
    page.get_by_label("Adapted model").set_input_files(work / "adapted")
    page.get_by_label("Answer a file of queries").set_input_files(queries)
    press(page, "Show the effects")
    expect(page.locator(".effect svg").first).to_be_visible()
    yield "vote"

    fill_in(page, "predict", queries, target="power", exclude="state", purpose="Plan the output")
    press(page, "Preview the cost")
    expect(page.locator(".chart svg")).to_be_visible()
    yield "ask"

    rows.assign(power=rows.power[:-6]).to_csv(queries, index=False)
    asked(page, "forecast", queries, target="power", horizon="6h", purpose="Bid for tomorrow")
    expect(page.locator(".chart svg")).to_be_visible()
    yield "forecast"

    asked(page, "statistics", column="power", by="state", epsilon=1, purpose="Compare output")
    yield "statistics"

    rows.assign(power=rows.power + 40 * rows.index.isin(range(120, 130))).to_csv(
        queries, index=False
    )
    asked(page, "anomalies", queries, purpose="Watch the turbine")
    expect(page.locator(".chart svg")).to_be_visible()
    yield "anomalies"

    set_trust(net, "partners", [PLANTS[0], "lab"])
    asked(
        page,
        "join",
        target="power",
        join="lot_id",
        about=PLANTS[0],
        epsilon=3,
        features="pressure\nmoisture",
    )
    yield "join"


def records(page, net):
    dataset = net.http().get("/v1/datasets?q=power").json()["datasets"][0]
    for name, (address, title) in {
        "network": ("network", "Network"),
        "catalogue": ("catalogue", "Catalogue"),
        "dataset": (f"datasets/{dataset['dataset']}", dataset["name"]),
        "blocks": ("ledger", "Ledger"),
        "shares": ("ledger/shares?provider=harbour", "Ledger"),
        "expulsions": ("ledger/expulsions", "Ledger"),
    }.items():
        visit(page, address, title)
        yield name
    visit(page, "blocks/1", "Block 1")
    press(page, "Verify this block")
    expect(page.locator(".checks")).to_be_visible()
    yield "block"
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    yield "sign-in"
    page.goto("/docs")
    page.get_by_text("Ask a question.").click()
    expect(page.locator('tr[data-param-name="Idempotency-Key"]')).to_be_visible()
    yield "api"


def owners_views(page, token):
    page.goto(f"/#token={token}")
    expect(page.get_by_role("img", name="uses").first).to_be_visible()
    yield "owner-budgets"
    for name, link in {"public": "Public", "left": "What has left", "asked": "Requests"}.items():
        page.get_by_role("link", name=link).click()
        expect(page.get_by_role("link", name=link)).to_have_attribute("aria-current", "page")
        page.wait_for_load_state("networkidle")
        yield f"owner-{name}"


def testbed(work):
    files = plants_and_a_lab(work, PLANTS)
    return running(work / "home", files, "--supernodes", 1, "--attack", "harbour=scaling")


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as work,
        testbed(Path(work)) as net,
        chromium() as browser,
        signed_in(browser, net) as page,
    ):
        for pages in (requests(page, net, Path(work)), records(page, net)):
            for name in pages:
                shoot(page, folder, name)
        with (
            owners_page(net.home / "nodes" / PLANTS[0]) as (_, url, token),
            watched(browser, url) as own,
        ):
            for name in owners_views(own, token):
                shoot(own, folder, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
