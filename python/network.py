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

from decoder import Decoder, is_decodable
from lora import speed_up_adapter
from prefix_tree import KeyValueStore, Tree, TreePass, tree_attention
from projections import has_fbgemm, speed_up
from recording import Plan, Recording

AttentionInterface.register("prefix_tree", tree_attention)


class Network:
    def __init__(self, model: PreTrainedModel, dtype: torch.dtype, recording_bytes: int, room: float = 0) -> None:
        """`room` is how many bytes for each frozen weight may go to packed copies."""
        self.model = model
        self.device = model.device
        self.dtype = dtype
        self.config = model.config.get_text_config()
        self.checkpointing = False
        is_lean = self.device.type == "cpu" and dtype == torch.float32 and is_decodable(model)
        self._decoder = Decoder(model, room) if is_lean else None
        stock = speed_up(model, dtype, 0 if is_lean else room)
        for layer in model.modules():
            speed_up_adapter(layer, "default")
        projections = self._decoder.projections if self._decoder else list(stock.values())
        head = projections[-1] if self._decoder else stock.get(model.get_output_embeddings())
        self.recording = Recording(projections, head, recording_bytes)
        self._own_attention = model.config._attn_implementation
        self._selects_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
        for layer in model.modules():
            # Transformers' own switch needs training mode, which would turn dropout on as well.
            if isinstance(layer, GradientCheckpointingLayer):
                layer.forward = partial(self._run_layer, layer.forward)

        # Until `probe` has found what is safe: the longest sequence that may go through the tree, and its cache's cost.
        self.tree_depth = 0
        self.cache_bytes_per_token = 2 * self.config.num_hidden_layers * self.config.hidden_size * dtype.itemsize

    def quantise(self) -> bool:
        """Rounds the weights to 8 bits if it can. The stock pass, for what the decoder cannot do, keeps them exact."""
        if not (self._decoder and self.tree_depth and has_fbgemm()):
            return False
        for projection in self._decoder.projections:
            projection.quantise()
        return True

    def tree_logits(
        self, tree: Tree, nodes: range, wanted: list[int], store: KeyValueStore | None = None, plan: Plan | None = None
    ) -> Tensor:
        """Computes `nodes`, and returns a row of logits for each of `wanted`."""
        tokens, depths = (self.tensor(part[nodes.start : nodes.stop]) for part in (tree.tokens, tree.depths))
        rows, tree_pass = (
            self.tensor([node - nodes.start for node in wanted]),
            TreePass(tree, nodes, store, self.device, self.dtype),
        )
        if self._decoder and (factors := self._decoder.factors_for(store)) is not None:
            self.recording.plan = plan
            return self._decoder.logits(tokens, depths, rows, tree_pass, factors, self._run_layer)
        inputs = {"input_ids": tokens[None], "position_ids": depths[None], "logits_to_keep": rows}
        output = self._call("prefix_tree", plan, **inputs, tree_pass=tree_pass, use_cache=False)
        logits: Tensor = output.logits.squeeze(0)
        return logits

    def path_logits(self, tree: Tree, wanted: list[int], plan: Plan | None) -> Tensor:
        """For a tree of one path. The model's own attention is the faster, unless the decoder can be used."""
        if self._decoder and len(tree) <= self.tree_depth:
            return self.tree_logits(tree, range(len(tree)), wanted, plan=plan)
        return self.flat_logits(tree.tokens, wanted, plan)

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
