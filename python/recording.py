"""Keeps the frozen layers' products while sampling, so that training on the same tokens need not multiply again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from prefix_tree import ROOT, Tree
from projections import Product, Projection


class Role(Protocol):
    """How a pass comes by a layer's output. `product` computes it, and `held` is that layer's recorded rows."""

    def run(self, layer: Projection, product: Product, held: Tensor, inputs: Tensor) -> Tensor: ...


# One role for the model's body, which has a row for each node, and one for its head, with a row for each wanted.
Plan = tuple[Role, Role]


@dataclass
class Write:
    """A pass of `count` rows, whose first ones are kept in `slots`."""

    count: int
    slots: slice

    def run(self, layer: Projection, product: Product, held: Tensor, inputs: Tensor) -> Tensor:
        output = product(inputs)
        room = held[self.slots]
        room.copy_(output.reshape(self.count, layer.width)[: len(room)])
        return output


class Read:
    """A pass whose rows were kept in `slots`, but for those that have None and are computed after all."""

    def __init__(self, slots: list[int | None]) -> None:
        self._slots = torch.tensor([slot or 0 for slot in slots], dtype=torch.long)
        self._missing = torch.tensor([row for row, slot in enumerate(slots) if slot is None], dtype=torch.long)
        self.found = len(slots) - len(self._missing)

    def run(self, layer: Projection, product: Product, held: Tensor, inputs: Tensor) -> Tensor:
        if not self.found:
            return product(inputs)

        def recall(rows: Tensor) -> Tensor:
            output = held.index_select(0, self._slots)
            return output.index_copy_(0, self._missing, product(rows[self._missing])) if len(self._missing) else output

        return layer.through(recall, inputs.reshape(len(self._slots), inputs.shape[1]))


class Recording:
    """Holds only while the weights stay the same. It serves the pass that `plan` is set for."""

    def __init__(self, layers: Sequence[Projection], head: Projection | None, most_bytes: int) -> None:
        node_bytes = sum(layer.width * layer.dtype.itemsize for layer in layers)
        self.capacity = most_bytes // node_bytes if layers else 0
        self.plan: Plan | None = None
        for layer in layers if most_bytes else ():
            # A page takes memory only once it is written to.
            held = torch.empty(self.capacity, layer.width, dtype=layer.dtype)
            layer.forward = partial(self._run, layer, layer.forward, held, layer is head)
        self.clear_cache()

    def clear_cache(self) -> None:
        # A path is numbered by its parent's number and its last token, so it has one number in every tree.
        self._paths: dict[tuple[int, int], int] = {}
        self._sampled: list[int] = []
        self._slots: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self._used = [0, 0]

    def write(self, tree: Tree, nodes: range, wanted: list[int]) -> Plan | None:
        """For each of a growing tree's passes, in order."""
        if self._used[0] >= self.capacity:
            return None
        del self._sampled[nodes.start :]
        self._number(tree, nodes, self._sampled)
        return self._reserve(0, nodes), self._reserve(1, wanted)

    def keep(self, nodes: list[int]) -> None:
        """Follows a tree that is cut down to these nodes. What was recorded of the others stays."""
        self._sampled = [self._sampled[node] for node in nodes if node < len(self._sampled)]

    def read(self, tree: Tree, wanted: list[int]) -> tuple[Read, Read]:
        paths: list[int] = []
        self._number(tree, range(len(tree)), paths)
        body, head = self._slots
        return Read([body.get(path) for path in paths]), Read([head.get(paths[node]) for node in wanted])

    def _number(self, tree: Tree, nodes: range, paths: list[int]) -> None:
        for node in nodes:
            parent = tree.parents[node]
            edge = (ROOT if parent == ROOT else paths[parent], tree.tokens[node])
            paths.append(self._paths.setdefault(edge, len(self._paths)))

    def _reserve(self, part: int, nodes: Iterable[int]) -> Write:
        paths = [self._sampled[node] for node in nodes]
        start = self._used[part]
        stop = self._used[part] = min(start + len(paths), self.capacity)
        self._slots[part].update(zip(paths, range(start, stop), strict=False))
        return Write(len(paths), slice(start, stop))

    def _run(self, layer: Projection, product: Product, held: Tensor, is_head: bool, inputs: Tensor) -> Tensor:
        return self.plan[is_head].run(layer, product, held, inputs) if self.plan else product(inputs)
