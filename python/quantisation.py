"""Weights rounded to 8 bits, with which a CPU writes one reply faster, as it waits for little but their bytes."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

# The weights from one input to this many outputs share a scale. Inputs differ far more in size than outputs do.
GROUP = 64
BYTES_PER_WEIGHT = 1 + 8 / GROUP


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """
    Whole numbers from -127 to 127, as [groups, inputs, GROUP], and their scales. A scale has four significant bits,
    so fp16 holds each rounded weight exactly, and a batch that reads them so computes what one row does.
    """
    grouped = (
        torch.nn.functional.pad(weight.float(), (0, 0, 0, -len(weight) % GROUP)).view(-1, GROUP, weight.shape[1]).mT
    )
    fraction, exponent = (grouped.abs().amax(2, keepdim=True) / 127).clamp(min=2**-21).frexp()
    scales = (fraction * 16).ceil().ldexp(exponent - 4)
    return (grouped / scales).round_(), scales


def dequantise(levels: Tensor, scales: Tensor, outputs: int) -> Tensor:
    return (levels * scales).mT.flatten(0, 1)[:outputs]


@cache
def _bags(groups: int, inputs: int) -> tuple[Tensor, Tensor, Tensor]:
    """Indices, offsets and room for weights, which layers of one shape share."""
    rows = torch.arange(groups * inputs, dtype=torch.int32)
    return rows, rows[::inputs].contiguous(), torch.empty(len(rows))


def one_row_product(levels: Tensor, scales: Tensor, outputs: int, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """
    A group's outputs are a sum of its rows, weighted by the inputs, which is what FBGEMM's 8-bit embedding bag takes.
    PyTorch's 8-bit linear layers round the inputs as well, and a language model's few huge ones swamp the rest.
    """
    groups, inputs, _ = levels.shape
    scale_and_offset = torch.cat([scales, -128 * scales], 2).contiguous().view(torch.uint8)
    table = torch.cat([(levels + 128).to(torch.uint8), scale_and_offset], 2).flatten(0, 1).contiguous()
    bag = torch.ops.quantized.embedding_bag_byte_rowwise_offsets.default._op
    indices, offsets, weights = _bags(groups, inputs)
    # NumPy fills it in a third of the time.
    by_group = weights.view(groups, inputs).numpy()

    def product(row: Tensor) -> Tensor:
        by_group[:] = row.numpy()
        output: Tensor = bag(table, indices, offsets, False, 0, False, weights).view(1, -1)
        output = output[:, :outputs] if outputs % GROUP else output
        return output if bias is None else output.add_(bias)

    return product
