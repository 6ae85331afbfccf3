"""Small games in each of the APIs, with the habits that real ones have."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

# Who moves at each tick, what that move pays to whom, and whom it terminates and truncates.
# b is paid before its first move, c joins late, and d is finished before it ever moves.
SCRIPT = [
    ("a", {"b": 1, "d": 9}, "d", ""),
    ("a", {"a": 2}, "", ""),
    ("b", {"a": 3, "b": 4}, "", ""),
    ("c", {"a": 5, "b": 6}, "b", ""),
    ("a", {"a": 7, "c": 8}, "a", "c"),
]
SEEN = spaces.Dict(observation=spaces.Box(-9.0, 9.0, (3,)), action_mask=spaces.MultiBinary(3))


def view(tick, player, secret=0.0):
    """One action is legal, so that all that a seat remembers is known beforehand."""
    numbers = [tick, "abcd".index(player), secret * (player == "b")]
    return {"observation": np.float32(numbers), "action_mask": np.eye(3, dtype=np.int8)[tick % 3]}


class Scripted(AECEnv):
    """It declares no possible_agents, and fills the same arrays for every player."""

    metadata = {"render_modes": ["ansi"]}

    def __init__(self, secret=0.0, free=False, render_mode=None, fault=""):
        self.secret, self.free, self.render_mode, self.fault = secret, free, render_mode, fault
        self.buffer, self.episodes = view(0, "a"), 0

    def observation_space(self, agent):
        return SEEN

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.tick, self.agents, self.agent_selection = 0, [], "a"
        self.rewards, self._cumulative_rewards, self.infos = {}, {}, {}
        self.terminations, self.truncations = {}, {}
        self.episodes += 1
        for player in "abd":
            self.join(player)

    def join(self, player):
        self.agents.append(player)
        self.rewards[player] = self._cumulative_rewards[player] = 0
        self.terminations[player] = self.truncations[player] = False
        self.infos[player] = {"seat": "abcd".index(player)}

    def observe(self, agent):
        for key, array in view(self.tick, agent, self.secret).items():
            self.buffer[key][:] = array
        self.buffer["action_mask"] |= self.free
        if self.terminations[agent] or self.truncations[agent] or self.fault == f"empty {agent}":
            self.buffer["action_mask"][:] = 0
        if self.fault == f"stuck {agent}" and self.tick == 4:
            self.buffer["action_mask"][:] = 0
        if self.fault == f"nan {agent}":
            self.buffer["observation"][2] = np.nan
        return self.buffer

    def step(self, action):
        player = self.agent_selection
        if self.terminations[player] or self.truncations[player]:
            return None if self.fault == "lingers" else self._was_dead_step(action)
        if self.fault == "crash" and self.tick == 3 and self.episodes % 3 == 0:
            raise RuntimeError("the dealer left")
        assert self.free or action == self.tick % 3, "illegal"
        _, pay, terminated, truncated = SCRIPT[self.tick]
        self.tick += 1
        if self.tick == 3:
            self.join("c")
        self._cumulative_rewards[player] = 0
        self.rewards = {name: pay.get(name, 0) for name in self.agents}
        self._accumulate_rewards()
        self.terminations |= dict.fromkeys(terminated, True)
        self.truncations |= dict.fromkeys(truncated, True)
        self.agent_selection = SCRIPT[self.tick % len(SCRIPT)][0]
        self._deads_step_first()

    def render(self):
        return f"tick {self.tick}"


def scripted_for_rllib(secret=0.0):
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class Env(MultiAgentEnv):
        """Before the last move, time passes with nobody due."""

        possible_agents = list("abcd")
        observation_spaces = dict.fromkeys("abcd", SEEN)
        action_spaces = dict.fromkeys("abcd", spaces.Discrete(3))

        def reset(self, *, seed=None, options=None):
            self.tick = 0
            return {"a": view(0, "a")}, {}

        def step(self, actions):
            if not actions:
                return {"a": view(4, "a")}, {}, {"__all__": False}, {"__all__": False}, {}
            mover, pay, terminated, truncated = SCRIPT[self.tick]
            assert actions == {mover: self.tick % 3}
            self.tick += 1
            due = {4: "", 5: "c"}.get(self.tick, SCRIPT[self.tick % 5][0])
            return (
                {player: view(self.tick, player, secret) for player in due},
                pay,
                dict.fromkeys(terminated, True) | {"__all__": False},
                dict.fromkeys(truncated, True) | {"__all__": self.tick == 5},
                {"__common__": {}},
            )

    return Env()


class Relay(ParallelEnv):
    """All move at once. b leaves after one step, and c, with other spaces and no mask, joins then."""

    possible_agents = ["a", "b", "c"]

    def observation_space(self, agent):
        return spaces.Box(0.0, 9.0, (2 if agent == "c" else 1,))

    def action_space(self, agent):
        return spaces.Box(-1.0, 1.0, (2,)) if agent == "c" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.tick, self.agents = 0, ["a", "b"]
        return self.observe("ab"), self.inform()

    def step(self, actions):
        assert list(actions) == self.agents and actions["a"] != self.tick, "illegal"
        self.tick += 1
        seen = "abc" if self.tick == 1 else "ac"
        self.agents = ["a", "c"] if self.tick < 3 else []
        rewards = {player: 10.0 * self.tick + "abc".index(player) for player in seen}
        terminated = {player: player == "b" for player in seen}
        truncated = dict.fromkeys(seen, self.tick == 3)
        return self.observe(seen), rewards | {"common": 1e3}, terminated, truncated, self.inform()

    def observe(self, players):
        shapes = {player: self.observation_space(player).shape for player in players}
        return {p: np.full(shape, self.tick, np.float32) for p, shape in shapes.items()} | {"x": 0}

    def inform(self):
        return dict.fromkeys("ab", {"action_mask": np.arange(3) != self.tick}) | {"c": {}}


class Pairs(ParallelEnv):
    """Two teams, whose players all see the same. A team scores if its two name different numbers."""

    def __init__(self, teams=2):
        self.possible_agents = ["north", "south", "east", "west"][: 2 * teams]

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        named, self.agents = [actions[player] for player in self.agents], []
        scores = [float(a != b) for a, b in zip(named[::2], named[1::2], strict=True)]
        gaps = [2 * score - sum(scores) for score in scores]
        rewards = {player: gaps[i // 2] for i, player in enumerate(self.possible_agents)}
        return {}, rewards, dict.fromkeys(rewards, True), {}, {}


class Strangers:
    """No player's name ever recurs."""

    possible_agents, count = [], 0

    def get_observation_space(self, agent):
        return spaces.Discrete(2)

    get_action_space = get_observation_space

    def reset(self, *, seed=None, options=None):
        self.count += 2
        return {self.count: 0, self.count + 1: 1}, {}

    def step(self, actions):
        return {}, dict.fromkeys(actions, 1.0), {"__all__": True}, {}, {}


