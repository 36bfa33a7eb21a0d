"""Runs the gepa package. It asks for each model call in a JSON line, and reads the answer from its input."""

import json
import sys
from typing import Any

import gepa

# The package prints its own log, which must not be taken for a request.
requests, sys.stdout = sys.stdout, sys.stderr


def ask(kind: str, **fields: object) -> Any:
    print(json.dumps({"kind": kind, **fields}), file=requests, flush=True)
    return json.loads(sys.stdin.readline())


class Adapter:
    """Gives the reflection the fields that the package's default adapter does."""

    propose_new_texts = None

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        rows = ask("attempt", ids=batch, prompt=candidate["system"])
        traces = [
            {"Inputs": row["task"], "Generated Outputs": row["reply"], "Feedback": row["feedback"]} for row in rows
        ]
        return gepa.EvaluationBatch(
            outputs=[row["reply"] for row in rows],
            scores=[row["reward"] for row in rows],
            trajectories=traces if capture_traces else None,
        )

    def make_reflective_dataset(self, candidate: object, eval_batch: Any, components_to_update: object) -> object:
        return {"system": eval_batch.trajectories}


class Writer:
    is_spent = False

    def __call__(self, prompt: str) -> str:
        reply: str | None = ask("write", prompt=prompt)
        if reply is None:
            self.is_spent = True
            raise RuntimeError("The writer's tokens are spent.")
        return reply


class Silence:
    def log(self, message: str) -> None:
        pass


job, writer = ask("start"), Writer()
result = gepa.optimize(
    seed_candidate={"system": job["prompt"]},
    trainset=job["train"],
    valset=job["validation"],
    adapter=Adapter(),
    reflection_lm=writer,
    reflection_minibatch_size=job["minibatch"],
    max_metric_calls=job["calls"],
    stop_callbacks=lambda _: writer.is_spent,
    seed=job["seed"],
    logger=Silence(),
)
ask("end", prompt=result.best_candidate["system"], scores=result.val_aggregate_scores)
