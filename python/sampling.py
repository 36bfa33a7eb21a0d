"""Samples token ids, sharing the work for common prefixes within a batch and from one batch to the next."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor

from draft import Draft, extend
from network import Network
from prefix_tree import ROOT, KeyValueStore, Tree

MOST_ROWS = 256
MOST_NODES_A_PASS = 1024
# A cache of more nodes than this is pruned when a batch has little use for it.
IDLE_NODES = 4096


class Sampler:
    def __init__(self, network: Network, capacity: int) -> None:
        self._network = network
        # The most tokens whose keys and values are held at once.
        self._capacity = capacity
        # Whether training may follow, and so has a use for the network's recording.
        self.records = False
        self.clear_cache()

    def clear_cache(self) -> None:
        self._tree = Tree()
        self._children: dict[tuple[int, int], int] = {}
        self._store = KeyValueStore(self._capacity)

    @property
    def held(self) -> int:
        return len(self._tree)

    @torch.inference_mode()
    def complete(self, drafts: list[Draft]) -> None:
        # Sorted, the drafts enter the tree depth first, and neighbours share the most.
        waiting = sorted((draft for draft in drafts if draft.stop is None), key=lambda draft: draft.tokens)
        by_length = defaultdict(list)
        for draft in waiting:
            if draft.longest > self._network.tree_depth:
                by_length[len(draft.tokens)].append(draft)
        for wave in list(self._waves([draft for draft in waiting if draft.longest <= self._network.tree_depth])):
            self._complete_in_tree(wave)
        for alike in by_length.values():
            self.clear_cache()
            rows = min(MOST_ROWS, max(1, self._capacity // max(draft.longest for draft in alike)))
            for start in range(0, len(alike), rows):
                self._complete_flat(alike[start : start + rows])

    def _waves(self, drafts: list[Draft]) -> Iterator[list[Draft]]:
        """Batches that fit the capacity even if every reply runs to its limit."""
        wave: list[Draft] = []
        nodes = 0
        for draft in drafts:
            shared = len(commonprefix([wave[-1].tokens, draft.tokens])) if wave else 0
            if wave and (nodes + draft.longest - shared > self._capacity or len(wave) == MOST_ROWS):
                yield wave
                wave, nodes, shared = [], 0, 0
            wave.append(draft)
            nodes += draft.longest - shared
        if wave:
            yield wave

    def _complete_in_tree(self, drafts: list[Draft]) -> None:
        computed = len(self._tree)
        tips = [self._insert(draft.tokens, ROOT, computed) for draft in drafts]
        # Contexts that are already held need no more room, and in a long episode they are nearly all of it.
        is_full = len(self._tree) + sum(draft.longest - len(draft.tokens) for draft in drafts) > self._capacity
        if computed and (is_full or self._is_idle(computed, tips)):
            computed, tips = self._prune(computed, tips)
        while len(drafts) > 1:
            wanted = sorted(set(tips))
            logits = self._compute(range(computed, len(self._tree)), wanted)
            extend(drafts, logits, [bisect_left(wanted, tip) for tip in tips])
            computed = len(self._tree)
            going = [(draft, tip) for draft, tip in zip(drafts, tips, strict=True) if draft.stop is None]
            drafts = [draft for draft, _ in going]
            tips = [self._insert(draft.tokens, tip, computed) for draft, tip in going]
        if drafts:
            self._complete_alone(drafts[0], tips[0], computed)

    def _complete_alone(self, draft: Draft, tip: int, computed: int) -> None:
        """Speculative decoding. Each token is drawn as ever, and a right guess has the next logits ready."""
        while True:
            guessed = draft.guess()
            wanted = [tip]
            for token in guessed:
                wanted.append(self._tree.add(token, wanted[-1]))
            logits = self._compute(range(computed, len(self._tree)), wanted)
            extend([draft], logits, [0])
            for row, token in enumerate(guessed, 1):
                if draft.stop or draft.tokens[-1] != token:
                    break
                self._children[tip, token] = wanted[row]
                tip = wanted[row]
                extend([draft], logits, [row])
            self._tree.truncate(tip + 1)
            if draft.stop:
                return
            computed = len(self._tree)
            tip = self._insert(draft.tokens, tip, computed)

    def _prune(self, computed: int, tips: list[int]) -> tuple[int, list[int]]:
        """Keeps only the paths to `tips`. Returns the two arguments as they are in the smaller tree."""
        kept = sorted({node for tip in tips for node in self._tree.path(tip)})
        renumbered = {ROOT: ROOT, **{node: place for place, node in enumerate(kept)}}
        tokens, parents = (
            [self._tree.tokens[node] for node in kept],
            [renumbered[self._tree.parents[node]] for node in kept],
        )
        self._tree = Tree.of(tokens, parents)
        self._children = {edge: node for node, edge in enumerate(zip(parents, tokens, strict=True))}
        held = kept[: bisect_left(kept, computed)]
        self._store.keep(held)
        if self.records:
            self._network.recording.keep(held)
        return len(held), [renumbered[tip] for tip in tips]

    def _is_idle(self, computed: int, tips: list[int]) -> bool:
        """A server's requests are seldom continued, and its cache would otherwise grow to fill the memory."""
        if self.records or computed < IDLE_NODES:
            return False
        used = {node for tip in tips for node in self._tree.path(tip) if node < computed}
        return 16 * len(used) < computed - IDLE_NODES

    def _insert(self, tokens: list[int], node: int, computed: int) -> int:
        """Follows `tokens` on from `node`. The last one gets a new node if its logits are already gone."""
        for depth in range(0 if node == ROOT else self._tree.depths[node] + 1, len(tokens)):
            edge = (node, tokens[depth])
            child = self._children.get(edge)
            if child is None or (child < computed and depth == len(tokens) - 1):
                child = self._children[edge] = self._tree.add(tokens[depth], node)
            node = child
        return node

    def _compute(self, nodes: range, wanted: list[int]) -> Tensor:
        passes = [nodes[start : start + MOST_NODES_A_PASS] for start in range(0, len(nodes), MOST_NODES_A_PASS)]
        logits = []
        for part in passes:
            tips = [node for node in wanted if node in part]
            plan = self._network.recording.write(self._tree, part, tips) if self.records else None
            logits.append(self._network.tree_logits(self._tree, part, tips, self._store, plan))
        return logits[0] if len(logits) == 1 else torch.cat(logits)

    def _complete_flat(self, drafts: list[Draft]) -> None:
        """The drafts have one length, so they need no padding, which not every architecture can mask."""
        cache: dict[str, Any] = {}
        fed = len(drafts[0].tokens)
        logits = self._network.flat_next([draft.tokens for draft in drafts], cache)
        while True:
            due = [row for row, draft in enumerate(drafts) if draft.stop is None and len(draft.tokens) == fed]
            extend([drafts[row] for row in due], logits, due)
            if all(draft.stop for draft in drafts):
                return
            logits = self._network.flat_next([[0 if draft.stop else draft.tokens[fed]] for draft in drafts], cache)
            fed += 1
