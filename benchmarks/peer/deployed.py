"""The same training as a Flower app, for a SuperLink and its SuperNodes."""

from __future__ import annotations

import json
import time
from pathlib import Path

import training
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    rows, config = training.digits(context.node_config["file"]), context.run_config
    trainer = training.Trainer(training.network("mlp"), rows, config["rate"], config["noise"])
    weights = trainer.epoch(message.content["arrays"].to_numpy_ndarrays())
    metrics = MetricRecord({"num-examples": len(trainer.inputs)})
    content = RecordDict({"arrays": ArrayRecord(weights), "metrics": metrics})
    return Message(content, reply_to=message)


class Strict(FedAvg):
    def aggregate_train(self, server_round, replies):
        replies = list(replies)
        if len(replies) < self.min_train_nodes or any(reply.has_error() for reply in replies):
            raise RuntimeError("A SuperNode failed, so the round's time would mean nothing.")
        return super().aggregate_train(server_round, replies)


@server.main()
def main(grid: Grid, context: Context) -> None:
    """The clock starts once every SuperNode is connected."""
    config = context.run_config
    nodes = config["nodes"]
    while len(list(grid.get_node_ids())) < nodes:
        time.sleep(0.5)
    strategy = Strict(fraction_evaluate=0.0, min_train_nodes=nodes, min_available_nodes=nodes)
    start = ArrayRecord(training.weights_of(training.network("mlp")))
    began = time.perf_counter()
    strategy.start(grid, start, num_rounds=config["rounds"])
    Path(config["out"]).write_text(json.dumps({"seconds": time.perf_counter() - began}))
