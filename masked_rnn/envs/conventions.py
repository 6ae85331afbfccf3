"""Bring an env to Gymnasium's calling convention, and leave the user's objects as they are."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym

_NONE = object()


def modernised(env: Any) -> gym.Env:
    return _Adapter(env)


def layers(env: Any) -> Iterator[Any]:
    """Each wrapper from the outside in, and then the env itself."""
    yield env
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield (env := env.env)


def innermost(env: Any) -> Any:
    """Not always `unwrapped`: that of Jumanji's wrapper is a stateless env of another kind."""
    while getattr(env, "unwrapped", env) is not env and hasattr(env, "env"):
        env = env.env
    return env


def owner_of(env: Any, name: str) -> Any:
    """The layer that has this attribute itself, or None. A wrapper may only pass on reads."""
    own = (layer for layer in (*layers(env), innermost(env)) if not isinstance(layer, _Adapter))
    return next((x for x in own if inspect.getattr_static(x, name, _NONE) is not _NONE), None)


def as_its_owner_knows_it(env: Any) -> Any:
    """The env itself, or with wrappers of the user's, something that has the attributes of all."""
    inside = innermost(env)
    own = (
        layer for layer in layers(env) if layer is not inside and not isinstance(layer, _Adapter)
    )
    is_bare = all(type(layer).__module__.startswith("gymnasium.") for layer in own)
    return inside if is_bare else _Layers(env)


class _Layers:
    """Gymnasium's wrappers pass on no attributes."""

    def __init__(self, env: Any) -> None:
        self._outermost = env

    def __getattr__(self, name: str) -> Any:
        if name == "_outermost" or name.startswith("__"):  # while it is being copied
            raise AttributeError(name)
        owner = owner_of(self._outermost, name)
        return getattr(innermost(self._outermost) if owner is None else owner, name)


class _Adapter(gym.Wrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(gym.Env())  # it would refuse an env that is no subclass
        self.env = env
        self._inside = None if (inside := innermost(env)) is env else _Adapter(inside)
        self._displaced: dict[str, Any] | None = None  # while it stands in
        self._may_be_old = {"reset", "step"}
        parameters = inspect.signature(env.reset).parameters
        takes_anything = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self._unwanted = set() if takes_anything else {"seed", "options"} - set(parameters)

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # while it is being copied
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "_unwanted" not in vars(self):
            super().__setattr__(name, value)
        else:  # from wrap_env of custom.py
            setattr(self.env, name, value)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, **kwargs: Any) -> tuple[Any, Any]:
        """Gymnasium's checker warns unless it finds the name `kwargs` here."""
        env: Any = self.env
        if kwargs.get("seed") is not None and "seed" in self._unwanted:
            env.np_random = gym.utils.seeding.np_random(kwargs["seed"])[0]
            if callable(getattr(env, "seed", None)):
                env.seed(kwargs["seed"])
        result = self._call("reset", **{k: kwargs[k] for k in kwargs.keys() - self._unwanted})
        if not _has_info(result, env.observation_space):
            return result, {}
        if result[1] is not None and not self._unwanted:
            self._may_be_old.discard("reset")
        return result[0], result[1] or {}

    def step(self, action: Any) -> Any:
        if not (self._may_be_old or self._inside and self._inside._may_be_old):
            return self.env.step(action)
        result = self._call("step", action)
        if len(result) != 4:
            self._may_be_old.discard("step")
            return result
        observation, reward, done, info = result
        truncated = bool(info and info.get("TimeLimit.truncated"))
        return observation, reward, False if truncated else done, truncated, info

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Wrappers pass `seed` and expect `info`, so an adapter stands in for the env inside them.

        It does so only while their code runs, and until the env has shown that it needs none.
        """
        if self._displaced is not None:
            adapter = self
        elif self._inside and self._inside._may_be_old:
            adapter = self._inside
        else:
            return getattr(self.env, name)(*args, **kwargs)
        adapter._change_places()
        try:
            return getattr(self.env, name)(*args, **kwargs)
        finally:
            adapter._change_places()

    def _change_places(self) -> None:
        attributes = vars(self.env)
        present = {name: attributes.pop(name) for name in attributes.keys() & {"reset", "step"}}
        if self._displaced is None:
            attributes.update(present, **{name: getattr(self, name) for name in self._may_be_old})
            self._displaced = present
        else:
            attributes.update(self._displaced)
            self._displaced = None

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
