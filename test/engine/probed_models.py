"""Probes a model as it is, with one MLP serving two layers, and deaf to positions, and prints what each may use."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))
from network import Network  # noqa: E402
from probe import probe  # noqa: E402

allowed = {}
for name in ("plain", "shared", "deaf"):
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32).requires_grad_(False)
    if name == "shared":
        model.model.layers[1].mlp = model.model.layers[0].mlp
    if name == "deaf":
        model.register_forward_pre_hook(lambda _, args, given: (args, given | {"position_ids": None}), with_kwargs=True)
    network = Network(model, torch.float32, 2**20)
    probe(network)
    tree = network.tree_depth > 0
    allowed[name] = {"tree": tree, "reuse": tree and network.recording.capacity > 0}
    allowed[name]["cacheBytes"] = network.cache_bytes_per_token
print(json.dumps(allowed))
