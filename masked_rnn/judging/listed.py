"""Play the instances that the user has listed."""

from collections.abc import Iterator, Sequence

from masked_rnn.envs.instances import Instances
from masked_rnn.errors import warn_once
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import Figures

from .arena import Arena, Keys
from .instances_file import Instance
from .players import Player


class ListedArena(Arena):
    """They all have the same arguments. Of a vector env, each gets a copy with one row."""

    instances = Instances()  # the user has said which they are

    def __init__(
        self, settings: Settings, layout: Layout, listed: Sequence[Instance], max_steps: int | None
    ) -> None:
        self._listed = listed
        super().__init__(settings.with_kwargs(listed[0].kwargs), layout, (0,), max_steps)

    def play(self, player: Player, count: int, watch: object = None) -> Iterator[Figures]:
        for instance, episode in zip(self._listed, self._play_each(player, count), strict=True):
            yield episode | {"gap": instance.gap(episode, self._settings.eval)}
        if self._follows_seeds is False:
            warn_once("The env does not repeat itself from a seed, so a seed names no instance.")

    def _seed(self, keys: Keys) -> int:
        """An episode that the env has failed in is played again, on that same instance."""
        return self._listed[keys[1] - 1].seed
