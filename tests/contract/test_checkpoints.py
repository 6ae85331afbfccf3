"""Each of RLlib's ways to save and restore keeps all state, and no runner samples without it."""

import os
import signal
import time

import numpy as np
import psutil
import pytest
import ray
from ray.rllib.algorithms.algorithm import Algorithm

from masked_rnn import UserError

from policies import IS_OLD_STACK, PROJECT

new_stack_only = pytest.mark.skipif(IS_OLD_STACK, reason="it has no such call")
POOL = "env.id=open_spiel:kuhn_poker", "players.opponents=pool", "players.renew_steps=1"


def samplers_weights(algorithm):
    get_weights = PROJECT.framework.get_weights

    def read(runner):
        if hasattr(runner, "policy_map"):
            return get_weights(runner.get_policy().model.network)
        module = runner.module
        return get_weights((module["role_0"] if runner.config.is_multi_agent else module).network)

    return algorithm.env_runner_group.foreach_env_runner(read)


def assert_same(algorithm, saved):
    now = algorithm.snapshot(0)
    assert now.steps == saved.steps
    np.testing.assert_equal(now.statistics.to_arrays(), saved.statistics.to_arrays())
    np.testing.assert_equal(now.optimizer, saved.optimizer)  # with a game's copies
    for weights in (now.weights, *samplers_weights(algorithm)):
        np.testing.assert_equal(weights, saved.weights)


@pytest.mark.torch_old
@pytest.mark.tensorflow
@pytest.mark.parametrize("settings", [(), pytest.param(POOL, marks=new_stack_only)])
def test_from_checkpoint_and_restore_keep_all_state(build, tmp_path, settings):
    algorithm = build(*settings)
    algorithm.train(), algorithm.train()
    saved = algorithm.snapshot(0)
    algorithm.save(str(tmp_path))
    for restore in (algorithm.restore, algorithm.restore_from_path):
        algorithm.train()
        restore(str(tmp_path))  # whose weights are older than the sampler's
        assert_same(algorithm, saved)
    opened = Algorithm.from_checkpoint(str(tmp_path))
    assert_same(opened, saved)
    assert opened.train()["summary"]["steps"] > saved.steps
    opened.stop()


@new_stack_only
@pytest.mark.parametrize("settings", [(), POOL, ("train.algorithm=appo",)])
def test_paths_and_states_keep_all_state(build, tmp_path, settings):
    algorithm = build(*settings)
    algorithm.train(), algorithm.train()
    saved, state = algorithm.snapshot(0), algorithm.get_state()
    state = ray.cloudpickle.loads(ray.cloudpickle.dumps(state))  # it shares the tensors' memory
    algorithm.save_to_path(tmp_path)
    for restore in (
        lambda: algorithm.restore_from_path(str(tmp_path)),
        lambda: algorithm.set_state(state),
        lambda: algorithm.resume(saved),
    ):
        algorithm.train()
        restore()
        assert_same(algorithm, saved)


def restart_the_worker_unnoticed(algorithm):
    (actor,) = algorithm.env_runner_group._worker_manager.actors().values()
    pid = ray.get(actor.apply.remote(lambda _: os.getpid()))
    os.kill(pid, signal.SIGKILL)
    psutil.wait_procs([psutil.Process(pid)] if psutil.pid_exists(pid) else [], timeout=60)
    for _ in range(600):
        try:
            return ray.get(actor.ping.remote())
        except ray.exceptions.RayActorError:
            time.sleep(0.2)
    pytest.fail("Ray did not restart it")


@pytest.mark.torch_old
def test_a_worker_that_ray_restarts_unnoticed_samples_with_the_learners_weights(build):
    algorithm = build("train.workers=1", "train.lr=0")
    steps = algorithm.train()["summary"]["steps"]
    restart_the_worker_unnoticed(algorithm)
    summary = algorithm.train()["summary"]
    assert summary["approx_kl"] < 1e-6 and summary["steps"] >= steps + 96


@new_stack_only
def test_a_worker_that_ray_restarts_unnoticed_keeps_its_opponent(build):
    algorithm = build("env.id=open_spiel:kuhn_poker", "players.opponents=random", "train.workers=1")
    restart_the_worker_unnoticed(algorithm)
    assert algorithm.train()["summary"]["steps"] > 1.5 * 96  # the opponent's count too


@new_stack_only
@pytest.mark.parametrize("settings", [(), ("train.runner=stock",), POOL[:1]])
def test_a_callback_may_make_the_env_anew(build, settings):
    def renew(*, algorithm, **_):
        algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.make_env())

    algorithm = build(*settings, change=lambda config: config.callbacks(on_train_result=renew))
    starts = []
    for iteration in range(1, 4):
        assert algorithm.train()["summary"]["steps"] >= 96 * iteration
        runner = algorithm.env_runner
        starts.append(runner._starts if settings == POOL[:1] else runner._seed)
    assert len(set(starts)) == 3, "each iteration would replay the same instances"


@new_stack_only
def test_no_loop_goes_on_without_steps(build, monkeypatch):
    algorithm = build()
    monkeypatch.setattr(type(algorithm), "training_step", lambda self: None)
    with pytest.raises(UserError, match="have taken no step"):
        for _ in range(100):
            algorithm.train()
