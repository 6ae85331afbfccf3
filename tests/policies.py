"""For the contract suite: the project under test, and its stored policies."""

import os

import masked_rnn
from masked_rnn.default import default_project
from masked_rnn.storage.checkpoint import Checkpoint
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.storage.run import Run
from masked_rnn.survey import survey_env
from masked_rnn.testing.examples import scrambled_network

from helpers import ENVS

BACK_END = os.environ.get("BACK_END", "torch-new")  # RLlib binds its framework once in a process
IS_OLD_STACK = BACK_END != "torch-new"
PROJECT = default_project(BACK_END)
STUB = "stub.py:make_env"  # a generated env.py, outside its package


class Agent(masked_rnn.Agent):
    project = PROJECT


def load_policy(run):
    return StoredPolicy.load(PROJECT, run)


def load_checkpoint(run):
    return Checkpoint.load(run / "checkpoint", load_policy(run).layout)


def store_policy(folder, env="Toy", more=None, **kwargs):
    """With scrambled weights, and without Ray."""
    env_id = env if ":" in env else f"{ENVS}:{env}"
    overrides = {"env.id": env_id, "env.kwargs": kwargs, **(more or {})}
    settings = masked_rnn.load_settings(PROJECT, overrides=overrides)
    survey = survey_env(settings)
    network = scrambled_network(PROJECT, survey.layout.network_spec(settings))
    weights = PROJECT.framework.get_weights(network)
    StoredPolicy(settings, survey.layout, weights, survey.statistics).save(folder / "policy")
    Run(folder).write_config(settings)
    return Agent.load(folder, seed=0)
