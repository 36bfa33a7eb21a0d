"""Runs copies of one Gymnasium environment for src/worlds/gymnasium, and ends when its standard input closes.

Each line of input is a JSON list of calls, `[name, *arguments]`, and each line of output a list of their results.
It runs on any Python that Gymnasium 1.0 does, as it may be the user's own.
"""

from __future__ import annotations

import base64
import importlib
import inspect
import json
import math
import os
import select
import signal
import struct
import sys
import threading
import traceback
import zlib
from typing import Any

from seasoned_info import numbers_in

MOST_OBSERVATIONS = 4096
FRAME_SIDE = 400

# For an environment that has no limit of its own.
USUAL_MAX_STEPS = 1000


class Unusable(Exception):
    """The user asked for something that cannot work."""


def imported(name: str) -> Any:
    """The object named `module:attribute`, or one of Gymnasium's own wrappers."""
    module, _, attribute = name.rpartition(":")
    return getattr(importlib.import_module(module or "gymnasium.wrappers"), attribute)


def png_of(pixels: Any) -> bytes:
    """Pillow would do this, but few environments bring it."""
    height, width, _ = pixels.shape

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


class Copies:
    """Copies of an environment, by their numbers. Each is made when it is first reset."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.gym = importlib.import_module("gymnasium")
        self.np = importlib.import_module("numpy")
        if int(self.gym.__version__.split(".")[0]) < 1:
            raise Unusable(f"It has Gymnasium {self.gym.__version__}, and 1.0 or later is needed.")
        for module in request["imports"]:
            importlib.import_module(module)
        self.request = request
        self.keywords = {"max_episode_steps": request.get("maxSteps"), **request["kwargs"]}
        first = self.make()
        self.adds_frames = "rgb_array" in first.metadata.get("render_modes", ()) and first.render_mode is None
        if self.adds_frames:
            first.close()
            self.keywords["render_mode"] = "rgb_array"
            first = self.make()
        self.envs = {0: first}
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.is_box = isinstance(self.observation_space, self.gym.spaces.Box)
        self.is_discrete = isinstance(self.action_space, self.gym.spaces.Discrete)

    def make(self) -> Any:
        env = self.gym.make(self.request["id"], disable_env_checker=True, **self.keywords)
        for name, keywords in self.request["wrappers"]:
            env = imported(name)(env, **keywords)
            if isinstance(env, self.gym.wrappers.NormalizeObservation):
                raise Unusable(
                    "NormalizeObservation keeps running statistics, which a saved controller would lack. "
                    "Use RescaleObservation, or a wrapper with fixed scales."
                )
        limit = getattr(env.spec, "max_episode_steps", None) or getattr(env.unwrapped, "max_steps", None)
        return env if isinstance(limit, int) else self.gym.wrappers.TimeLimit(env, USUAL_MAX_STEPS)

    def observation_count(self) -> int:
        try:
            count = int(self.gym.spaces.flatdim(self.observation_space))
        except (ValueError, NotImplementedError):
            count = 0
        if not 0 < count <= MOST_OBSERVATIONS:
            raise Unusable(
                f"Its observation is {str(self.observation_space)[:200]}, and a controller takes up to "
                f"{MOST_OBSERVATIONS} numbers. Give it a wrapper that makes them."
            )
        return count

    def actions(self) -> dict[str, Any]:
        space = self.action_space
        if self.is_discrete:
            return {"choices": int(space.n), "low": [int(space.start)], "high": [int(space.start + space.n - 1)]}
        if isinstance(space, self.gym.spaces.Box) and space.is_bounded() and space.dtype.kind == "f":
            return {"low": space.low.ravel().tolist(), "high": space.high.ravel().tolist()}
        raise Unusable(
            f"Its actions are {str(space)[:200]}, and a controller needs a Discrete space, or a Box of floats with "
            "finite bounds. Give it a wrapper that makes one."
        )

    def describe(self) -> dict[str, Any]:
        env = self.envs[0]
        inner, spec = env.unwrapped, env.unwrapped.spec
        described = {"observations": self.observation_count(), "actions": self.actions()}
        env.reset(seed=0)
        env.action_space.seed(0)
        limit = getattr(env.spec, "max_episode_steps", None) or getattr(inner, "max_steps", None)
        return {
            **described,
            "info": list(numbers_in(env.step(env.action_space.sample())[4])),
            "maxSteps": limit if isinstance(limit, int) else USUAL_MAX_STEPS,
            "threshold": spec.reward_threshold,
            "framesASecond": env.metadata.get("render_fps"),
            "renders": env.render_mode == "rgb_array",
            "manual": inspect.cleandoc(type(inner).__doc__ or ""),
        }

    def flat(self, observation: Any) -> Any:
        if not self.is_box:
            observation = self.gym.spaces.flatten(self.observation_space, observation)
        return self.np.asarray(observation, dtype=float).ravel().tolist()

    def reset(self, copy: int, seed: int) -> Any:
        if copy not in self.envs:
            self.envs[copy] = self.make()
        if self.adds_frames:
            # Until a frame is asked for. LunarLander is many times slower while it keeps particles to draw.
            self.envs[copy].unwrapped.render_mode = None
        observation, info = self.envs[copy].reset(seed=seed)
        return self.flat(observation), 0, False, False, numbers_in(info)

    def step(self, copy: int, action: Any) -> Any:
        if not self.is_discrete:
            action = self.np.array(action, dtype=self.action_space.dtype).reshape(self.action_space.shape)
        observation, reward, terminated, truncated, info = self.envs[copy].step(action)
        return self.flat(observation), float(reward), bool(terminated), bool(truncated), info and numbers_in(info)

    def render(self, copy: int) -> dict[str, Any]:
        self.envs[copy].unwrapped.render_mode = "rgb_array"
        pixels = self.np.asarray(self.envs[copy].render())[:, :, :3]
        scale = math.ceil(max(pixels.shape[:2]) / FRAME_SIDE)
        height, width = pixels.shape[0] // scale, pixels.shape[1] // scale
        # A mean keeps thin lines, which taking every other pixel would lose.
        parts = (pixels[y::scale, x::scale][:height, :width] for y in range(scale) for x in range(scale))
        total: Any = sum(part.astype("uint32") for part in parts)
        png = png_of((total // scale**2).astype("uint8"))
        return {"width": width, "height": height, "png": base64.b64encode(png).decode()}


def end_with_parent(pipe: int) -> None:
    """Ends this process and its children once the pipe closes, even within a step. Windows does that unasked."""
    if sys.platform == "win32":
        return
    watcher = select.poll()
    watcher.register(pipe, select.POLLHUP)

    def watch() -> None:
        watcher.poll()
        os.killpg(os.getpgrp(), signal.SIGKILL)

    threading.Thread(target=watch).start()


def failure_of(error: Exception, is_opening: bool) -> dict[str, Any]:
    kind = type(error).__name__
    if is_opening:
        missing = isinstance(error, ImportError) or kind == "DependencyNotInstalled"
        is_worded = isinstance(error, Unusable) or type(error).__module__ == "gymnasium.error"
        return {"error": str(error) if is_worded else f"{kind}: {error}", "missing": missing}
    if str(error).startswith("Out of range float"):
        return {"error": "It gave an observation or a reward that is not a finite number.", "missing": False}
    place = traceback.extract_tb(error.__traceback__)[-1]
    return {"error": f"{kind}: {error} ({place.filename}, line {place.lineno})", "missing": False}


def main() -> None:
    # An environment may print or read, so the pipes move out of its reach.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    end_with_parent(requests.fileno())
    # The user's own modules are found in the working folder, and after any installed package of the same name.
    sys.path[:] = [*(folder for folder in sys.path if folder != os.path.dirname(__file__)), os.getcwd()]
    encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
    copies: Copies | None = None
    with os.fdopen(answers, "wb") as output:
        for line in requests:
            calls = json.loads(line)
            is_opening = copies is None
            try:
                if copies is None:
                    copies = Copies(calls[0][1])
                    answer = encode([copies.describe()])
                else:
                    answer = encode([getattr(copies, name)(*arguments) for name, *arguments in calls])
            except Exception as error:
                answer = encode(failure_of(error, is_opening))
            # A start-up hook may have printed before the pipe was moved, so a mark tells the answers apart.
            output.write(f"\n={answer}\n".encode() if is_opening else f"={answer}\n".encode())
            output.flush()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        # An ordinary exit would wait for the thread that watches the pipe.
        traceback.print_exc()
        os._exit(1)
