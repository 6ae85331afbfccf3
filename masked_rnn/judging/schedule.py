"""When `[eval]` plays, and how many episodes."""

from masked_rnn.envs.survey import Survey
from masked_rnn.errors import warn_once
from masked_rnn.settings import Settings

from .opponents import sides_of

_EVERY_STEPS, _EPISODES = 25_000, 100  # as a project for games has them
_TRAINED_PER_JUDGED = 10  # steps
_FEWEST_EPISODES, _FEWEST_TIMES = 10, 3  # as far as the run can pay for them


class Schedule:
    """In a game, the default count is an upper limit: an episode may take a whole batch of steps."""

    def __init__(self, settings: Settings, survey: Survey) -> None:
        self._every, self._end = settings.eval.every_steps, settings.train.steps
        self.episodes = settings.eval.episodes
        self._starts_early = bool(survey.layout.players)  # or a short run's curve would be a point
        self._last = self._price = 0  # in steps of training
        if survey.layout.players and self.episodes == _EPISODES:
            self._fit(survey.game_steps, len(sides_of(survey.layout, settings)))

    def is_due(self, before: int, steps: int) -> bool:
        """Once for each iteration."""
        is_first, self._starts_early = self._starts_early, False
        is_time = steps // self._every > before // self._every
        is_paid = min(steps - self._last, self._end - steps) >= self._price
        if is_time and is_paid:
            self._last = steps
        return is_first or (is_time and is_paid) or before < self._end <= steps

    def _fit(self, length: float, sides: int) -> None:
        each, period = length * _TRAINED_PER_JUDGED, max(self._every, _EVERY_STEPS)
        if each * self.episodes <= period:
            return
        least = min(self._end / _FEWEST_TIMES / each, _FEWEST_EPISODES)
        count = int(max(period / each, least, 1))
        self.episodes = count - count % sides or count
        self._starts_early = each * self.episodes <= period <= self._end / 2
        if self._every >= _EVERY_STEPS and each * self.episodes > period:
            self._price = round(each * self.episodes)
        warn_once(
            f"An episode takes about {length:,.0f} steps, so held-out play has {self.episodes} of "
            f"them every {max(self._every, self._price):,} steps or so. Any eval.episodes but "
            f"{_EPISODES} is played in full."
        )
