"""The job shop of JSSEnv (Tassel et al. 2021), which also reports its schedule at the end."""

from importlib import resources
from typing import Any

from JSSEnv.envs import JssEnv


class JobShop(JssEnv):
    def __init__(self, instance: str = "ta01") -> None:
        super().__init__({"instance_path": resources.files("JSSEnv.envs") / "instances" / instance})

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        observation, reward, is_over, truncated, info = super().step(action)
        if is_over:  # each array has a row for each job, and a column for each of its operations
            machines, durations = self.instance_matrix.transpose(2, 0, 1)
            info = {
                "makespan": (self.solution + durations).max(),
                "starts": self.solution,
                "durations": durations,
                "machines": machines,
            }
        return observation, reward, is_over, truncated, info