class Hunt(ParallelEnv):
    """Each step costs both. When they name the same number, a gains 1, and b `share` of that."""

    possible_agents = ["a", "b"]

    def __init__(self, share=1.0, numbers=8, length=4, refund=False):
        self.share, self.numbers, self.length, self.refund = share, numbers, length, refund

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(self.numbers)

    def reset(self, seed=None, options=None):
        self.agents, self.tick, self.total = ["a", "b"], 0, 0.0
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        self.tick += 1
        gain, is_over = float(actions["a"] == actions["b"] == 0), self.tick == self.length
        gain = -self.total if is_over and self.refund else gain  # as a lost game of Hanabi does
        self.total += gain
        self.agents = [] if is_over else self.agents
        rewards = {"a": gain - 1 / 64, "b": self.share * gain - 1 / 64}
        return {"a": 0, "b": 0}, rewards, dict.fromkeys("ab", is_over), {}, {}


class MaskedHunt(Hunt):
    """The last number is illegal."""

    def reset(self, seed=None, options=None):
        return super().reset()[0], self._infos()

    def step(self, actions):
        return *super().step(actions)[:4], self._infos()

    def _infos(self):
        mask = np.int8(np.arange(self.numbers) < self.numbers - 1)
        return {player: {"action_mask": mask} for player in "ab"}


class Sloppy(Strangers):
    """a moves, and then b. Each `habit` is a slip in what it returns."""

    possible_agents = ["a", "b"]

    def __init__(self, habit):
        self.habit = habit

    def reset(self, *, seed=None, options=None):
        return {"a": 0} if self.habit == "old reset" else ({"a": 0}, {})

    def step(self, actions):
        if "a" in actions:
            seen = {} if self.habit == "leaves" else {"b": 0}
            return seen, {}, {"a": self.habit in ("pays late", "leaves")}, {}, {}
        return {
            "four": ({}, {}, {"__all__": True}, {}),
            "number": ({}, 1.0, True, False, {}),
            "no end": ({}, {}, {"b": True}, {}, {}),
            "misspells": ({}, {"A": 1.0}, {"__all__": True}, {}, {}),
        }.get(self.habit, ({}, {"a": 1.0, "b": 1.0}, {"__all__": True}, {}, {}))


class Lapse(Hunt):
    """`given` says who has a mask at each tick, and `key` what it is called."""

    def __init__(self, given, key="action_mask"):
        super().__init__(length=len(given))
        self.given, self.key = given, key

    def reset(self, seed=None, options=None):
        return super().reset()[0], self._infos()

    def step(self, actions):
        return *super().step(actions)[:4], self._infos()

    def _infos(self):
        return dict.fromkeys([*self.given, ""][self.tick], {self.key: np.arange(8) < 7})


class MaskByMethod(Hunt):
    def action_masks(self):
        return np.arange(8) < 7


