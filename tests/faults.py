"""Each fault that `envs.Toy` can have at step 3, and the words that its message must hold."""

FAULTS = {
    "lost key": ["no key 'observations'", "['other', 'action_mask']"],
    "lost mask": ["No action mask found", "['observations']"],
    "short mask": ["length 3", "needs 4"],
    "additive mask": ["-inf", "only 0 and 1"],
    "empty mask": ["empty", "env.empty_mask"],
    "a nan": ["observation['observations']", "NaN"],
    "infinite reward": ["reward", "inf"],
    "outside": ["observation['observations']", "outside its space", "holds 7"],
    "shape": ["(5,)", "(4,)"],
    "raises": ["the simulator broke", "envs.py:"],
}
