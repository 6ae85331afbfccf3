"""`forked.py FOLDER MODULE...` runs each as `python -m` would, but imports RLlib and starts Ray once.

The standard error of each goes to FOLDER/MODULE, and the exit statuses to the last line of output.
"""

import json
import multiprocessing
import os
import runpy
import secrets
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}

import ray  # noqa: E402
import ray.rllib.algorithms.ppo  # noqa: E402
import torch._dynamo  # noqa: E402, F401 (an optimiser's first step would import it)


def start_ray():
    return ray.init(address="local", include_dashboard=False).address_info["address"]


def run(module, folder):
    os.dup2(os.open(Path(folder, module), os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    folder, *modules = sys.argv[1:]
    forking, statuses = multiprocessing.get_context("fork"), {}
    with ProcessPoolExecutor(1, forking) as host:  # a process that has joined Ray cannot fork
        os.environ["RAY_ADDRESS"] = host.submit(start_ray).result()
        for module in modules:
            process = forking.Process(target=run, args=(module, folder))
            process.start()
            process.join()
            statuses[module] = process.exitcode
        host.submit(ray.shutdown).result()
    print(json.dumps(statuses))
