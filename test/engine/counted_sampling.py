"""Samples from a network that only counts, and prints the work that each case took."""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))
from draft import Draft  # noqa: E402
from sampling import Sampler  # noqa: E402


class Counter:
    """After each token it writes the next of eight, in a circle."""

    tree_depth = 1000
    nodes = passes = 0

    def tree_logits(self, tree, nodes, wanted, store, plan):
        assert len(tree) <= 100
        self.nodes += len(nodes)
        self.passes += 1
        return torch.eye(8)[[(tree.tokens[node] + 1) % 8 for node in wanted]]


def nodes_by_turn(episodes_by_turn):
    network, counts = Counter(), []
    sampler = Sampler(network, capacity=100)
    for turn, episodes in enumerate(episodes_by_turn, 1):
        network.nodes = 0
        sampler.complete([Draft([episode] * 10 * turn, 1, 0, 1, 0, 0, []) for episode in range(episodes)])
        counts.append(network.nodes)
    return counts


def written_alone(context):
    network, draft = Counter(), Draft(context, 16, 0, 1, 0, 0, [])
    Sampler(network, capacity=100).complete([draft])
    return {"passes": network.passes, "tokens": draft.tokens[-16:]}


print(
    json.dumps(
        {
            "allGoOn": nodes_by_turn([3, 3, 3, 3]),
            "oneEnds": nodes_by_turn([3, 3, 3, 2]),
            "repeating": written_alone([*range(8), *range(8)]),
            "misleading": written_alone([0, 1, 2, 7, 7, 7]),
        }
    )
)
