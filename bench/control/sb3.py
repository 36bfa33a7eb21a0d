"""Trains Stable-Baselines3 with Seasoned's settings, and prints its figures as JSON. bench/lib/sb3.ts gives the job."""

import json
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

job = json.loads(sys.argv[1])
given = job["settings"]


def rate(remaining: float) -> float:
    done = min((1 - remaining) * job["steps"] / given["settleSteps"], 1) if given["settleSteps"] else 0
    return float(given["learningRate"] * (1 - 0.95 * done))


def make_model() -> Any:
    shared = {
        "policy": "MlpPolicy",
        "env": make_vec_env(job["id"], job["copies"], env_kwargs={"disable_env_checker": True, "render_mode": None}),
        "device": "cpu",
        "seed": job["seed"] * job["copies"],
        "learning_rate": rate,
        "gamma": given.get("discount", 0.99),
        "batch_size": given["batch"],
        "policy_kwargs": {"net_arch": [given["width"]] * given["layers"]},
    }
    if job["method"] == "ppo":
        return PPO(
            **shared,
            n_steps=given["batch"] * given["rolloutBatches"] // job["copies"],
            n_epochs=given["epochs"],
            gae_lambda=given["traceDecay"],
            ent_coef=given["entropyWeight"],
        )
    replay = {
        "buffer_size": given["replaySize"],
        "learning_starts": given["learnAfter"],
        "train_freq": given["updateEvery"],
        "tau": given["targetRate"],
    }
    if job["method"] == "sac":
        return SAC(**shared, **replay)
    return DQN(
        **shared,
        **replay,
        target_update_interval=given["updateEvery"],
        exploration_fraction=given["exploreSteps"] / job["steps"],
        exploration_final_eps=given["leastExploring"],
    )


def score(model: Any, seeds: list[int]) -> float:
    """The mean return of its greedy actions, from these starts."""
    envs = [gymnasium.make(job["id"]) for _ in seeds]
    playing = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)}
    total = 0.0
    while playing:
        actions, _ = model.predict(np.array(list(playing.values())), deterministic=True)
        for env, action in zip(list(playing), actions, strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / len(seeds)


class Validation(BaseCallback):  # type: ignore[misc]
    """Notes when the validation score first reaches the target. Scoring is left out of `seconds`."""

    def __init__(self, goal: dict[str, Any]) -> None:
        super().__init__()
        self.goal, self.due = goal, goal["every"]
        self.reached: dict[str, float] | None = None
        self.started = time.process_time()

    def seconds(self) -> float:
        return time.process_time() - self.started

    def check(self) -> None:
        steps, seconds = self.model.num_timesteps, self.seconds()
        if self.reached or steps < self.due:
            return
        self.due += self.goal["every"]
        if score(self.model, self.goal["validation"]) >= self.goal["target"]:
            self.reached = {"steps": steps, "seconds": seconds}
        self.started = time.process_time() - seconds

    def _on_step(self) -> bool:
        return True

    _on_rollout_start = _on_training_end = check


torch.set_num_threads(job["threads"])
model = make_model()
if "goal" in job:
    validation = Validation(job["goal"])
    model.learn(job["steps"], callback=validation)
    figures = {"seconds": validation.seconds(), "reached": validation.reached}
    print(json.dumps({**figures, "score": score(model, job["goal"]["test"])}))
else:
    # The first call pays for imports that PyTorch puts off.
    model.learn(job["warmUp"])
    started = time.perf_counter()
    model.learn(job["steps"], reset_num_timesteps=False)
    print(json.dumps({"wallSeconds": time.perf_counter() - started}))
