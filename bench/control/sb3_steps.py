"""Trains Stable-Baselines3 on CartPole with the given settings, and prints the seconds that learning took."""

import json
import sys
import time

import torch
from stable_baselines3 import DQN, PPO

job = json.loads(sys.argv[1])
given = job["settings"]
torch.set_num_threads(job["threads"])
shared = {
    "policy": "MlpPolicy",
    "env": "CartPole-v1",
    "device": "cpu",
    "seed": 0,
    "learning_rate": given["learningRate"],
    "batch_size": given["batch"],
    "policy_kwargs": {"net_arch": [given["width"]] * given["layers"]},
}
if job["method"] == "dqn":
    model = DQN(
        **shared,
        buffer_size=given["replaySize"],
        learning_starts=given["learnAfter"],
        train_freq=given["updateEvery"],
        target_update_interval=given["updateEvery"],
        tau=given["targetRate"],
        exploration_fraction=given["exploreSteps"] / job["steps"],
        exploration_final_eps=given["leastExploring"],
    )
else:
    model = PPO(**shared, n_steps=given["batch"] * given["rolloutBatches"], n_epochs=given["epochs"])

# The first call pays for imports that PyTorch puts off.
model.learn(2048)
started = time.perf_counter()
model.learn(job["steps"], reset_num_timesteps=False)
print(time.perf_counter() - started)
