"""Attention over a prefix tree, in which each token is computed once and sees only its ancestors."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from sparse_attention import DENSE_ROWS, SparseBlock

ROOT = -1
# Gathering copies the keys that are seen, at about the cost of attending to them from this many more rows.
GATHER_ROWS = 32
# One more block costs a CPU about as much as attending from one row to this many keys.
BLOCK_KEYS = 1024
# A sparse block has more operations, which cost as much as this many blocks.
SPARSE_BLOCKS = 4


@dataclass
class Tree:
    """Nodes are numbered as they are added, so a parent always comes before its children."""

    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, tokens: list[int], parents: list[int]) -> "Tree":
        tree = cls()
        for token, parent in zip(tokens, parents, strict=True):
            tree.add(token, parent)
        return tree

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, token: int, parent: int) -> int:
        self.tokens.append(token)
        self.parents.append(parent)
        self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        return len(self) - 1

    def truncate(self, length: int) -> None:
        del self.tokens[length:], self.parents[length:], self.depths[length:]

    def path(self, node: int) -> list[int]:
        nodes = []
        while node != ROOT:
            nodes.append(node)
            node = self.parents[node]
        return nodes[::-1]

    def chains(self, nodes: range) -> list[range]:
        """Cuts `nodes` wherever one is not the child of the one before."""
        starts = [node for node in nodes if node == nodes.start or self.parents[node] != node - 1]
        return [range(start, stop) for start, stop in pairwise([*starts, nodes.stop])]


def related_runs(tree: Tree, nodes: range) -> Iterator[range]:
    """Cuts `nodes` where attending together would waste more on each other's keys than it saves on shared ones."""
    start = nodes.start
    keys: set[int] = set()
    # A few rows do better to read the whole tree in place than to gather their own keys.
    for chain in tree.chains(nodes) if len(nodes) > GATHER_ROWS // 2 else ():
        path = set(tree.path(chain[-1]))
        shared = len(path & keys)
        wasted = (chain.start - start) * (len(path) - shared) + len(chain) * (len(keys) - shared)
        if wasted > shared * GATHER_ROWS + BLOCK_KEYS:
            yield range(start, chain.start)
            start, keys = chain.start, set()
        keys |= path
    yield range(start, nodes.stop)


class Block:
    """A run of nodes with the keys that any of them sees, so that cost follows depth and not the size of the tree."""

    def __init__(self, tree: Tree, nodes: range, device: torch.device) -> None:
        visible = np.zeros((len(nodes), nodes.stop), dtype=bool)
        for row, node in enumerate(nodes):
            parent = tree.parents[node]
            if parent >= nodes.start:
                visible[row] = visible[parent - nodes.start]
            else:
                visible[row, tree.path(parent)] = True
            visible[row, node] = True
        seen = np.flatnonzero(visible.any(axis=0))
        # Reading a key costs about as much as copying it, whether or not any row sees it.
        sparse = len(seen) * (len(nodes) + 2 * GATHER_ROWS) < nodes.stop * (len(nodes) + GATHER_ROWS)
        self.nodes = nodes
        self._gather = torch.from_numpy(seen).to(device) if sparse else None
        self._hidden = torch.from_numpy(~(visible[:, seen] if sparse else visible)).to(device)
        # The last token of a lone reply sees every key.
        self._is_open = bool(visible[:, seen].all() if sparse else visible.all())
        self._masks: dict[int, Tensor] = {}

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """Takes and returns [1, heads, nodes, width]; `key` and `value` cover the whole tree."""
        if self._gather is None:
            key, value = key.narrow(2, 0, self.nodes.stop), value.narrow(2, 0, self.nodes.stop)
        else:
            key, value = key.index_select(2, self._gather), value.index_select(2, self._gather)
        # Heads that share keys are stacked as extra rows, which spares a copy of the keys for each.
        _, heads, rows, width = query.shape
        stack = heads // key.shape[1]
        if not self._is_open and stack not in self._masks:
            mask = query.new_zeros(self._hidden.shape).masked_fill_(self._hidden, -torch.inf)
            self._masks[stack] = mask.repeat(stack, 1)
        stacked = query.reshape(1, key.shape[1], stack * rows, width)
        output = scaled_dot_product_attention(stacked, key, value, self._masks.get(stack), scale=scale)
        return output.reshape(1, heads, rows, -1)


def _sparse_block(tree: Tree, nodes: range) -> SparseBlock | None:
    """Only for a token or two of each of many replies, which would waste much on each other's keys."""
    if len(nodes) <= DENSE_ROWS or 2 * len(tree.chains(nodes)) < len(nodes):
        return None
    block = SparseBlock(nodes, [tree.path(node) for node in nodes])
    return block if block.own_keys * (len(nodes) - DENSE_ROWS) > SPARSE_BLOCKS * BLOCK_KEYS else None


class KeyValueStore:
    """Each layer's keys and values, by node. It grows as needed, up to `capacity` nodes."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._tensors: dict[tuple[object, str], Tensor] = {}

    def write(self, layer: object, name: str, nodes: range, new: Tensor) -> Tensor:
        held = self._tensors.get((layer, name))
        if held is None or held.shape[2] < nodes.stop:
            grown = new.new_empty(1, new.shape[1], min(2 * nodes.stop, self._capacity), new.shape[3])
            if held is not None:
                grown[:, :, : nodes.start] = held[:, :, : nodes.start]
            held = self._tensors[layer, name] = grown
        held.narrow(2, nodes.start, len(nodes)).copy_(new)
        return held

    def keep(self, nodes: list[int]) -> None:
        """Drops all other nodes, and numbers these from 0."""
        for name, held in self._tensors.items():
            self._tensors[name] = held.index_select(2, torch.tensor(nodes, dtype=torch.long, device=held.device))

    def bytes_per_node(self) -> int:
        return sum(held[:, :, 0].numel() * held.element_size() for held in self._tensors.values())


class TreePass:
    """One forward pass over `nodes`. Earlier nodes, if there are any, are in `store`."""

    def __init__(
        self, tree: Tree, nodes: range, store: KeyValueStore | None, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.nodes = nodes
        self.store = store
        on_cpu = device.type == "cpu"
        size = 128 if on_cpu else 1024
        runs = [nodes[start : start + size] for start in range(0, len(nodes), size)]
        self.blocks: list[Block | SparseBlock] = []
        for run in runs:
            # More blocks would slow a GPU, and in training each one adds a gradient the size of the tree.
            if not on_cpu or store is None:
                self.blocks.append(Block(tree, run, device))
            elif dtype == torch.float32 and (sparse := _sparse_block(tree, run)):
                self.blocks.append(sparse)
            else:
                self.blocks += [Block(tree, related, device) for related in related_runs(tree, run)]


def tree_attention(
    layer: object,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_pass: TreePass,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """An attention function for Transformers' `AttentionInterface`."""
    if tree_pass.store is not None:
        key = tree_pass.store.write(layer, "key", tree_pass.nodes, key)
        value = tree_pass.store.write(layer, "value", tree_pass.nodes, value)
    if len(tree_pass.blocks) == 1:
        return tree_pass.blocks[0].attend(query, key, value, scaling).transpose(1, 2).contiguous(), None
    sizes = [len(block.nodes) for block in tree_pass.blocks]
    pieces = zip(tree_pass.blocks, query.split(sizes, dim=2), strict=True)
    return torch.cat([block.attend(rows, key, value, scaling).transpose(1, 2) for block, rows in pieces], dim=1), None
