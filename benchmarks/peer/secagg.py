"""Rounds of Flower's SecAgg+ in one process, with no network: `secagg.py CLIENTS SIZE ROUNDS`.

Prints the median CPU seconds of a round. Every client shares with every other, as ours do.
"""

import copy
import json
import sys
import time
from statistics import median
from types import SimpleNamespace

import numpy as np
from flwr.app import Context, RecordDict
from flwr.client import ClientApp, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.supercore.task_identity import TaskIdentity

CLIENTS, SIZE, ROUNDS = map(int, sys.argv[1:])
VECTORS = np.random.default_rng(0).normal(size=(CLIENTS, SIZE)).astype(np.float32)


class Holder(NumPyClient):
    def __init__(self, node):
        self.vector = VECTORS[node - 2]

    def fit(self, parameters, config):
        return [self.vector], 1000, {}


def context(node):
    return Context(run_id=1, node_id=node, node_config={}, state=RecordDict(), run_config={})


class DirectGrid:
    """Hands each message straight to its client."""

    run = SimpleNamespace(run_id=1)

    def __init__(self):
        self.contexts = {node: context(node) for node in range(2, CLIENTS + 2)}
        self.app = ClientApp(lambda context: Holder(context.node_id).to_client(), [secaggplus_mod])

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, timeout=None):
        return [self.app(copy.deepcopy(m), self.contexts[m.metadata.dst_node_id]) for m in messages]


def main():
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    secure, seconds, means = SecAggPlusWorkflow(1.0, 0.67), [], []

    def timed(grid, context):
        began = time.process_time()
        secure(grid, context)
        seconds.append(time.process_time() - began)

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=CLIENTS,
        min_available_clients=CLIENTS,
        initial_parameters=ndarrays_to_parameters([np.zeros(SIZE, np.float32)]),
        evaluate_fn=lambda _, parameters, __: means.append(parameters[0]),
    )
    server = LegacyContext(context(1), ServerConfig(num_rounds=ROUNDS), strategy)
    DefaultWorkflow(fit_workflow=timed)(DirectGrid(), server)
    if not np.allclose(means[-1], VECTORS.mean(axis=0), atol=1e-3):
        raise SystemExit("SecAgg+ did not give the mean.")
    print(json.dumps(median(seconds)))


main()
