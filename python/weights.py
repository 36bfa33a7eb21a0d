"""A model's weights: loading them, choosing which ones train, saving and restoring."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, PreTrainedModel

from devices import InputError


def _read_model(folder: str, adapter: str | None, dtype: torch.dtype, trainable: bool) -> Any:
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        model, report = loaded
        # Transformers would fill these with random numbers.
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
        return PeftModel.from_pretrained(model, adapter, is_trainable=trainable) if adapter else model
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load {adapter or folder} as a causal language model: {cause}") from error


class Weights:
    """`finetune` is "lora", "full", or None for a model that is only sampled from."""

    def __init__(
        self,
        folder: str,
        adapter: str | None,
        finetune: str | None,
        lora_rank: int,
        lora_alpha: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._source = (folder, adapter)
        if finetune == "full":
            wrapped = self._read_whole(folder, adapter).requires_grad_()
        else:
            wrapped = _read_model(folder, adapter, dtype, trainable=finetune == "lora")
        if finetune == "lora" and adapter is None:
            config = LoraConfig(r=lora_rank, lora_alpha=lora_alpha, target_modules="all-linear", task_type="CAUSAL_LM")
            wrapped = get_peft_model(wrapped, config)
        # Dropout stays off: the trainer must see the distribution that the sampler drew from.
        wrapped.to(device).eval()
        if not finetune:
            wrapped.requires_grad_(False)
        self._peft = wrapped if isinstance(wrapped, PeftModel) else None
        self.model: PreTrainedModel = wrapped.get_base_model() if self._peft else wrapped
        self.trainable = [weight for weight in self.model.parameters() if weight.requires_grad]
        # A whole model's first weights are read again if they are ever needed, as they double its memory.
        self._initial = [weight.detach().clone() for weight in self.trainable] if self._peft else None

    @contextmanager
    def initial(self) -> Iterator[None]:
        """Swaps in the weights that training started from, a warm start included."""
        if self._initial is None:
            self._initial = [
                weight.detach().to(self.model.device) for weight in self._read_whole(*self._source).parameters()
            ]
        current = [weight.data for weight in self.trainable]
        try:
            for weight, initial in zip(self.trainable, self._initial, strict=True):
                weight.data = initial
            yield
        finally:
            for weight, data in zip(self.trainable, current, strict=True):
                weight.data = data

    def save(self, folder: Path) -> None:
        if self._peft:
            self._peft.save_pretrained(str(folder), save_embedding_layers=False)
            (folder / "README.md").unlink(missing_ok=True)
        else:
            self.model.save_pretrained(folder)

    def restore(self, folder: Path) -> None:
        if self._peft:
            set_peft_model_state_dict(self._peft, load_file(folder / "adapter_model.safetensors"))
        else:
            self.model.load_state_dict(self._read_whole(str(folder), None).state_dict())

    @staticmethod
    def _read_whole(folder: str, adapter: str | None) -> Any:
        model = _read_model(folder, adapter, torch.float32, trainable=False)
        return model.merge_and_unload() if adapter else model
