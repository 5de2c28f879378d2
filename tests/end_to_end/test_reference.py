"""The API's reference at /docs, on a testbed with the demo's columns."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from assay_supernode.api import shapes
from assay_supernode.reference.document import EXAMPLE_URL
from tests.browser import AXE, CHROMIUM, chromium, serious_violations, watched
from tests.network import plant, running

DEMO = {"power": "PE", "heat": "AT", "pressure": "AP"}


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    plant(0).drop(columns="state").rename(columns=DEMO).to_csv(folder / "plant.csv", index=False)
    with running(folder / ".assay", [folder / "plant.csv"], "--supernodes", 1) as net:
        yield net


@pytest.fixture(scope="module")
def document(net):
    return net.http().get("/openapi.json").json()


def operations(document):
    return {
        f"{method} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def example(described):
    (code,) = re.findall(r"```sh\n(.*?)\n```", described["description"], re.S)
    return code


def undescribed(part, where):
    """The fields and parameters without a description, at any depth."""
    if isinstance(part, dict):
        named = [*part.get("properties", {}).items()]
        named += [(each["name"], each) for each in part.get("parameters", ())]
        yield from (f"{where}.{name}" for name, each in named if not each.get("description"))
        for name, inner in part.items():
            for each in inner.values() if name == "properties" else [inner]:
                yield from undescribed(each, f"{where}/{name}")
    elif isinstance(part, list):
        for inner in part:
            yield from undescribed(inner, where)


def test_every_route_parameter_and_field_has_a_description(document):
    assert [name for name, each in operations(document).items() if not each["summary"]] == []
    assert [*undescribed(document, "")] == []
    assert len([*undescribed({"a": [{"properties": {"bare": {}}}]}, "")]) == 1


def test_every_example_runs_as_copied(net, document):
    start = example(document["info"]).replace(EXAMPLE_URL, net.info["url"])
    script = "\n".join([start, *map(example, operations(document).values())])
    done = subprocess.run(
        ["bash", "-euxc", script], cwd=net.home.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-500:] + done.stderr[-500:]
    assert '"state":"done"' in done.stdout and '"state":"failed"' not in done.stdout
    assert (net.home.parent / "model.assay").stat().st_size


def test_replies_have_the_fields_that_the_reference_names(net):
    api = net.http()
    api.post("/v1/requests?wait=600", json={"target": "PE"}).raise_for_status()
    (found,) = shapes.DatasetHits.model_validate(api.get("/v1/datasets").json()).datasets
    details = shapes.DatasetDetails.model_validate(api.get(f"/v1/datasets/{found.dataset}").json())
    assert details.epsilon_spent > 0
    assert shapes.Blocks.model_validate(api.get("/v1/blocks").json()).blocks
    assert shapes.BlockDetails.model_validate(api.get("/v1/blocks/1").json()).signers == ["plant"]


@pytest.mark.skipif(not (CHROMIUM and AXE.exists()), reason="It needs Chromium and axe-core.")
def test_the_page_loads_nothing_else_and_a_deep_link_survives_a_reload(net):
    with chromium() as browser, watched(browser, net.info["url"]) as page:
        page.goto("/docs")
        expect(page.locator(".info")).to_contain_text("assay token")
        expect(page.locator(".info")).to_contain_text(f"URL={net.info['url']}")
        page.get_by_text("Ask a question.").click()
        page.reload()
        key = page.locator('tr[data-param-name="Idempotency-Key"]')
        expect(key).to_contain_text("(header)")
        expect(page.locator(".opblock.is-open")).to_be_in_viewport()
        assert serious_violations(page) == []
        page.emulate_media(color_scheme="dark")
        expect(page.locator("html")).to_have_class("dark-mode")
