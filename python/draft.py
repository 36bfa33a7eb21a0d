"""A reply in the making, and how its next token is drawn from the model's logits."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor

from grammar import Grammar, SchemaError

# A pass of one row spends its time on reading the weights, and takes little longer with so many more.
MOST_GUESSES = 3
# Guesses from a shorter match are wrong too often to pay.
MATCHED_TOKENS = 3

# The tokens that may come next, each with what may follow it. A choice ends where nothing does.
Choices = dict[int, "Choices"]


def choice_tree(choices: list[list[int]]) -> Choices:
    root: Choices = {}
    for choice in choices:
        node = root
        for token in choice:
            node = node.setdefault(token, {})
    return root


@dataclass
class Draft:
    """`tokens` starts as its context."""

    tokens: list[int]
    max_tokens: int
    temperature: float
    top_p: float
    top_k: int
    seed: int
    stop_tokens: list[int]
    choices: Choices | None = None
    # What is left of each choice that is still open, with its weight. Empty where the model alone decides.
    prior: list[tuple[list[int], float]] = field(default_factory=list)
    grammar: Grammar | None = None
    logprobs: list[float] = field(default_factory=list)
    stop: str | None = None
    # Why its schema cannot be honoured.
    fault: str | None = None

    def __post_init__(self) -> None:
        self._take_forced()

    @property
    def longest(self) -> int:
        return len(self.tokens) + self.max_tokens - len(self.logprobs)

    def allowed(self) -> tuple[int, ...]:
        """Empty where any token may come next."""
        return tuple(sorted(self.choices or ()))

    def bias(self) -> list[float]:
        """The log of the largest weight behind each allowed token. A total would favour choices that start alike."""
        largest: dict[int, float] = defaultdict(float)
        for rest, weight in self.prior:
            largest[rest[0]] = max(largest[rest[0]], weight)
        return [math.log(largest[token]) for token in self.allowed()]

    def draw(self) -> float:
        """Depends on the seed and the position alone, and so not on what else is in the batch."""
        return random.Random(self.seed << 32 | len(self.tokens)).random()

    def guess(self) -> list[int]:
        """What followed its last few tokens when they last occurred, as a reply that copies is likely to go on."""
        tokens, last = self.tokens, self.tokens[-MATCHED_TOKENS:]
        if self.choices is None:
            for end in range(len(tokens) - 1, MATCHED_TOKENS - 1, -1):
                if tokens[end - 1] == last[-1] and tokens[end - MATCHED_TOKENS : end] == last:
                    return tokens[end : end + min(MOST_GUESSES, self.longest - len(tokens) - 1)]
        return []

    def narrow(self, scores: Tensor) -> None:
        """Applies the prior or the schema to its row of scores."""
        if self.prior:
            bias = scores.new_tensor(self.bias())
            scores[: len(bias)] += bias
        if self.grammar:
            try:
                scores.masked_fill_(self.grammar.forbidden(len(scores)).to(scores.device), -torch.inf)
            except SchemaError as error:
                self.fail(error)

    def fail(self, error: SchemaError) -> None:
        self.stop, self.fault = "end", str(error)

    def take(self, token: int, logprob: float) -> None:
        if self.fault:
            return
        self._append(token, logprob)
        self._take_forced()
        if self.grammar and self.stop is None:
            self.grammar.take([token])

    def _take_forced(self) -> None:
        """A token with no rival has probability 1, and needs no logits."""
        while self.stop is None and len(allowed := self.allowed()) == 1:
            self._append(allowed[0], 0.0)

    def _append(self, token: int, logprob: float) -> None:
        self.tokens.append(token)
        self.logprobs.append(logprob)
        if self.choices is not None:
            self.choices = self.choices[token]
            self.prior = [(rest[1:], weight) for rest, weight in self.prior if rest[0] == token]
            self.stop = None if self.choices else "end"
        elif token in self.stop_tokens:
            self.stop = "end"
        elif len(self.logprobs) >= self.max_tokens:
            self.stop = "length"


def _draw(probabilities: Tensor, draws: list[float], top_p: float, top_k: int) -> Tensor:
    order = None
    if top_k or top_p < 1:
        width = probabilities.shape[1]
        probabilities, order = probabilities.topk(min(top_k or width, width))
        before = probabilities.cumsum(1) - probabilities
        probabilities = probabilities * (before < top_p * probabilities.sum(1, keepdim=True))
    cumulative = probabilities.cumsum(1)
    if not cumulative.is_cpu:
        # A sum in parallel may rise at a token that has no probability.
        cumulative = cumulative.masked_fill(probabilities == 0, 0).cummax(1).values
    # Staying just under the total keeps rounding from reaching past the last possible token.
    points = cumulative.new_tensor(draws)[:, None] * cumulative[:, -1:] * (1 - 1e-6)
    picks = torch.searchsorted(cumulative, points, right=True)
    return picks if order is None else order.gather(1, picks)


def _scores(logits: Tensor, rows: list[int], allowed: list[tuple[int, ...]]) -> Tensor:
    """Each row's logits for its allowed tokens, padded to one width, or for every token if it has no choices."""
    width = max(map(len, allowed))
    if width == 0:
        return logits[rows].float()
    columns = torch.tensor([[*tokens, *[-1] * (width - len(tokens))] for tokens in allowed], device=logits.device)
    scores = logits[torch.tensor(rows, device=logits.device)[:, None], columns]
    return scores.float().masked_fill(columns < 0, -torch.inf)


def extend(drafts: list[Draft], logits: Tensor, rows: list[int]) -> None:
    """Gives each draft a token from its row. Log-probabilities ignore top-p and top-k, as the trainer's do."""
    alike = defaultdict(list)
    for draft, row in zip(drafts, rows, strict=True):
        alike[draft.temperature, draft.top_p, draft.top_k, draft.choices is None].append((draft, row))
    for (temperature, top_p, top_k, _), members in alike.items():
        allowed = [draft.allowed() for draft, _ in members]
        scores = _scores(logits, [row for _, row in members], allowed)
        for index, (draft, _) in enumerate(members):
            if draft.prior or draft.grammar:
                draft.narrow(scores[index])
        logprobs = (scores / (temperature or 1)).log_softmax(1)
        if logprobs[:, 0].isnan().any():
            raise RuntimeError("The model's output is not finite. If it is in training, lower the learning rate.")
        if temperature == 0:
            picks = logprobs.argmax(1, keepdim=True)
        else:
            picks = _draw(logprobs.exp(), [draft.draw() for draft, _ in members], top_p, top_k)
        picked = zip(picks.flatten().tolist(), logprobs.gather(1, picks).flatten().tolist(), strict=True)
        for (draft, _), tokens, (pick, logprob) in zip(members, allowed, picked, strict=True):
            draft.take(tokens[pick] if tokens else pick, logprob)
