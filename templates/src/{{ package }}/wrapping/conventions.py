"""Bring an env to Gymnasium's calling convention, and leave the user's objects as they are."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym

_ADDED_BY_MAKE = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.TimeLimit,
)


def modernised(env: Any) -> gym.Env:
    *wrappers, inner = layers(env)
    adapter = _Adapter(inner)
    if not wrappers:
        return adapter
    if not (adapter.unwanted or all(type(wrapper) in _ADDED_BY_MAKE for wrapper in wrappers)):
        return _Adapter(env)
    # Wrappers pass `seed` and expect `info`, so copies of them go around the adapter.
    wrapped: gym.Env = adapter
    for wrapper in reversed(wrappers):
        twin = object.__new__(type(wrapper))  # copy.copy trips over a wrapper's own __getattr__
        vars(twin).update(vars(wrapper), env=wrapped)
        wrapped = twin
    return _Adapter(wrapped)


def layers(env: Any) -> Iterator[Any]:
    """Each wrapper from the outside in, and then the env itself."""
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)


class _Adapter(gym.Wrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(gym.Env())  # it would refuse an env that is no subclass
        self.env = env
        parameters = inspect.signature(env.reset).parameters
        takes_anything = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.unwanted = set() if takes_anything else {"seed", "options"} - set(parameters)

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # while it is being copied
            raise AttributeError(name)
        return getattr(self.env, name)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, **given: Any) -> tuple[Any, Any]:
        env: Any = self.env
        if given.get("seed") is not None and "seed" in self.unwanted:
            env.np_random = gym.utils.seeding.np_random(given["seed"])[0]
            if callable(getattr(env, "seed", None)):
                env.seed(given["seed"])
        result = env.reset(**{k: v for k, v in given.items() if k not in self.unwanted})
        if _has_info(result, env.observation_space):
            return result[0], result[1] or {}
        return result, {}

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if len(result) != 4:
            return result
        observation, reward, done, info = result
        truncated = bool(info and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _has_info(result: Any, space: gym.Space) -> bool:
    if not (isinstance(result, tuple) and len(result) == 2):
        return False
    if isinstance(space, gym.spaces.Tuple) and len(space) == 2:
        second = space[1]
        if isinstance(second, gym.spaces.Dict) and isinstance(result[1], Mapping):
            return set(result[1]) != set(second.keys())
    return result[1] is None or isinstance(result[1], Mapping)
