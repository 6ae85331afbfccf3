"""Run in a project of any release: `stored_runs.py logits RUN`, or `stored_runs.py check RUN...`."""

import json
import sys
import tomllib
from pathlib import Path

import numpy as np

from my_agent import Agent


def logits_of(run):
    env = tomllib.loads((run / "config.toml").read_text())["env"]
    if env["id"] == "games:Relay":  # whose roles have different spaces
        return [x for player in "abc" for x in _of_a_seat(Agent.load(run, player=player), player)]
    agent = Agent.load(run)
    state = agent.initial_state()
    for step in range(6):
        parts, mask = _observation(env, step)
        decision = agent.step(parts, state, reward=step / 10, mask=mask)
        state = decision.state
    return decision.logits.tolist()


def _of_a_seat(agent, player):
    state, mask = agent.initial_state(), None if player == "c" else np.ones(3)
    for step in range(3):
        decision = agent.step(np.full(1 + (player == "c"), step, np.float32), state, mask=mask)
        state = decision.state
    return decision.logits.tolist()


def _observation(env, step):
    if env["id"] == "envs:Sparse":  # with outliers
        from envs import Sparse

        parts = Sparse(**env["kwargs"]).reset(seed=step)[0]
        parts["observations"]["cue"] *= 10.0**step
        parts["observations"]["planes"] *= 5 * step
        return parts, np.ones(3)
    if env["id"] == "tables:Puzzle":
        from tables import Puzzle

        parts, info = Puzzle(**env["kwargs"]).reset(seed=step)
        return parts, info["action_mask"]
    return {"observations": np.eye(8)[step], "tasks": np.eye(8)[7 - step]}, np.ones(7)


def check(run):
    """It acts as logits.json says, exports, and resumes for one iteration."""
    import onnxruntime

    from my_agent.__main__ import main

    def assert_acts_alike():
        expected = json.loads((run / "logits.json").read_text())
        np.testing.assert_allclose(logits_of(run), expected, atol=1e-5, err_msg=str(run))

    def command(*arguments):
        assert main([*map(str, arguments)]) == 0, arguments

    assert_acts_alike()
    config = (run / "config.toml").read_text()
    player = ["--player", "a"] * (tomllib.loads(config)["env"]["id"] == "games:Relay")
    command("export", run, "--out", run / "policy.onnx", *player)
    outputs = onnxruntime.InferenceSession(run / "policy.onnx").get_outputs()
    assert any(output.name.startswith("action") for output in outputs)

    command("train", "--out", run, "--resume")  # saved anew in today's format, with its own scaling
    assert_acts_alike()
    before = (run / "metrics.jsonl").read_text().splitlines()
    command("train", "--out", run, "--resume", "--steps", json.loads(before[-1])["steps"] + 1)
    assert (run / "metrics.jsonl").read_text().splitlines()[:-1] == before


if __name__ == "__main__":
    job, *runs = sys.argv[1:]
    if job == "check":
        from masked_rnn import start_private_ray

        start_private_ray()  # once for all
    for run in map(Path, runs):
        if job == "check":
            check(run)
        else:
            (run / "logits.json").write_text(json.dumps(logits_of(run)))
