"""A reward that Seasoned evolved, as a Gymnasium wrapper. It needs `pip install gymnasium quickjs-ng`.

    env = make()                # the environment as the run had it, with this reward
    env = EvolvedReward(env)    # or one of your own, with the same observations and actions

No person wrote PROGRAM. It is JavaScript that Python never executes: QuickJS interprets it, with no files, network or
clock, and with limits on its memory and time.
"""

from __future__ import annotations

import importlib
import json
import math
import random
from typing import Any

import gymnasium
import numpy as np
import quickjs
from seasoned_info import numbers_in

PROGRAM = ""

RUN = json.loads("{}")

SECONDS_A_CALL = 5

# It makes the program's clock vanish and its draws repeat, and lets nothing but text in or out.
HARNESS = """(factory, seed) => {
  const { parse, stringify } = JSON;
  delete globalThis.Date;
  delete globalThis.performance;
  Math.random = () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 4294967296;
  const reward = factory();
  return (json) => stringify(reward(parse(json), null)) ?? 'null';
}"""


class RewardError(RuntimeError):
    """The program threw, broke a limit, or returned no finite reward."""


class EvolvedReward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):  # type: ignore[misc]
    """Pays the program's total. `info` gains its `reward_components`, and the environment's `original_reward`."""

    def __init__(self, env: Any) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self._draws = random.Random()
        self._context: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._draws.seed(int(seed))
        # As in training, the program starts afresh in each episode.
        self._context = quickjs.Context()
        self._context.set_memory_limit(RUN["megabytes"] * 2**20)
        self._context.set_time_limit(SECONDS_A_CALL)
        self._run(f"const $pay = ({HARNESS})({PROGRAM}, {self._draws.getrandbits(32)});")
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        flat = gymnasium.spaces.flatten(self.observation_space, observation)
        facts = {
            **dict.fromkeys(RUN["facts"], 0),
            **numbers_in(info),
            **{f"observation{place}": float(value) for place, value in enumerate(flat)},
            **self._action_facts(action),
            "reward": float(reward),
            "terminated": int(terminated),
            "truncated": int(truncated),
        }
        answer = self._run(f"$pay({json.dumps(json.dumps(facts))})")
        try:
            paid = json.loads(answer)
            total = float(paid["total"])
            components = {name: float(value) for name, value in paid["components"].items()}
        except (AttributeError, KeyError, TypeError, ValueError):
            total = math.nan
        if not math.isfinite(total):
            raise RewardError(f"The reward program returned {str(answer)[:200]}.")
        gained = {"reward_components": components, "original_reward": reward}
        return observation, total, terminated, truncated, {**info, **gained}

    def __getstate__(self) -> dict[str, Any]:
        """An interpreter cannot be copied, so a copy of this must be reset."""
        return {**self.__dict__, "_context": None}

    def _action_facts(self, action: Any) -> dict[str, float]:
        """The program knows actions as counted from 0, or as running from -1 to 1."""
        space = self.action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            return {"action": int(action) - int(space.start)}
        shares = 2 * (np.asarray(action, dtype=float).reshape(space.shape) - space.low) / (space.high - space.low) - 1
        return {f"action{place}": float(share) for place, share in enumerate(np.nan_to_num(shares).clip(-1, 1).flat)}

    def _run(self, code: str) -> Any:
        if self._context is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        try:
            return self._context.eval(code)
        except quickjs.JSException as error:
            raise RewardError(f"The reward program failed: {str(error)[:400]}") from None


def make(**keywords: Any) -> EvolvedReward:
    """The run's environment, with its wrappers and this reward. The keywords go to `gymnasium.make`."""
    for module in RUN["imports"]:
        importlib.import_module(module)
    env = gymnasium.make(RUN["id"], **{"max_episode_steps": RUN.get("maxSteps"), **RUN["kwargs"], **keywords})
    for name, given in RUN["wrappers"]:
        module, _, attribute = name.rpartition(":")
        env = getattr(importlib.import_module(module or "gymnasium.wrappers"), attribute)(env, **given)
    if not (getattr(env.spec, "max_episode_steps", None) or isinstance(getattr(env.unwrapped, "max_steps", None), int)):
        env = gymnasium.wrappers.TimeLimit(env, 1000)  # The run cut endless episodes here too.
    return EvolvedReward(env)
