"""The demo, from a wheel that is installed outside the checkout."""

import json
import subprocess

from tests.deployment.lab import install_wheel
from tests.network import ENVIRONMENT


def test_the_demo_runs_from_the_wheel(tmp_path):
    venv = install_wheel(tmp_path)

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    assert str(venv) in run(venv / "bin/python", "-c", "import assay_core; print(assay_core)")
    demo = json.loads(run(venv / "bin/assay", "demo", "--json"))
    assert (demo["ok"], demo["cache_hit"], demo["problems"]) == (True, True, [])
    assert demo["mae"] < 6, "the best constant gives 15"
    assert demo["small_plant"]["adapted"] < demo["small_plant"]["alone"]
    spent = {dataset["name"]: dataset["epsilon_spent"] > 0 for dataset in demo["budgets"]}
    assert spent == {name: name.startswith("plant") for name in spent}
    assert len(spent) == 6
