"""`assay demo --joined`: a plant and a weather station learn from the hours that they share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd

from assay import demo_data
from assay.commands.asking import show_preview, show_result
from assay.commands.auditing import budgets
from assay.commands.findings import show_budgets
from assay.output import say
from assay_core.models.model import Model
from assay_core.workflows.joins.parts import part_of
from assay_requester.client import Client


def ask_and_audit(home: Path, test_rows: pd.DataFrame) -> dict[str, Any]:
    client, truth = Client.from_home(home), test_rows.pop(demo_data.TARGET)
    question: dict[str, Any] = {"join": demo_data.ID, "purpose": "dispatch planning"}

    def error_of(model: Model) -> float:
        predictions = model.predict(test_rows[[column.name for column in model.features]])
        return float((truth - pd.Series(predictions.predictions)).abs().mean())

    say(f"\n2. Previewing a join on {demo_data.ID!r}")
    show_preview(client.preview(demo_data.TARGET, **question).model_dump(mode="json"))

    say("\n3. Asking for a model of the power output, from both owners' columns")
    answer = client.ask(demo_data.TARGET, on_progress=lambda line: say(f"   {line}"), **question)
    show_result(answer.document())
    error, alone = error_of(answer.model), error_of(part_of(answer.model, demo_data.JOINED[0]))
    say(
        f"MAE on {len(truth):,} hours that no provider holds: {error:.2f} MW. "
        f"From the plant's own column alone: {alone:.2f} MW."
    )

    say("\n4. The budgets")
    show_budgets(spent := budgets(home))

    say("\n5. Auditing the chain, and replaying the transcript")
    problems = client.audit(replay=True).problems
    for problem in problems:
        say(f"Problem ({problem.code}): {problem.detail}")
    if not problems:
        say("The audit is clean: every signature, budget and model checks out.")
    return {
        "ok": not problems,
        "result": answer.result.model_dump(mode="json"),
        "mae": error,
        "mae_alone": alone,
        "budgets": spent["datasets"],
        "problems": [problem.model_dump() for problem in problems],
    }
