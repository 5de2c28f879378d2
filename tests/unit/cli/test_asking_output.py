"""What `assay ask` prints for people."""

import re

from assay.commands.asking import show_result
from assay_core.protocol.requests import ProviderResult, Result


def provider(name, **fields):
    usual = {"address": "0x" + "1" * 40, "mae": 0.1, "rounds": 3, "credit": 7, "expelled": False}
    return ProviderResult(name=name, dataset="pumps", **usual | fields)


def test_the_table_says_of_each_plant_what_is_known_and_no_more(capsys):
    measured = {
        "north": {"rows": 12_345.6, "value": 3.214, "interval": [2.9, 3.6]},
        "south": {"rows": 81.0, "value": 1500.0, "interval": [1200.4, None]},
        "west": {"rows": -14.0, "value": None, "interval": None},
    }
    result = Result(
        id="1",
        state="done",
        mode="open",
        target="flow",
        epsilon=1,
        epsilon_spent=0.62,
        providers=(
            provider("north"),
            provider("south", set_aside=True),
            provider("west"),
            provider("east", expelled=True),
        ),
        quality={"measure": "mae", "summary": "As it is.", "providers": measured},
        model={"sha256": "0" * 64},
        block={"number": 1, "transaction": "", "opening": "", "share": ""},
    )
    show_result(result.model_dump(mode="json"))
    text = capsys.readouterr().out
    rows = [re.split(r"  +", line.strip()) for line in text.splitlines() if "pumps" in line]
    assert rows == [
        ["north", "pumps", "about 12,000", "used", "3.21 (2.9 to 3.6)"],
        ["south", "pumps", "about 81", "set aside", "at least 1,200"],
        ["west", "pumps", "very few", "used", "could not be measured"],
        ["east", "pumps", "not known", "expelled", "could not be measured"],
    ]
    assert "Spent: at most ε = 0.62" in text
    assert "MAE^u" not in text and "credit" not in text
