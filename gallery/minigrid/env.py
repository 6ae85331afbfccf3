"""MiniGrid's memory task, with a plane of pixels per kind of object and a mask of useful moves."""

from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.constants import OBJECT_TO_IDX

# MiniGrid numbers them 2, 5 and 6, so that a key and a ball look nearly alike to a CNN.
OBJECTS = np.array([OBJECT_TO_IDX[name] for name in ("wall", "key", "ball")])
AHEAD = (3, 5)  # the cell in front of the agent, in its own view


class PlanesAndMask(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(
            image=gym.spaces.Box(0, 1, (7, 7, len(OBJECTS)), np.uint8),
            direction=gym.spaces.Discrete(4),
            action_mask=gym.spaces.MultiBinary(len(Actions)),
        )

    def observation(self, observation: Any) -> dict[str, Any]:
        image = (observation["image"][..., :1] == OBJECTS).astype(np.uint8)
        # The other four actions do nothing in this task.
        mask = np.zeros(len(Actions), np.int8)
        mask[[Actions.left, Actions.right]] = 1
        mask[Actions.forward] = not image[AHEAD].any()
        return {"image": image, "direction": observation["direction"], "action_mask": mask}


def make_env(**kwargs: Any) -> gym.Env:
    return PlanesAndMask(gym.make("MiniGrid-MemoryS7-v0", **kwargs))
