"""Environments that a user might register, each of which does one odd thing."""

import os
import subprocess
import sys
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    """Pays its action, and shows its count of steps."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}

    def __init__(self, actions="discrete", observations="dict", ends=None, fault=None, at=0, render_mode=None):
        self.action_space = {
            "discrete": spaces.Discrete(3, start=-1),
            "box": spaces.Box(np.float32([0, -4]), np.float32([10, -2])),
            "unbounded": spaces.Box(-np.inf, np.inf),
            "several": spaces.MultiDiscrete([2, 2]),
        }[actions]
        self.observation_space = {
            "dict": spaces.Dict(count=spaces.Box(0, 1000), parity=spaces.Discrete(2)),
            "image": spaces.Box(0, 255, (96, 96, 3), np.uint8),
            "list": spaces.Sequence(spaces.Discrete(2)),
        }[observations]
        self.ends, self.fault, self.at, self.render_mode, self.total = ends, fault, at, render_mode, 0

    def observe(self):
        return {"count": np.float32([self.count]), "parity": self.count % 2}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        print("=[1]")
        self.count += 1
        self.total += 1
        if self.total == self.at:
            self.misbehave()
        info = {"pid": os.getpid(), "parts": {"odd": np.bool_(self.count % 2), "pair": np.arange(2)}, "name": "toy"}
        if self.count == 1:
            info["first"] = 7
        reward = np.nan if self.fault == "nan" and self.total >= self.at else np.sum(action)
        return self.observe(), reward, self.count == self.ends, False, info

    def misbehave(self):
        if self.fault == "raise":
            raise ValueError("the wheel came off")
        if self.fault == "exit":
            sys.exit("no more")
        if self.fault == "die" and not os.path.exists(os.environ["TOY_MARK"]):
            open(os.environ["TOY_MARK"], "w").close()
            print("out of fuel", file=sys.stderr)
            os._exit(3)
        if self.fault == "hang":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            with open(os.environ["TOY_MARK"], "w") as mark:
                mark.write(f"[{os.getpid()}, {child.pid}]")
            time.sleep(600)

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((20, 30, 3), (200, 100, self.count), np.uint8)


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


gymnasium.register("Toy-v0", Toy, max_episode_steps=5, reward_threshold=5)
