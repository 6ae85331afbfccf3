from typing import NamedTuple
class Reach(NamedTuple):
    is_paid_at_once: bool = False
    wait: int = 1
