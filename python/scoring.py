"""Log-probabilities and entropies from logits, and the way back from their derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

# Rows of the vocabulary are large, so few are expanded to fp32 at a time: on a CPU, as many as stay in its cache.
NUMBERS_AT_A_TIME = {"cpu": 2**19, "other": 2**24}
# Finite, so that a ruled-out token's p·log p is 0 and not NaN.
RULED_OUT = -1e30


@dataclass
class Target:
    """The token that follows `node`, and the distribution it was drawn from."""

    node: int
    token: int
    temperature: float
    allowed: list[int] | None = None


class Part:
    """Some targets, all of the whole vocabulary or all with choices. Only the allowed logits are touched."""

    def __init__(self, places: list[int], targets: list[Target], row_of: dict[int, int], device: torch.device) -> None:
        self.places = torch.tensor(places, device=device)
        self._rows = torch.tensor([row_of[target.node] for target in targets], device=device)
        self.temperatures = torch.tensor([[float(target.temperature or 1)] for target in targets], device=device)
        allowed = [target.allowed or [] for target in targets]
        width = max(map(len, allowed))
        padded = [[*tokens, *[-1] * (width - len(tokens))] for tokens in allowed]
        self._columns = torch.tensor(padded, device=device) if width else None
        picks = [[target.allowed.index(target.token) if target.allowed else target.token] for target in targets]
        self.picks = torch.tensor(picks, device=device)

    def tokens_at(self, columns: Tensor) -> Tensor:
        """The tokens that columns of `logprobs` stand for, or -1 where it is padded."""
        return columns if self._columns is None else self._columns.gather(1, columns)

    def logprobs(self, logits: Tensor) -> Tensor:
        if self._columns is None:
            return logits.index_select(0, self._rows).float().div_(self.temperatures).log_softmax(1)
        scaled = logits[self._rows[:, None], self._columns].float() / self.temperatures
        return scaled.masked_fill_(self._columns < 0, RULED_OUT).log_softmax(1)

    def add(self, gradient: Tensor, values: Tensor) -> None:
        """`values` has the shape of `logprobs`. It is zero where that is padded."""
        if self._columns is None:
            gradient.index_add_(0, self._rows, values.to(gradient.dtype))
        else:
            cells = self._rows[:, None] * gradient.shape[1] + self._columns.clamp(min=0)
            gradient.view(-1).index_add_(0, cells.flatten(), values.flatten().to(gradient.dtype))


def _parts(targets: list[Target], nodes: list[int], logits: Tensor) -> Iterator[Part]:
    row_of = {node: row for row, node in enumerate(nodes)}
    numbers = NUMBERS_AT_A_TIME["cpu" if logits.is_cpu else "other"]
    for limited in (False, True):
        places = [place for place, target in enumerate(targets) if bool(target.allowed) == limited]
        width = max((len(targets[place].allowed or ()) for place in places), default=0) or logits.shape[1]
        size = max(numbers // width, 1)
        for some in (places[start : start + size] for start in range(0, len(places), size)):
            yield Part(some, [targets[place] for place in some], row_of, logits.device)


class Scores:
    """`logits` has a row for each of `nodes`. If it carries a graph, that is held until `backward`."""

    def __init__(self, logits: Tensor, nodes: list[int], targets: list[Target]) -> None:
        self._logits = logits
        self._parts = list(_parts(targets, nodes, logits))
        self._chosen, self._entropies = torch.empty(2, len(targets), device=logits.device)
        for part in self._parts:
            logprobs = part.logprobs(logits.detach())
            self._chosen[part.places] = logprobs.gather(1, part.picks).squeeze(1)
            self._entropies[part.places] = -logprobs.exp().mul_(logprobs).sum(1)

    def values(self) -> dict[str, list[float]]:
        if not self._chosen.isfinite().all():
            raise RuntimeError("The model's output is not finite. Lower the learning rate.")
        return {"logprobs": self._chosen.tolist(), "entropies": self._entropies.tolist()}

    def likeliest(self, count: int) -> list[list[dict[str, float]]]:
        """For each target, the tokens that were most likely in its place, the likeliest first."""
        found: list[list[dict[str, float]]] = [[] for _ in range(len(self._chosen))]
        for part in self._parts:
            logprobs = part.logprobs(self._logits.detach())
            top, columns = logprobs.topk(min(count, logprobs.shape[1]))
            rows = zip(part.places.tolist(), part.tokens_at(columns).tolist(), top.exp().tolist(), strict=True)
            for place, tokens, chances in rows:
                pairs = zip(tokens, chances, strict=True)
                found[place] = [{"token": token, "probability": chance} for token, chance in pairs if token >= 0]
        return found

    def backward(self, by_logprob: list[float], by_entropy: list[float]) -> None:
        """By a scaled logit, the log-probability's derivative is [chosen] - p, and the entropy's is -p(log p + H)."""
        weights = self._chosen.new_tensor([by_logprob, by_entropy])
        has_entropy = any(by_entropy)
        gradient = torch.zeros(self._logits.shape, dtype=self._logits.dtype, device=self._logits.device)
        for part in self._parts:
            logprobs = part.logprobs(self._logits.detach())
            of_logprob, of_entropy = weights[:, part.places, None] / part.temperatures
            factor = of_logprob
            if has_entropy:
                factor = factor + of_entropy * (logprobs + self._entropies[part.places, None])
            part.add(gradient, logprobs.exp_().mul_(-factor).scatter_add_(1, part.picks, of_logprob))
        self._logits.backward(gradient)