class Sacrifice(ParallelEnv):
    """At the end the team gets 10 if `a` has fallen at once, or else 1. `forced` has it fall."""

    possible_agents, metadata, render_mode = ["a", "b"], {}, None

    def __init__(self, forced=False):
        self.forced = forced

    def observation_space(self, agent):
        return spaces.Box(0.0, 13.0, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.tick = ["a", "b"], 0
        return self.observe("ab"), {"a": {}, "b": {}}

    def step(self, actions):
        falls, self.tick = not self.tick and (self.forced or actions["a"] == 1), self.tick + 1
        rewards = dict.fromkeys("ab", (self.tick == 3) * (1.0 if "a" in self.agents else 10.0))
        done = {name: self.tick == 3 or (name == "a" and falls) for name in self.agents}
        self.agents = [name for name in done if not done[name]]
        infos = {name: {} for name in done}
        return self.observe(done), rewards, done, dict.fromkeys(done, False), infos

    def observe(self, players):
        return {name: np.float32([self.tick + 10 * (name == "a")]) for name in players}


def sacrifice_in_turns(forced=False):
    return parallel_to_aec(Sacrifice(forced))


class SacrificeForRLlib(Sacrifice):
    observation_space = None
    observation_spaces = dict.fromkeys("ab", spaces.Box(0.0, 13.0, (1,)))
    action_spaces = dict.fromkeys("ab", spaces.Discrete(3))


class SacrificeInTuples(gym.Env):
    observation_space = spaces.Tuple([spaces.Box(0.0, 13.0, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def __init__(self, forced=False):
        self.game = Sacrifice(forced)

    def reset(self, seed=None, options=None):
        return tuple(self.game.reset()[0].values()), {"action_mask": [[1, 1, 0], [0, 0, 1]]}

    def step(self, action):
        assert action[0] < 2 and action[1] == 2, "illegal"
        rewards = self.game.step(dict(zip("ab", action, strict=True)))[1]
        done = np.array([name not in self.game.agents for name in "ab"])
        seen, info = self.game.observe("ab"), {"action_mask": [[1, 1, 0], [0, 0, 1]]}
        return tuple(seen.values()), list(rewards.values()), done, False, info


class SacrificeInBoxes(SacrificeInTuples):
    action_space = spaces.MultiDiscrete([2, 1], start=[0, 2])


class Counting(AECEnv):
    """Three moves each, which pay 1, 0 and 0. Each `habit` is a way to keep the rewards."""

    possible_agents = ["a", "b"]

    def __init__(self, habit):
        self.habit = habit

    def observation_space(self, agent):
        return spaces.Discrete(1)

    action_space = observation_space

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None):
        self.agents, self.tick, self.agent_selection = ["a", "b"], 0, "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys("ab", 0), dict.fromkeys("ab", 0)
        self.terminations, self.truncations = dict.fromkeys("ab", False), dict.fromkeys("ab", False)
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.tick, self.agent_selection = self.tick + 1, "b" if mover == "a" else "a"
        self.terminations = dict.fromkeys("ab", self.tick == 6)
        if self.habit == "sets the sum itself":
            self._cumulative_rewards[mover] = 1
            return
        if self.habit != "never clears":
            self._cumulative_rewards[self.agent_selection if "other" in self.habit else mover] = 0
        self.rewards = {name: float(name == mover and self.tick < 3) for name in "ab"}
        if self.habit != "never adds":
            self._accumulate_rewards()


class Battle(ParallelEnv):
    """Each may hit one of the other army. `pay` says who gains and loses by that."""

    def __init__(self, pay, size=2, length=10, chance=0.5):
        self.pay, self.size, self.length, self.chance = pay, size, length, chance
        self.possible_agents = [f"{army}_{n}" for army in ("red", "blue") for n in range(size)]

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(self.size)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.tick = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        names, self.tick = self.agents, self.tick + 1
        hits = self.rng.random((2, self.size)) < self.chance
        aims = np.reshape(list(actions.values()), hits.shape)
        wounds = [np.bincount(aims[army], hits[army], self.size) for army in (1, 0)]
        rewards = {
            "each": hits - np.array(wounds),
            "the hitter": hits,
            "the first": np.arange(hits.size) == self.rng.integers(hits.size),
            "armies": np.repeat(hits.sum(axis=1) - hits.sum(axis=1)[::-1], self.size),
            "all": np.full(hits.size, hits.mean()),
            "the clock": np.full(hits.size, self.tick),
        }[self.pay]
        self.agents = names if self.tick < self.length else []
        paid = dict(zip(names, rewards.ravel().astype(float), strict=True))
        return dict.fromkeys(names, 0), paid, dict.fromkeys(names, not self.agents), {}, {}


def first_legal(obs, info):
    return int(np.argmax(info["action_mask"] if "action_mask" in info else obs["action_mask"]))


def always_zero(obs, info):
    return 0
