"""Probes a model as it is, and with one MLP serving two layers, and prints the shortcuts that each is allowed."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).parents[2] / "python"))
from network import Network  # noqa: E402
from probe import probe  # noqa: E402

allowed = {}
for name in ("plain", "shared"):
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32).requires_grad_(False)
    if name == "shared":
        model.model.layers[1].mlp = model.model.layers[0].mlp
    network = Network(model, torch.float32, 2**20)
    probe(network)
    allowed[name] = {"tree": network.tree_depth > 0, "reuse": network.recording.capacity > 0}
print(json.dumps(allowed))
