"""For the contract suite: a stored policy with scrambled weights, made without Ray."""

from my_agent import Agent
from my_agent.network.weights import get_weights
from my_agent.settings import load_settings
from my_agent.storage.policy import StoredPolicy
from my_agent.wrapping.survey import survey_env

from helpers import ENVS
from invariants import scrambled_network


def store_policy(folder, env="Toy", more=None, **kwargs):
    env_id = env if ":" in env else f"{ENVS}:{env}"
    settings = load_settings(
        "config.toml", {"env.id": env_id, "env.kwargs": kwargs, **(more or {})}
    )
    survey = survey_env(settings)
    weights = get_weights(scrambled_network(survey.layout.network_spec(settings)))
    StoredPolicy(settings, survey.layout, weights, survey.statistics).save(folder / "policy")
    return Agent.load(folder, seed=0)
