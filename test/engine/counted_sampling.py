"""Plays three long episodes on a network that only counts, and prints the nodes computed at each turn."""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))
from sampling import Draft, Sampler  # noqa: E402


class Counter:
    tree_depth = 1000
    computed = 0

    def tree_logits(self, tree, nodes, wanted, store, plan):
        assert len(tree) <= 100
        self.computed += len(nodes)
        return torch.zeros(len(wanted), 8)


network = Counter()
sampler = Sampler(network, capacity=100)
counts = []
for turn in range(1, 5):
    network.computed = 0
    sampler.complete([Draft([episode] * 10 * turn, 1, 0, 1, 0, 0, []) for episode in range(3)])
    counts.append(network.computed)
print(json.dumps(counts))
