"""The operations that TypeScript can ask for. Tensor work only: no reward, advantage or loss lives here."""

from base64 import b64decode
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
import transformers

from adapters import Adapters
from devices import MEGABYTE, InputError, choose_device, choose_dtype, keep_freed_memory, peak_memory, spare_memory
from draft import Choices, Draft, choice_tree
from grammar import SchemaError, grammar_of
from network import Network
from prefix_tree import Tree
from probe import UNLIMITED, probe
from quantisation import BYTES_PER_WEIGHT
from sampling import Sampler
from scoring import Scores, Target
from weights import Weights

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def _build(device: torch.device) -> str:
    source = sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()
    kind = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{source} {torch.__version__} {transformers.__version__} {kind}"


class Engine:
    def __init__(
        self,
        folder: str,
        device: str,
        dtype: str,
        seed: int,
        adapter: str | None = None,
        finetune: str | None = None,
        lora_rank: int = 16,
        lora_alpha: int = 32,
        checkpointing: str = "auto",
        sampling_megabytes: float | None = None,
        reuse_megabytes: float | None = None,
        usual_reuse_megabytes: float = 0,
        packed_megabytes: float = 0,
        chunk_tokens: int | None = None,
        threads: int | None = None,
        serves: bool = False,
    ) -> None:
        if threads:
            torch.set_num_threads(threads)
        torch.manual_seed(seed)
        self._folder = folder
        self._device, self._warnings = choose_device(device, trains=finetune is not None)
        if self._device.type == "cuda" and self._device.index is not None:
            torch.cuda.set_device(self._device)
        precision = choose_dtype(dtype, self._device)
        self._weights = Weights(folder, adapter, finetune, lora_rank, lora_alpha, self._device, precision)
        room = packed_megabytes * MEGABYTE / self._weights.model.num_parameters()
        # Weights that are held in 16 bits can be packed as well in the room that fp32 would take.
        room = max(room, 2) if self._weights.is_narrow and finetune is None else room
        if reuse_megabytes is None:
            # A model too large to pack has taken the memory that could be spared, and few of its tokens would fit.
            reuse_megabytes = usual_reuse_megabytes if room >= 2 else 0
        reuses = finetune == "lora" and self._device.type == "cpu"
        self._network = Network(self._weights.model, precision, int(reuse_megabytes * MEGABYTE) if reuses else 0, room)
        keep_freed_memory(self._device, trains=finetune is not None)
        probe(self._network)
        # Rounding could undo a full fine-tuning, whose weights are in fp32 and moved little.
        suits_int8 = serves and dtype == "auto" and self._weights.is_narrow and room >= 2 + BYTES_PER_WEIGHT
        self._is_int8 = (dtype == "int8" or suits_int8) and self._network.quantise()
        if dtype == "int8" and not self._is_int8:
            raise InputError("dtype=int8 is for Llama, Mistral and Qwen models on an x86 CPU. Leave it out.")
        self._optimizer = torch.optim.AdamW(self._weights.trainable, fused=True) if finetune else None

        # Gradients and Adam's two moments are not allocated yet, so their share is set aside.
        # A whole model may also need a copy in bf16, and its first weights again.
        pending = (18 if finetune == "full" else 12) * sum(weight.numel() for weight in self._weights.trainable)
        spare = spare_memory(self._device, pending)
        cache_bytes = sampling_megabytes * MEGABYTE if sampling_megabytes else spare
        self._capacity = int(cache_bytes // self._network.cache_bytes_per_token)
        self._chunk_tokens = chunk_tokens or min(max(spare // self._network.activation_bytes_per_token(), 256), 8192)
        self._checkpointing = checkpointing
        self._sampler = Sampler(self._network, self._capacity)
        self._adapters = Adapters(self._weights.model)
        # Keys and values differ by adapter, so each has a cache of its own.
        self._samplers: dict[str, Sampler] = {}
        self._sent: dict[str, list[bytes]] = {}
        self._choices: list[Choices] = []
        self._held: Scores | None = None
        # Since the last step.
        self._trained_nodes = self._reused_nodes = 0

    def describe(self) -> dict[str, Any]:
        return {
            "device": str(self._device),
            "build": _build(self._device),
            "dtype": "int8" if self._is_int8 else "fp32" if self._network.dtype == torch.float32 else "bf16",
            "contextTokens": getattr(self._network.config, "max_position_embeddings", None) or UNLIMITED,
            "cacheTokens": self._capacity,
            "chunkTokens": self._chunk_tokens,
            "parameters": self._weights.model.num_parameters(),
            "treeDepth": self._network.tree_depth,
            "warnings": self._warnings,
        }

    def sample(self, requests: list[dict[str, Any]], choice_sets: list[list[list[int]] | int]) -> list[dict[str, Any]]:
        """
        A request's `choices` is an index into `choice_sets`, since requests often share one large set.
        A number there stands for that set of the last batch that had any.
        """
        if choice_sets:
            self._choices = [self._choices[one] if isinstance(one, int) else choice_tree(one) for one in choice_sets]
        trees = dict(enumerate(self._choices))
        names: list[str | None] = [request.pop("adapter", None) for request in requests]
        drafts = [self._draft(**{**request, "choices": trees.get(request["choices"])}) for request in requests]
        try:
            for name in dict.fromkeys(names):
                self._adapters.use(name)
                sampler = self._sampler if name is None else self._samplers[name]
                # Or each version's cache could grow to the whole budget.
                others = [other for other in (self._sampler, *self._samplers.values()) if other is not sampler]
                for other in others if sum(other.held for other in others) > self._capacity / 4 else ():
                    other.clear_cache()
                sampler.complete([draft for draft, own in zip(drafts, names, strict=True) if own == name])
        except Exception:
            self._forget_passes()  # They may be half written.
            raise
        return [
            {"tokens": [], "logprobs": [], "stop": draft.stop, "fault": draft.fault}
            if draft.fault
            else {"tokens": draft.tokens[-len(draft.logprobs) :], "logprobs": draft.logprobs, "stop": draft.stop}
            for draft in drafts
        ]

    def send_adapter(self, name: str, part: str) -> None:
        """Takes the next part of the safetensors file that `set_adapter` is to read."""
        self._sent.setdefault(name, []).append(b64decode(part))

    def set_adapter(self, name: str, config: str | None) -> None:
        weights = b"".join(self._sent.pop(name, []))
        if self._samplers.pop(name, None):
            self._adapters.drop(name)
        if config:
            self._adapters.add(name, config, weights)
            self._samplers[name] = Sampler(self._network, self._capacity)

    def clear_cache(self, will_train: bool = False) -> None:
        self._sampler.records = will_train
        self._forget_passes()

    def forward(
        self, tokens: list[int], parents: list[int], targets: list[dict[str, Any]], mode: str, likeliest: int = 0
    ) -> dict[str, Any]:
        """`mode` is "train", which holds the graph for `backward`, "current" or "initial"."""
        self._sampler.clear_cache()
        self._adapters.use(None)
        self._held = None
        tree = Tree.of(tokens, parents)
        nodes = sorted({target["node"] for target in targets})
        overlong = len(tree) > self._chunk_tokens
        self._network.checkpointing = self._checkpointing == "always" or (self._checkpointing == "auto" and overlong)
        in_window = max(tree.depths) < self._network.tree_depth
        plan = self._network.recording.read(tree, nodes) if in_window and mode != "initial" else None
        with torch.set_grad_enabled(mode == "train"), self._weights.initial() if mode == "initial" else nullcontext():
            if tree.depths[-1] == len(tree) - 1:
                logits = self._network.path_logits(tree, nodes, plan)
            elif in_window:
                logits = self._network.tree_logits(tree, range(len(tree)), nodes, plan=plan)
            else:
                raise ValueError("This tree is too deep for the model, and should have been sent a path at a time.")
        scores = Scores(logits, nodes, [Target(**target) for target in targets])
        if mode == "train":
            self._held = scores
            self._trained_nodes += len(tree)
            self._reused_nodes += plan[0].found if plan else 0
        return {**scores.values(), "likeliest": scores.likeliest(likeliest)} if likeliest else scores.values()

    def backward(self, by_logprob: list[float], by_entropy: list[float]) -> None:
        """Adds to the gradient, given the loss's derivatives by what the last `forward` returned."""
        assert self._held is not None
        self._held.backward(by_logprob, by_entropy)
        self._held = None

    def step(
        self, learning_rate: float, betas: list[float], weight_decay: float, max_grad_norm: float
    ) -> dict[str, float]:
        assert self._optimizer is not None
        self._forget_passes()
        norm = torch.nn.utils.clip_grad_norm_(self._weights.trainable, max_grad_norm)
        if not norm.isfinite():
            raise RuntimeError("The gradient is not finite. Lower the learning rate.")
        self._optimizer.param_groups[0].update(lr=learning_rate, betas=tuple(betas), weight_decay=weight_decay)
        self._optimizer.step()
        self._optimizer.zero_grad()
        reused = self._reused_nodes / max(self._trained_nodes, 1)
        self._trained_nodes = self._reused_nodes = 0
        return {"gradNorm": norm.item(), "reusedShare": reused, "peakMegabytes": peak_memory(self._device) / MEGABYTE}

    def save(self, folder: str) -> None:
        assert self._optimizer is not None
        self._weights.save(Path(folder, "weights"))
        torch.save(self._optimizer.state_dict(), Path(folder, "optimizer.pt"))

    def restore(self, folder: str) -> None:
        assert self._optimizer is not None
        self._forget_passes()
        self._weights.restore(Path(folder, "weights"))
        self._optimizer.load_state_dict(torch.load(Path(folder, "optimizer.pt"), "cpu", weights_only=True))

    def _draft(self, schema: dict[str, Any] | None = None, **fields: Any) -> Draft:
        draft = Draft(**fields)
        if schema:
            written = draft.tokens[schema["start"] :]
            try:
                draft.grammar = grammar_of(schema["json"], written, self._folder, draft.stop_tokens[0])
            except SchemaError as error:
                draft.fail(error)
        return draft

    def _forget_passes(self) -> None:
        for sampler in (self._sampler, *self._samplers.values()):
            sampler.clear_cache()
        self._network.recording.clear_cache()
