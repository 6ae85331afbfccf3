"""Step many envs, and check, pack and normalise what they give all at once."""

import numpy as np

from ..wrapping.packing import LARGEST
from .training_env import TrainingEnv


class EnvBatch:
    """Gives exactly what each `TrainingEnv` would, and keeps its tally with the first of them.

    As in Gymnasium's vector envs, an env that is done spends the next tick on its reset.
    """

    def __init__(self, envs: list[TrainingEnv], observations: np.ndarray) -> None:
        """`observations` are from a reset of `envs`."""
        self._lead, self._envs = envs[0], [env.inner for env in envs]
        self._packer, self._actions = self._envs[0].packer, self._envs[0].layout.actions
        self._low = np.stack([env.packer.low for env in self._envs])
        self._high = np.stack([env.packer.high for env in self._envs])
        self._returns = np.zeros(len(envs))
        self.observations = observations
        self.done = np.zeros(len(envs), bool)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the scaled rewards and `terminated`, and renews `observations` and `done`."""
        lead, stepped = self._lead, ~self.done
        lead.tally.illegal_actions += self._count_illegal(actions, stepped)
        env_actions = self._actions.many_to_env(actions)
        for env, steps, action in zip(self._envs, stepped.tolist(), env_actions, strict=True):
            if steps:
                env.advance(action)
            else:
                env.restart()

        try:
            vectors, rewards = self._observe_together(actions, stepped)
        except Exception:
            # One by one is slower, but accepts more forms of input and names any fault.
            steps = zip(self._envs, actions, stepped, strict=True)
            vectors = np.stack([env.observe(action if s else None) for env, action, s in steps])
            rewards = np.array([env.reward for env in self._envs])
        terminated = np.array([env.terminated for env in self._envs])
        self.done = terminated | np.array([env.truncated for env in self._envs])
        self.observations = lead.normalizer.observation(vectors)
        if not lead.training:
            return rewards, terminated

        self._returns = stepped * (self._returns + rewards)
        lead.recorder.record_many(vectors, rewards, stepped)
        lead.tally.steps += int(np.count_nonzero(stepped))
        for index in self.done.nonzero()[0]:
            lead.tally.episodes.append((self._returns[index], self._envs[index].steps))
        return lead.normalizer.reward(rewards), terminated

    def _observe_together(
        self, actions: np.ndarray, stepped: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Raises unless everything is valid and in its most usual form."""
        envs, packer = self._envs, self._packer
        vectors = np.zeros(self._low.shape)
        for leaf, slot in packer.slots:
            values = [env.observation for env in envs]
            for key in leaf.path:
                values = [value[key] for value in values]
            array = _stack(values, leaf.shape, whole=leaf.kind in ("categories", "bits"))
            array = array.transpose(0, 2, 3, 1) if leaf.channels_first else array
            vectors[:, slot] = array.reshape(len(envs), -1)
        rewards = _stack([env.reward for env in envs], ()).astype(np.float64)
        valid = ((vectors >= self._low) & (vectors <= self._high)).all()
        valid &= np.abs(rewards).max() <= LARGEST

        if self._actions.choices:
            found = [e.masks.find(e.observation, e.info, e.terminated or e.truncated) for e in envs]
            masks = _stack(found, (sum(self._actions.choices),))
            legal = vectors[:, packer.mask_slot] = masks == 1
            valid &= np.count_nonzero(legal) == np.count_nonzero(masks)
            valid &= np.logical_or.reduceat(legal, self._actions.offsets, axis=1).all()
        if not valid:
            raise ValueError
        packer.pack_previous(vectors, actions, rewards)
        vectors[~stepped, packer.action_slot] = 0
        return vectors, rewards

    def _count_illegal(self, actions: np.ndarray, stepped: np.ndarray) -> int:
        if not self._actions.choices:
            return 0
        columns = actions.reshape(len(actions), -1) + self._actions.offsets
        masks = self.observations[:, self._packer.mask_slot]
        legal = masks[np.arange(len(masks))[:, None], columns].all(axis=1)
        return int(np.count_nonzero(stepped & ~legal))


def _stack(values: list, shape: tuple[int, ...], whole: bool = False) -> np.ndarray:
    array = np.array(values)
    if array.shape[1:] != shape or array.dtype.kind not in ("biu" if whole else "biuf"):
        raise ValueError
    return array
