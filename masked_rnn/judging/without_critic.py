"""Settings and a layout that read nothing of `env.critic_keys`, so that the env may lack those."""

from typing import Any

from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import as_path, changed, entries, is_within


def acting_layout(layout: Layout) -> Layout:
    return changed(layout.for_acting(), others=tuple(map(Layout.for_acting, layout.others)))


def without_critic(settings: Settings) -> Settings:
    env = settings.env
    if not env.critic_keys:
        return settings
    hidden = [tuple(map(str, as_path(key))) for key in env.critic_keys]

    def is_seen(path: Any) -> bool:
        return not any(is_within(tuple(map(str, path)), root) for root in hidden)

    def pruned(table: dict[str, Any], *path: str) -> dict[str, Any]:
        return {
            key: pruned(inner, *path, key) if isinstance(inner, dict) else inner
            for key, inner in table.items()
            if any(is_seen(names) for names, _ in entries(inner, (*path, key)))
        }

    changes = {
        "critic_keys": (),
        "ignore_keys": (*env.ignore_keys, *env.critic_keys),
        "set_keys": tuple(key for key in env.set_keys if is_seen(as_path(key))),
        "present_keys": pruned(env.present_keys),
        "set_columns": pruned(env.set_columns),
        "channels_first": {},  # it may name the critic's image, and the policy has its own axes
    }
    return settings.model_copy(update={"env": env.model_copy(update=changes)})
