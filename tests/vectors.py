"""Vector envs. Each raises on an illegal action."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

import envs


def copies(num_envs, mode="NextStep", kind="Sync", of="Toy", **kwargs):
    makers = [lambda: getattr(envs, of)(**kwargs)] * num_envs
    return getattr(gym.vector, f"{kind}VectorEnv")(makers, autoreset_mode=mode)


def five_copies(**kwargs):
    return copies(5, **kwargs)


def unlike_rows():
    return gym.vector.SyncVectorEnv([lambda n=n: envs.Levels(n) for n in (1, 2, 6)])


def async_taxis(num_envs):
    """Their method `action_mask` needs an argument."""
    return gym.make_vec("Taxi-v3", num_envs, "async")


def cart_poles(num_envs):
    return gym.make_vec("CartPole-v1", num_envs, "vector_entry_point")


def pool(num_envs, seed=0):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, seed=seed, num_threads=1)


class Recall(gym.vector.VectorEnv):
    """Batched in numpy. An episode shows a cue, and pays 1 for naming it two to five steps later."""

    single_action_space = spaces.Discrete(4)

    def __init__(
        self, num_envs=6, mode="NextStep", source="observation", key="action_mask", fault=""
    ):
        self.num_envs, self._source, self._key, self._fault = num_envs, source, key, fault
        self._mode = AutoresetMode(mode)
        self.metadata = {} if "no mode" in fault else {"autoreset_mode": self._mode}
        parts = {"observations": spaces.Box(0, 1, (4,))}
        parts |= {key: spaces.MultiBinary(4)} if source == "observation" else {}
        self.single_observation_space = spaces.Dict(parts)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._cue, self._left, self._age = np.zeros((3, num_envs), int)
        self._lifetime, self.prize = 0, 1.0
        if source == "method":
            self.action_masks = lambda: self._legal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._begin((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        return self._observe()

    def step(self, actions):
        mode, waits = self._mode, self._left == 0
        assert mode is AutoresetMode.NEXT_STEP or not waits.any(), "a row was not reset"
        is_legal = self._legal[np.arange(self.num_envs), actions] | waits
        assert is_legal.all() or "no mode" in self._fault, "illegal action"
        self._lifetime += 1
        if self._fault == "raises" and self.num_envs > 3 and self._lifetime == 20:
            raise RuntimeError("the simulator broke")
        self._left, self._age = self._left - 1, self._age + 1
        over = self._left == 0
        rewards, final = self.prize * over * (actions == self._cue), {"hit": actions == self._cue}
        if mode is AutoresetMode.SAME_STEP and over.any():
            final = {"final_obs": self._observe()[0], "final_info": final, "_final_info": over}
        self._begin(over if mode is AutoresetMode.SAME_STEP else waits)
        observation, info = self._observe()
        if self._fault == "a nan" and self.num_envs > 1:
            rewards[-1] = np.nan
        rewards = rewards.sum() if self._fault == "one reward" else rewards
        if "costs" in self._fault:
            rewards, final = rewards - 1, {}
        odd = {"ragged": self._age[over], "tuple": tuple(self._age), "shared": np.arange(2.0)}
        return observation, rewards, over, np.zeros_like(over), info | final | odd

    def _begin(self, rows):
        self._cue[rows] = self.np_random.integers(3, size=rows.sum())
        self._left[rows], self._age[rows] = self.np_random.integers(3, 7, rows.sum()), 0

    def _observe(self):
        is_asked = (self._left == 1)[:, None]
        self._legal = np.int8((np.arange(4) < 3) == is_asked)
        if self._fault == "dead end" and self.num_envs > 1:
            self._legal[-1] *= self._age[-1] != 2
        shown = np.eye(4, dtype=np.float32)[self._cue] * (self._age == 0)[:, None]
        observation, info = {"observations": shown}, {}
        if self._source != "method":
            mask = (
                self._legal[0] if self._fault == "one mask" and self.num_envs > 1 else self._legal
            )
            (observation if self._source == "observation" else info)[self._key] = mask
        return observation, info


def six_recalls(**kwargs):
    return Recall(**kwargs)
