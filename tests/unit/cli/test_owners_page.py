"""`assay node page`, as a real process, on a home whose requesters write markup."""

import subprocess
import time
from dataclasses import dataclass

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from assay_core.data.reading import read_table
from assay_core.privacy.accounting import budget_of, cost_of, epsilon_of
from assay_node.consent.policy import Policy
from assay_node.privacy.ledger import Charge, Use
from assay_node.site import Site, limits
from tests.browser import AXE, CHROMIUM, chromium, owners_page, serious_violations, watched
from tests.network import plant

MARKUP = "<img src=x onerror=alert(1)>"
ASKED = {"requester": "acme", "dataset": "kiln", "target": "power", "features": ["heat"]}
SUMMARY = ASKED | {"purpose": f"{MARKUP}\u202egninnalp", "epsilon": 1.0}


def stocked(folder):
    """A data set from which three jobs at ε = 1 have spent, and a request that waits."""
    site = Site(folder)
    dataset, _ = site.datasets.add(read_table(plant(0, 200)), budget_of(8), None, "kiln")
    anything = dict.fromkeys(["requesters", "purposes", "targets"], ("*",))
    Policy(**anything, approve_by_hand=True).save(site.policy_file)
    use = Use(kind="job", dataset="kiln", requester="acme", purpose=MARKUP, target="power")
    for job in ("a" * 64, "b" * 64, "c" * 64):
        site.ledger.hold(job, use, cost_of(1), limits(dataset, 0, 1), time.time() + 600)
        site.ledger.charge(job, 0, "", Charge("row count", "all", cost_of(1)), b"noisy")
        site.ledger.end(job)
    site.approvals.file(SUMMARY, "request")
    return site


@dataclass
class Served:
    site: Site
    process: subprocess.Popen
    url: str
    token: str

    def call(self, path, method="GET", **changed):
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Origin": self.url.rstrip("/"),
        } | changed
        given = {name: value for name, value in headers.items() if value is not None}
        return httpx.request(method, self.url + path, headers=given, timeout=60)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = stocked(tmp_path_factory.mktemp("north"))
    with owners_page(site.folder) as running:
        yield Served(site, *running)


def test_it_listens_on_loopback_only_and_keeps_its_link_private(served):
    sockets = psutil.Process(served.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    assert (served.site.folder / "page-link").stat().st_mode & 0o077 == 0
    assert len(served.token) >= 43


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Authorization": None}, "no_token"),
        ({"Authorization": "Bearer wrong"}, "no_token"),
        ({"Authorization": b"Bearer \xff"}, "no_token"),
        ({"Host": "plant.example"}, "wrong_host"),
        ({"Origin": "http://127.0.0.1:1"}, "wrong_origin"),
        ({"Origin": "null"}, "wrong_origin"),
    ],
)
def test_a_call_that_is_not_the_pages_own_reads_and_decides_nothing(served, headers, code):
    (request,) = served.site.approvals.all()
    for call in (("api/datasets",), (f"api/requests/{request['id']}/approve", "POST")):
        reply = served.call(*call, **headers)
        assert reply.status_code in (401, 403) and reply.json()["code"] == code
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert served.site.approvals.all() == [request]


def test_bad_calls_are_refused(served):
    assert served.call("api/requests/0/approve", "POST", Origin=None).status_code == 403
    assert served.call("api/requests/0/approve", "POST").json()["code"] == "unknown_approval"
    assert served.call("static/..%2Fguard.py").status_code == 404
    assert served.call("api/log?offset=-1").status_code == 422


def test_spending_over_time_composes_as_the_ledger_does(served):
    reply = served.call("api/datasets")
    (dataset,) = reply.json()["datasets"]
    spent = [point["epsilon"] for point in dataset["budgets"][0]["history"]]
    assert spent[:2] == [epsilon_of(cost_of(1)), epsilon_of(cost_of(1) + cost_of(1))]
    assert spent[2] == dataset["batches"][0]["epsilon_spent"] < 3
    assert dataset["budgets"][0]["jobs_left"] == budget_of(8).mu2 // cost_of(1).mu2 - 3
    assert reply.headers["Cache-Control"] == "no-store"


@pytest.mark.skipif(not (CHROMIUM and AXE.exists()), reason="It needs Chromium and axe-core.")
def test_an_owner_looks_denies_and_approves_in_a_browser(served):
    with chromium() as browser, watched(browser, served.url) as page:
        page.goto("/")
        expect(page.locator("main")).to_contain_text("Open the link")
        page.goto(f"/#token={served.token}")
        expect(page.get_by_role("img", name="in 3 uses")).to_be_visible()
        assert served.token not in page.url
        assert serious_violations(page) == []
        page.get_by_role("link", name="Public").click()
        expect(page.locator("main")).to_contain_text("Each request waits until you approve it.")
        assert serious_violations(page) == []
        page.emulate_media(color_scheme="dark")
        page.get_by_role("link", name="What has left").click()
        page.reload()
        expect(page.get_by_text(MARKUP)).to_have_count(3)
        assert serious_violations(page) == []
        page.get_by_role("link", name="Requests").click()
        expect(page.locator("main")).to_contain_text(f"{MARKUP}[U+202E]gninnalp")
        assert serious_violations(page) == []
        page.get_by_role("button", name="Deny").click()
        expect(page.get_by_text("Denied", exact=True)).to_be_visible()
        page.get_by_role("button", name="Approve").click()
        assert served.site.approvals.all()[0]["state"] == "denied"
        assert serious_violations(page) == []
        page.get_by_role("button", name="Approve once").click()
        expect(page.get_by_text("Approved, not yet used")).to_be_visible()
        assert served.site.approvals.approved(SUMMARY)
