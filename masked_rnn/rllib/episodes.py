"""Whether code of the user's own looks at RLlib's episodes."""

from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

_HOOKS = (
    "on_episode_created",
    "on_episode_start",
    "on_episode_step",
    "on_episode_end",
    "on_sample_end",
    "on_postprocess_trajectory",
)


def episode_reader(config: Any) -> str | None:
    """The first callback or connector that does, if any."""
    classes = force_list(config.callbacks_class)
    for hook in _HOOKS:
        overridden = any(
            getattr(c, hook, None) is not getattr(RLlibCallback, hook) for c in classes
        )
        if overridden or getattr(config, f"callbacks_{hook}", None):
            return f"the callback {hook}"
    for name in ("env_to_module", "module_to_env", "learner"):
        has_defaults = getattr(config, f"add_default_connectors_to_{name}_pipeline")
        if getattr(config, f"_{name}_connector") or not has_defaults:
            return "a custom connector"
    return None
