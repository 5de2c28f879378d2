"""A running provider that a broker feeds, and a request that waits for its rows."""

from assay_requester.client import Client
from tests.network import assay, plant, plant_files, running
from tests.servers import Mosquitto, eventually, password_file

ASK = {"target": "power", "model": "linear", "rounds": 3}


def test_a_repeated_request_waits_for_enough_new_rows(tmp_path):
    files = plant_files(tmp_path, 1)
    with Mosquitto(tmp_path) as broker, running(tmp_path / "net", files) as network:
        (home,) = (path.parent for path in network.home.rglob("policy.toml"))
        client, http = Client.from_home(network.home), network.http()
        first = client.ask(**ASK, new_rows=1_000).result
        assert (first.cached, first.epsilon_on_counts) == (False, 0)
        preview = client.preview(**ASK, new_rows=1_000)
        assert (preview.epsilon, preview.waiting_for) == (1, ("1,000 new rows",))
        path = (
            "/v1/requests/" + http.post("/v1/requests", json=ASK | {"new_rows": 1_000}).json()["id"]
        )

        def waiting():
            return " ".join(http.get(path).json()["waiting_for"])

        eventually(lambda: waiting() == "1,000 new rows (no new batch yet)")
        options = ["--topic", "plant", "--password-file", password_file(tmp_path), "--every", "2s"]
        assay("node", "connect", "plant-1", broker.url, *options, "--home", home)
        broker.publish("plant", plant(7, 300).to_dict("records"))
        eventually(lambda: "so far" in waiting())
        broker.publish("plant", [plant(8, 1_700).to_dict("records")])
        result = http.get(path, params={"wait": 110}).json()
        assert (result["state"], result["cached"]) == ("done", False)
        assert 0 < result["epsilon_on_counts"] < 0.1

        (listed,) = assay("node", "list", "--home", home)["datasets"]
        read = [batch for batch in listed["batches"] if batch["epsilon_spent"] > 0.5]
        assert sum(batch["rows"] for batch in read) == 4_000
        assert all(batch["epsilon_spent"] < 1.01 for batch in read[1:])
        assert client.audit().problems == []
