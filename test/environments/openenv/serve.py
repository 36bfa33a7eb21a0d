"""Three small environments on OpenEnv's own server. Prints its port."""

import random
import socket
from typing import Literal

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation


class Move(Action):
    way: Literal["left", "right"]


class Jump(Action):
    by: int


class Sight(Observation):
    text: str


class Line(Environment):
    """Its server allows one session, as is the default."""

    state = State()

    def reset(self, seed=None, reach=1, **_):
        self.gap = random.Random(seed).choice([-reach, reach])
        return Sight(text=f"The goal is {self.gap} away.", metadata={"secret": "hidden"})

    def step(self, action, **_):
        by = action.by if isinstance(action, Jump) else {"left": -1, "right": 1}[action.way]
        if by == 13:
            raise RuntimeError("Unlucky.")
        self.gap -= by
        return Sight(text=f"The goal is {self.gap} away.", done=self.gap == 0, reward=1 if self.gap == 0 else -0.25)


class Safe(MCPEnvironment):
    state = State()

    def __init__(self):
        mcp = FastMCP("safe")

        @mcp.tool
        def dial(code: int) -> str:
            """Tries a code."""
            self.is_open = code == 7
            return "Open." if self.is_open else "Shut."

        super().__init__(mcp)

    def reset(self, **_):
        self.is_open = False
        return Observation()

    def _step_impl(self, action, **_):
        raise NotImplementedError

    async def step_async(self, action, **options):
        seen = await super().step_async(action, **options)
        seen.done = seen.reward = self.is_open
        return seen


app = FastAPI()
app.mount("/walk", create_fastapi_app(Line, Move, Sight))
app.mount("/jump", create_fastapi_app(Line, Jump, Sight))
app.mount("/safe", create_fastapi_app(Safe, CallToolAction, CallToolObservation))
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
