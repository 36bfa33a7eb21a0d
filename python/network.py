"""Runs a Transformers model over a prefix tree where that gives the right answer, and along one path otherwise."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from prefix_tree import KeyValueStore, Tree, TreePass, tree_attention
from recording import Plan, Recording

AttentionInterface.register("prefix_tree", tree_attention)


class Network:
    def __init__(self, model: PreTrainedModel, dtype: torch.dtype, recording_bytes: int) -> None:
        self.model = model
        self.device = model.device
        self.dtype = dtype
        self.config = model.config.get_text_config()
        self.checkpointing = False
        self.recording = Recording(model, recording_bytes)
        self._own_attention = model.config._attn_implementation
        self._selects_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
        for layer in model.modules():
            # Transformers' own switch needs training mode, which would turn dropout on as well.
            if isinstance(layer, GradientCheckpointingLayer):
                layer.forward = partial(self._run_layer, layer.forward)

        # Until `probe` has found what is safe: the longest sequence that may go through the tree, and its cache's cost.
        self.tree_depth = 0
        self.cache_bytes_per_token = 2 * self.config.num_hidden_layers * self.config.hidden_size * dtype.itemsize

    def tree_logits(
        self, tree: Tree, nodes: range, wanted: list[int], store: KeyValueStore | None = None, plan: Plan | None = None
    ) -> Tensor:
        """Computes `nodes`, and returns a row of logits for each of `wanted`."""
        output = self._call(
            "prefix_tree",
            plan,
            input_ids=self.tensor([tree.tokens[nodes.start : nodes.stop]]),
            position_ids=self.tensor([tree.depths[nodes.start : nodes.stop]]),
            logits_to_keep=self.tensor([node - nodes.start for node in wanted]),
            tree_pass=TreePass(tree, nodes, store, self.device),
            use_cache=False,
        )
        logits: Tensor = output.logits.squeeze(0)
        return logits

    def flat_logits(self, tokens: list[int], wanted: list[int], plan: Plan | None = None) -> Tensor:
        """The model's own forward pass over one sequence."""
        positions = self.tensor(wanted)
        selection = {"logits_to_keep": positions} if self._selects_logits else {}
        output = self._call(self._own_attention, plan, input_ids=self.tensor([tokens]), use_cache=False, **selection)
        logits: Tensor = output.logits.squeeze(0)
        return logits if self._selects_logits else logits[positions]

    def flat_next(self, rows: list[list[int]], cache: dict[str, Any]) -> Tensor:
        """Feeds rows of equal length through the model's own cache, and returns their last logits."""
        selection = {"logits_to_keep": 1} if self._selects_logits else {}
        output = self._call(
            self._own_attention, None, input_ids=self.tensor(rows), use_cache=True, **selection, **cache
        )
        cache.update({name: output[name] for name in ("past_key_values", "cache_params", "state") if name in output})
        if not cache:
            raise RuntimeError("This model returns no cache, so it cannot be sampled from.")
        logits: Tensor = output.logits[:, -1]
        return logits

    def tensor(self, values: list[int] | list[list[int]]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def activation_bytes_per_token(self) -> int:
        """An estimate of what a held graph costs, logits included."""
        hidden = self.config.hidden_size
        inner = getattr(self.config, "intermediate_size", None)
        layer = 10 * hidden + 4 * (inner if isinstance(inner, int) else 4 * hidden)
        return int(self.config.num_hidden_layers * layer + 2 * self.config.vocab_size) * self.dtype.itemsize

    def _call(self, attention: str | None, plan: Plan | None, **inputs: Any) -> Any:
        self.recording.plan = plan
        self.model.config._attn_implementation = attention
        # Full fine-tuning keeps fp32 weights, as bf16 would round small updates away, and computes in bf16.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.model.dtype != self.dtype):
            return self.model(**inputs)

    def _run_layer(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.checkpointing and torch.is_grad_enabled():
            planned = partial(self._with_plan, self.recording.plan, partial(forward, **kwargs))
            return checkpoint(planned, *args, use_reentrant=False)
        return forward(*args, **kwargs)

    def _with_plan(self, plan: Plan | None, forward: Callable[..., Any], *args: Any) -> Any:
        """Another pass may have run by the time that the backward one repeats this."""
        self.recording.plan = plan
        return forward(*args)
