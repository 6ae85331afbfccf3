"""`train` in a real Jupyter kernel."""

import re
import sys
from contextlib import contextmanager

import pytest
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from helpers import ROOT, environment, metrics

pytestmark = pytest.mark.slow

AN_ENV_OF_THE_NOTEBOOK = """
import gymnasium as gym
from ray import tune
import my_agent

class Noisy(gym.Wrapper):
    def __init__(self, config):
        super().__init__(gym.make("Taxi-v3"))

    def reset(self, **options):
        print("a banner")
        return self.env.reset(**options)

tune.register_env("noisy", Noisy)
my_agent.train("noisy", steps="1b", out="runs/noisy", settings={"model.hidden": [8]})
"""


@contextmanager
def kernel_in(folder, project):
    manager = KernelManager(transport="ipc", ip=str(folder / "k"))
    line = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=line)
    variables = environment(project, IPYTHONDIR=str(folder), RLLIB_TEST_NO_TF_IMPORT="1")
    del variables["PYTEST_CURRENT_TEST"]  # or the kernel would not capture native output
    manager.start_kernel(cwd=folder, env=variables)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_progress_shows_and_the_stop_button_loses_nothing(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nb")  # short, for its sockets
    (folder / "config.toml").write_text((project / "config.toml").read_text())
    with kernel_in(folder, project) as (manager, client):

        def cell(code, stop_at=None):
            shown = {"stdout": "", "stderr": ""}

            def hear(message):
                nonlocal stop_at
                if message["msg_type"] == "stream":
                    shown[message["content"]["name"]] += message["content"]["text"]
                if stop_at and re.search(stop_at, shown["stderr"]):
                    stop_at = manager.interrupt_kernel()

            reply = client.execute_interactive(code, output_hook=hear, timeout=600)["content"]
            return reply.get("ename"), shown["stdout"], shown["stderr"] + reply.get("evalue", "")

        (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
        error, out, err = cell(example)
        assert not error and len(out.split()) == 2 and err.count("Done after") == 2, err

        # Only a bar that shows during training can end this one.
        error, out, err = cell(AN_ENV_OF_THE_NOTEBOOK, stop_at=r"k/1.00G")
        assert error == "KeyboardInterrupt" and "resume=True" in err, err
        assert "a banner" in (folder / "runs/noisy/train.log").read_text()
        steps = metrics(folder / "runs/noisy")[-1]["steps"]

        code = f"print(type(my_agent.train('noisy', {steps + 1}, 'runs/noisy', resume=True)))"
        error, out, err = cell(code)
        assert not error and out == "<class 'my_agent.agent.Agent'>\n", err
        assert metrics(folder / "runs/noisy")[-2]["steps"] == steps
