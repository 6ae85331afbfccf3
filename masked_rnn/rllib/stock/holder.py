"""What the three models share: a project's network, built from options and spaces."""

from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium as gym

from masked_rnn.default import default_project
from masked_rnn.errors import UserError
from masked_rnn.project import BackEnd, Project
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spec import NetworkSpec

from .options import read_options


class NetworkHolder:
    project: ClassVar[Project | None] = None  # a subclass may name a project's `config.PROJECT`
    back_end: ClassVar[BackEnd]
    settings: Settings
    layout: Layout

    def make_network(self, spec: NetworkSpec) -> Any:
        """A subclass may give a `BaseNetwork` of its own."""
        return self.settings.project.network(spec)

    def _read_options(
        self, options: Mapping[str, Any], observation_space: gym.Space, action_space: gym.Space
    ) -> NetworkSpec:
        project = self.project or default_project(self.back_end)
        if project.framework_name != self.back_end.partition("-")[0]:
            raise UserError(f"Its project is for {project.framework_name}, and the model is not.")
        if project.custom.LOSSES:
            raise UserError("RLlib's own learners would pass over the LOSSES of its project.")
        self.settings, self.layout = read_options(project, options, observation_space, action_space)
        if (feature := self.layout.new_stack_feature()) and self.back_end != "torch-new":
            raise UserError(f"{feature} needs MaskedRecurrentModule, on RLlib's new API stack.")
        can_tell = self.back_end == "torch-new" and self._remembers
        if options.get("empty_mask") == "error" and not can_tell:
            raise UserError(
                'empty_mask "error" needs MaskedRecurrentModule with a memory, since an episode\'s '
                "last mask may be empty. Leave it out, and let `doctor` examine the env."
            )
        return self.layout.network_spec(self.settings)

    @property
    def _remembers(self) -> bool:
        return self.settings.model.core != "none" or self.layout.prev_action
