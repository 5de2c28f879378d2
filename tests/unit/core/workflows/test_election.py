import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay_core.workflows.election import unified_errors

EVERY_ROUND = dict.fromkeys(range(4), 10)


def test_the_formula():
    reports = {0: [0.0, 0.2, 0.3], 1: [0.1, 0.0, 0.5], 2: [0.3, 0.4, 0.0]}
    errors = unified_errors([0, 1, 2], reports, {0: 10, 1: 10, 2: 5}, rounds=10)
    assert errors == pytest.approx({0: 0.2 + 0.3, 1: 0.3 + 0.3, 2: 2 * 0.4 + 0.3})


@settings(derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_one_liar_of_four_cannot_elect_a_clearly_worse_model(lies):
    honest = [0.1, 0.12, 0.5, 0.6]
    errors = unified_errors(range(4), {0: honest, 1: honest, 2: honest, 3: lies}, EVERY_ROUND, 10)
    assert min(errors, key=errors.get) == 0
