import json
from html.parser import HTMLParser

from typer.testing import CliRunner

from assay.main import app
from assay_core.base.errors import InputError
from tests.noise import seeded
from tests.tables import pumps, strings, train

MARKUP = "</title><script>alert('\"')</script>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_is_self_contained_and_users_text_stays_text(tmp_path):
    rows = pumps(0)
    rows |= {MARKUP: rows["speed"], "make": strings(f"<b>{make}" for make in rows["make"])}
    with seeded(0):
        train([rows], "power", [MARKUP, "make"]).save(model := tmp_path / "model")

    def run(*options):
        return CliRunner().invoke(app, ["explain", str(model), *map(str, options)])

    found = json.loads(run("--html", tmp_path / "page.html", "--json").stdout)
    assert {one["name"] for one in found["inputs"]} == {MARKUP, "make"}
    page = Page((tmp_path / "page.html").read_text())
    assert {"svg", "polyline", "rect"} <= page.tags and not page.tags & {"script", "b", "link"}
    assert not page.attributes & {"src", "href"}
    assert {MARKUP, "<b>Ax"} <= set(page.texts)
    assert "power is lowest at '<b>By'" in run().stdout
    assert isinstance(run("--html", model).exception, InputError)
