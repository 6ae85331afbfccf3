"""`make demo`: generate a project for Taxi, train it, and show the result."""

import os
import subprocess
import sys
import time
from pathlib import Path


def demo() -> int:
    project = Path("build", time.strftime("demo-%Y%m%d-%H%M%S")).resolve()
    answers = ["--data", "project_name=taxi-agent", "--env", "Taxi-v3"]
    # With no terminal to read from, `new` asks nothing.
    new = [sys.executable, "-m", "scaffold", "new", str(project), *answers]
    subprocess.run(new, stdin=subprocess.DEVNULL, check=True)

    run = project / "runs" / "first"
    variables = {**os.environ, "PYTHONPATH": str(project / "src")}
    for line in ("train --steps 200k --out", "evaluate --episodes 300 --sample"):
        print(f"\n$ taxi_agent {line} {run}", flush=True)
        command = [sys.executable, "-m", "taxi_agent", *line.split(), str(run)]
        subprocess.run(command, cwd=project, env=variables, check=True)
    print(
        f"\nRandom legal play returns about -190, and the best policy 7.93.\ncurve: {run / 'curve.png'}"
    )
    return 0


if __name__ == "__main__":
    raise SystemExit(demo())
