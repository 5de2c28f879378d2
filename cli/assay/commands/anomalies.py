"""How the commands show a model of anomalies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from assay.output import say, table

_SHOWN_POINTS = 6
_SHOWN_ALARMS = 10


def show_model(result: Mapping[str, Any]) -> None:
    report = result["report"]
    points = report["operating_points"][:_SHOWN_POINTS]
    rows = [
        (name, *(_usual(point["centres"][name], point["spreads"][name]) for point in points))
        for name in result["features"]
    ]
    table(["sensor", *(f"point {at + 1}" for at in range(len(points)))], rows)
    for at, point in enumerate(report["operating_points"]):
        say(f"Operating point {at + 1}: {', '.join(point['plants'])}")
    say(f"A score above {report['threshold']:.3g} is an alarm. {report['summary']}")


def _usual(centre: float, spread: float) -> str:
    """The centre has as many digits as its spread makes meaningful."""
    decimals = max(1 - int(f"{spread:e}".partition("e")[2]), 0)
    return f"{centre:.{decimals}f} ± {spread:.{decimals}f}"


def show_alarms(result: Mapping[str, Any]) -> None:
    names = ("predictions", "lines", "scores", "causes", "sensors")
    alarms = [row for raised, *row in zip(*(result[n] for n in names), strict=True) if raised]
    say(f"Alarms: {len(alarms):,} of {len(result['scores']):,} rows")
    highest = sorted(alarms, key=lambda row: -row[1])[:_SHOWN_ALARMS]
    if rows := [(line, f"{score:.3g}", cause, ", ".join(s)) for line, score, cause, s in highest]:
        table(["line", "score", "cause", "sensors"], rows)


def show_evaluation(found: Mapping[str, Any]) -> None:
    figures = {
        "alarms": "rows that raise an alarm",
        "false_alarms": "normal rows that raise one",
        "detected": "anomalies that raise one",
    }
    rows = [
        (title, "{:.2%} ({:.2%} to {:.2%})".format(share["value"], *share["interval"]))
        for key, title in figures.items()
        if (share := found[key])
    ]
    if found["auc"]:
        rows.append(("AUC", f"{found['auc']['value']:.4f}"))
    table([f"{found['rows']:,} rows", "model"], rows)
    if label := found["target"]:
        say(f"\nThe column {label!r} says which rows are anomalies.")
    else:
        say("\nNo column marks the anomalies. If one does, name it with --label.")
