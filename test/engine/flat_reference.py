"""The slow, obvious reference: stock Transformers and PEFT, one sequence at a time, and the loss left to autograd.

Reads a list of jobs, repeats each one's update, and reports how far the engine's gradient is from its own.
"""

import json
import sys
from itertools import repeat
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

EXACT = {"attn_implementation": "eager", "dtype": torch.float32}


def load(job, folder):
    whole = not (Path(folder) / "adapter_config.json").exists()
    model = AutoModelForCausalLM.from_pretrained(folder if whole else job["model"], **EXACT)
    return (model if whole else PeftModel.from_pretrained(model, folder, is_trainable=True)).eval()


def score(model, generation, advantages, targets):
    """Of each token that had a rival: its log-probability, entropy, sampler's score, advantage and cross-entropy."""
    context, tokens, choices = generation["context"], generation["tokens"], generation.get("choices")
    logits = model(input_ids=torch.tensor([context + tokens]), use_cache=False).logits[0, len(context) - 1 : -1]
    for position, (token, advantage, target) in enumerate(zip(tokens, advantages, targets, strict=False)):
        allowed = list(range(logits.shape[1]))
        if choices:
            allowed = sorted({choice[position] for choice in choices if choice[:position] == tokens[:position]})
        if len(allowed) > 1:
            policy = torch.distributions.Categorical(logits=logits[position, allowed] / generation["temperature"])
            logprob = policy.log_prob(torch.tensor(allowed.index(token)))
            soft = [(allowed.index(one["token"]), one["probability"]) for one in target if one["token"] in allowed]
            cross = -sum((chance * policy.logits[index] for index, chance in soft), torch.tensor(0.0))
            given = torch.tensor([generation["logprobs"][position], advantage])
            yield torch.stack([logprob, policy.entropy(), *given, cross])


def scores(model, row):
    advantages = iter(row["advantage"]) if isinstance(row["advantage"], list) else repeat(row["advantage"])
    targets = iter(row["softTargets"]) if "softTargets" in row else repeat([])
    return torch.stack([token for turn in row["generations"] for token in score(model, turn, advantages, targets)]).T


def token_losses(settings, row, current, old, initial):
    logprob, entropy, sampled, advantage, cross_entropy = current
    ratio, advantage = (logprob - old).clamp(-20, 20).exp(), advantage.detach()
    if "behaviourLogprob" in row:
        advantage = advantage * (old.sum() - row["behaviourLogprob"]).exp().clamp(max=settings.get("importanceCap", 2))
    policy = torch.max(-advantage * ratio, -advantage * ratio.clamp(1 - settings["clipLow"], 1 + settings["clipHigh"]))
    if "dualClip" in settings:
        policy = torch.where(advantage < 0, policy.clamp(max=-advantage * settings["dualClip"]), policy)
    if "importanceCap" in settings and "behaviourLogprob" not in row:
        policy = policy * (old - sampled.detach()).exp().clamp(max=settings["importanceCap"])
    if "softTargets" in row:
        policy = advantage * cross_entropy
    gap = (initial - logprob).clamp(-20, 20)
    kl = (gap.exp() - gap - 1).clamp(max=10)
    return policy + settings["klWeight"] * kl - row.get("entropyWeight", settings["entropyWeight"]) * entropy


def aggregate(losses, aggregation):
    if aggregation == "token-mean":
        return torch.cat(losses).mean()
    return torch.stack([row.mean() if aggregation == "seq-mean-token-mean" else row.sum() for row in losses]).mean()


def check(job):
    settings, rows = job["settings"], job["rows"]
    model = load(job, f"{job['before']}/weights")
    with torch.no_grad():
        first = AutoModelForCausalLM.from_pretrained(job["model"], **EXACT).eval()
        initial = [scores(first, row)[0] for row in rows]
        old = [scores(model, row) for row in rows]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights)
    optimizer.load_state_dict(torch.load(f"{job['before']}/optimizer.pt"))
    size = settings.get("rowsPerUpdate", len(rows))
    for start in range(0, len(rows), size):
        batch = range(start, min(start + size, len(rows)))
        losses = [token_losses(settings, rows[i], scores(model, rows[i]), old[i][0], initial[i]) for i in batch]
        optimizer.zero_grad()
        aggregate(losses, settings["aggregation"]).backward()
        optimizer.step()

    # With beta1 = 0, Adam's first moment is the last gradient.
    state = torch.load(f"{job['after']}/optimizer.pt")["state"]
    expected = torch.cat([weight.grad.flatten() for weight in weights])
    found = torch.cat([state[index]["exp_avg"].flatten() for index in range(len(weights))])
    return {
        "gradientError": ((found - expected).norm() / expected.norm()).item(),
        "samplerError": max((row[0] - row[2]).abs().max().item() for row in old),
    }


print(json.dumps([check(job) for job in json.loads(Path(sys.argv[1]).read_text())]))
