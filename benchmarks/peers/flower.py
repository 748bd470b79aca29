"""Flower on its fastest path: `start_server`, no TLS, and clients that send back what they got.

It runs in Flower's own environment. The server prints the times at which its rounds ended, and its peak memory.
"""

import json
import resource
import sys
import time

import flwr
import numpy as np

LAYERS = 25


class Echo(flwr.client.NumPyClient):
    def fit(self, parameters, config):
        return parameters, 1, {}


def serve(address: str, sites: int, parameters: int, rounds: int) -> None:
    ends = []
    first = [np.ones(parameters // LAYERS, np.float32) for _ in range(LAYERS)] if parameters else []
    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0,
        min_fit_clients=sites,
        min_available_clients=sites,
        initial_parameters=flwr.common.ndarrays_to_parameters(first),
        evaluate_fn=lambda *_: ends.append(time.time()),
    )
    del first
    flwr.server.start_server(server_address=address, config=flwr.server.ServerConfig(rounds), strategy=strategy)
    print(json.dumps({"ends": ends[1:], "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}))


if __name__ == "__main__":
    if len(sys.argv) > 2:
        serve(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        flwr.client.start_client(server_address=sys.argv[1], client=Echo().to_client(), insecure=True)
