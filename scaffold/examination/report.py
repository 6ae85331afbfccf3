"""What the examination finds, written as it goes, so that a crash or a hang loses none of it."""

import faulthandler
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

CHECKS = {
    "runs": "it builds, samples and learns",
    "model": "the custom model is the one in use",
    "env": "the env's mask always leaves an action",
    "given": "the mask that the model gets is the env's",
    "exploration": "an illegal action has no probability in exploration",
    "inference": "an illegal action has no probability in inference",
    "training": "an illegal action has no probability in training",
    "state": "the output depends on the state",
    "order": "a later step changes no earlier output",
    "replay": "the learner replays the sampler",
    "finite": "loss and gradients are finite",
}
_FRAMES = 8


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "fault", "unchecked", "refused"]
    evidence: str
    recipes: Sequence[str] = ()


class Report:
    def __init__(self, folder: Path, timeout: float = 0) -> None:
        self._findings, self._stage, self._stacks = (
            folder / name for name in ("findings", "stage", "stacks")
        )
        self._timeout = timeout
        for file in (self._findings, self._stage, self._stacks):
            file.touch()

    def begin(self, stage: str) -> None:
        """If it outlasts the timeout, the process writes down its stacks and ends."""
        self._stage.write_text(stage)
        faulthandler.cancel_dump_traceback_later()
        self._for_stacks = self._stacks.open("w")
        faulthandler.dump_traceback_later(self._timeout, exit=True, file=self._for_stacks)

    def ok(self, check: str, evidence: str) -> None:
        self.add(Finding(check, "ok", evidence))

    def fault(self, check: str, evidence: str, *recipes: str) -> None:
        self.add(Finding(check, "fault", evidence, recipes))

    def unchecked(self, reason: str, *checks: str) -> None:
        for check in checks:
            self.add(Finding(check, "unchecked", reason))

    def add(self, finding: Finding) -> None:
        with self._findings.open("a") as file:
            print(json.dumps(finding), file=file)

    def read(self) -> list[Finding]:
        return [Finding(*json.loads(line)) for line in self._findings.read_text().splitlines()]

    def has_fault(self, check: str) -> bool:
        return any(f.check == check and f.verdict == "fault" for f in self.read())

    def last_stage(self) -> str:
        return self._stage.read_text() or "starting"

    def stacks(self) -> str:
        """The main thread's innermost frames. It comes last, after a line that names it."""
        main_thread = self._stacks.read_text().split("\n\n")[-1].splitlines()
        return "\n".join([line for line in main_thread if "File" in line][:_FRAMES])
