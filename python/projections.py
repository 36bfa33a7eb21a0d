"""Faster frozen linear layers on a CPU, where a step spends most of its time. Unless quantised, they are exact."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear

from quantisation import dequantise, one_row_product, quantise

Product = Callable[[Tensor], Tensor]

# As in a step of sampling. A product of so few rows spends much of its time on reading the weights.
FEW_ROWS = 64
HALVES = (torch.bfloat16, torch.float16)
# So many weights are widened at a time, which then stay in the CPU's cache.
BLOCK_WEIGHTS = 2**20


def onednn_rows(weight: Tensor) -> float:
    """The most rows for which oneDNN beats the default. With AVX2 alone, all that it saves is the packing."""
    if not torch.backends.mkldnn.is_available():
        return 0
    capability = torch.backends.cpu.get_cpu_capability()
    if weight.dtype == torch.float32:
        return {"AVX512": math.inf, "AVX2": FEW_ROWS}.get(capability, 0)
    return math.inf if capability == "AVX512" and torch.ops.mkldnn._is_mkldnn_bf16_supported() else 0


def onednn_product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch's default, MKL, packs the weights anew for every product, and leaves AVX-512 unused on AMD."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return output


def plain_product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """For few rows, a CPU multiplies faster with the weights on the left."""
    # With one output the result would be a view, to which an adapter could not add in place.
    if bias is None and len(weight) > 1 and 1 < len(rows) <= FEW_ROWS:
        return (weight @ rows.T).T.contiguous()
    return torch.nn.functional.linear(rows, weight, bias)


def _fastest(weight: Tensor, bias: Tensor | None, packs: bool) -> Product:
    most_rows = onednn_rows(weight)
    if not (most_rows == math.inf or (most_rows and packs)):
        return partial(plain_product, weight=weight, bias=bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, None) if packs else weight
    return lambda rows: (
        onednn_product(rows, packed, bias) if 0 < len(rows) <= most_rows else plain_product(rows, weight, bias)
    )


def has_fbgemm() -> bool:
    return "fbgemm" in torch.backends.quantized.supported_engines


def _fits_fp16(weight: Tensor) -> bool:
    """Most models are published in 16 bits. fp16 then moves none of their weights by more than 3e-8."""
    is_half = weight.dtype in HALVES or weight.bfloat16().float().equal(weight)
    return is_half and max(map(abs, weight.aminmax())).item() < torch.finfo(torch.float16).max


def _pack_fp16(weight: Tensor, bias: Tensor | None) -> Any:
    return torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), bias)


def _from_fp16(weights: Sequence[Tensor], bias: Tensor | None, transposes: bool) -> Product:
    """FBGEMM reads half the bytes and still multiplies in fp32. Packing is slow, so it waits for the first use."""

    @cache
    def packed() -> Any:
        weight = torch.cat(list(weights)).float()
        return _pack_fp16(weight.T if transposes else weight, bias)

    # The wrapper around it looks for tracing, which costs a token a twentieth of its time.
    product = torch.ops.quantized.linear_dynamic_fp16.default._op
    return lambda rows: product(rows, packed())


def _blocks(weights: Iterable[Tensor]) -> list[Tensor]:
    return [block for weight in weights for block in weight.split(max(BLOCK_WEIGHTS // weight.shape[1], 1))]


def _widened(blocks: list[Tensor], bias: Tensor | None, rows: Tensor) -> Tensor:
    output = torch.cat([_fastest(block.float(), None, False)(rows) for block in blocks], 1)
    return output if bias is None else output.add_(bias)


def _widened_transposed(blocks: list[Tensor], gradient: Tensor) -> Tensor:
    output = gradient.new_zeros(len(gradient), blocks[0].shape[1])
    for block, part in zip(blocks, gradient.split([len(block) for block in blocks], 1), strict=True):
        output.addmm_(part, block.float())
    return output


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, product: Product, transposed: Product) -> Tensor:
        context.transposed = transposed
        return product(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradients[0]), None, None


class Projection:
    """Frozen linear layers that read the same rows, as one product. Their weights must not change after this."""

    def __init__(self, layers: Sequence[Linear], dtype: torch.dtype, room: float = 0) -> None:
        """`room` is how many bytes for each weight may go to packed copies."""
        weights = [layer.weight.detach() for layer in layers]
        biases = [layer.bias.detach().to(dtype) for layer in layers if layer.bias is not None]
        bias = torch.cat(biases) if biases else None
        self.width, self.dtype = sum(map(len, weights)), dtype
        self._layers, self._bias = layers, bias
        packs_fp16 = dtype == torch.float32 and has_fbgemm() and room >= 2 and all(map(_fits_fp16, weights))
        self._product: Product
        self._transposed: Product
        if packs_fp16 or weights[0].dtype != dtype:
            self._product = partial(_widened, _blocks(weights), bias)
            self._transposed = partial(_widened_transposed, _blocks(weights))
            if packs_fp16:
                self._product = _from_fp16(weights, bias, False)
            if packs_fp16 and room >= 4:
                self._transposed = _from_fp16(weights, None, True)
        else:
            weight = torch.cat(weights) if len(layers) > 1 else weights[0]
            for layer, part in zip(layers, weight.split(list(map(len, weights))), strict=True):
                layer.weight.data = part
            self._product = _fastest(weight, bias, room >= dtype.itemsize)
            by_onednn = onednn_rows(weight) == math.inf
            self._transposed = partial(onednn_product, weight=weight.T) if by_onednn else lambda rows: rows @ weight
        # Of rows, with their gradient. A recording puts its own in this place.
        self.forward: Product = partial(self.through, self._product)

    def quantise(self) -> None:
        """From now on it multiplies by its weights rounded to 8 bits. This is for sampling alone."""
        levels, scales = quantise(torch.cat([layer.weight.detach() for layer in self._layers]))
        of_one = one_row_product(levels, scales, self.width, self._bias)
        packed = _pack_fp16(dequantise(levels, scales, self.width), self._bias)
        of_many = torch.ops.quantized.linear_dynamic_fp16.default._op
        self._product = partial(self.through, lambda rows: of_many(rows, packed))
        self.forward = lambda rows: of_one(rows) if rows.shape[0] == 1 else self._product(rows)

    def through(self, product: Product, rows: Tensor) -> Tensor:
        """The output with its gradient, however `product` comes by the numbers."""
        if not rows.requires_grad:
            return product(rows) if rows.shape[0] else rows.new_empty(0, self.width)
        output: Tensor = _FrozenProduct.apply(rows, product, self._transposed)  # type: ignore[no-untyped-call]
        return output

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.dim() == 2:
            return self.forward(inputs)
        return self.forward(inputs.flatten(0, -2)).view(*inputs.shape[:-1], self.width)


def is_frozen_linear(layer: torch.nn.Module) -> bool:
    """Subclasses, such as quantised layers, compute something else."""
    return type(layer) is Linear and not any(part.requires_grad for part in layer.parameters())


def _trained_forward(layer: Linear, inputs: Tensor) -> Tensor:
    output = plain_product(inputs.reshape(-1, layer.in_features), layer.weight, layer.bias)
    return output.view(*inputs.shape[:-1], layer.out_features)


def speed_up(model: torch.nn.Module, dtype: torch.dtype, room: float) -> dict[Linear, Projection]:
    """Gives each linear layer on a CPU a faster forward pass, and returns those of the frozen ones."""
    layers = [layer for layer in model.modules() if type(layer) is Linear and layer.weight.is_cpu]
    frozen = {layer: Projection([layer], dtype, room) for layer in layers if is_frozen_linear(layer)}
    for layer in layers:
        vars(layer)["forward"] = frozen.get(layer) or partial(_trained_forward, layer)
    return frozen
