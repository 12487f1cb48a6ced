"""The branches that only a TPU takes. A server on loopback stands in for its host."""

import contextlib
import functools
import threading
import types

import numpy as np
import pytest
import tensorflow as tf
import tiny
import warm

import tpugan
from tpugan.data import eval_stream, prepare
from tpugan.engines.engine import training_input
from tpugan.engines.placement import Placement
from tpugan.state import STEP
from tpugan.testing import assert_same_weights

v1 = tf.compat.v1

HOST = """
import socket, tensorflow as tf
with socket.socket() as free:
    free.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{free.getsockname()[1]}"
cluster = tf.train.ClusterSpec({"tpu_worker": [address]})
host = tf.distribute.Server(cluster)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "words"),
    [
        pytest.param("estimator", "reports no cores", marks=pytest.mark.estimator),
        ("distribute", "Could not start"),
    ],
)
def test_a_host_with_no_tpu_is_refused(engine, words, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    script = f"""{HOST}
import tpugan
try:
    tpugan.train("demo", tpu=f"grpc://{{address}}", engine="{engine}")
except tpugan.UserError as error:
    print(error)
"""
    assert words in warm.run_python(script, tmp_path)


@pytest.mark.slow
@pytest.mark.both_versions
def test_with_a_remote_worker_a_checkpoint_is_saved_by_this_process(tmp_path, monkeypatch):
    """A remote op returns before it has run, and a TPU's host has another disk."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    script = f"""{HOST}
import numpy as np
from tpugan.run.checkpoints import Checkpoints
tf.config.experimental_connect_to_cluster(tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, address))
assert "job:tpu_worker" in tf.raw_ops.DeepCopy(x=1.0).device
save = tf.raw_ops.SaveV2
tf.raw_ops.SaveV2 = lambda **inputs: (print(tf.raw_ops.DeepCopy(x=1.0).device), save(**inputs))
Checkpoints("run").write({{"global_step": np.int64(3), "kernel": np.ones(2**24, "f4")}})
assert Checkpoints("run").read_latest()["kernel"].sum() == 2**24
"""
    (tmp_path / "run").mkdir()
    assert "job:localhost" in warm.run_python(script, tmp_path)


@pytest.mark.estimator
def test_weights_cross_to_a_session_and_back_in_pieces(monkeypatch):
    from tpugan.engines import loader

    whole = tiny.run_steps(tiny.small_experiment(tiny.dense_autoencoder()), 1, engine="estimator")[1]
    limit, sizes, run = max(x.nbytes for x in whole.values()), [], v1.Session.run

    def measured(session, fetches, feed_dict=None, **options):
        results = run(session, fetches, feed_dict, **options)
        moved = [*(results.values() if isinstance(results, dict) else ()), *(feed_dict or {}).values()]
        sizes.append(sum(getattr(x, "nbytes", 0) for x in moved))
        return results

    monkeypatch.setattr(loader, "PIECE_BYTES", limit)
    monkeypatch.setattr(v1.Session, "run", measured)
    assert_same_weights(
        whole, tiny.run_steps(tiny.small_experiment(tiny.dense_autoencoder()), 1, engine="estimator")[1]
    )
    assert max(sizes) == limit
    assert sum(sizes) >= 2 * sum(x.nbytes for x in whole.values()) > 6 * limit


@pytest.mark.estimator
def test_the_tpu_is_initialised_once_for_training_evaluation_and_prediction(monkeypatch):
    from tensorflow.python.training import monitored_session

    from tpugan.engines import estimator
    from tpugan.engines.tpu_graph import AbsentTPU

    sessions, begin = [], monitored_session._MonitoredSession.__init__

    def recorded(session, creator, hooks, *arguments, **options):
        sessions.append(hooks)
        begin(session, creator, hooks, *arguments, **options)

    monkeypatch.setattr(monitored_session._MonitoredSession, "__init__", recorded)
    tpu, data = AbsentTPU(2), prepare(tiny.FACES)
    setup = tiny.small_experiment(tiny.dense_autoencoder()).setup(data.spec)
    cluster = estimator.EstimatorCluster(Placement(tpu=""), resolver=tpu)
    stream = functools.partial(eval_stream, data, "train")
    for job in (
        lambda: engine.advance(functools.partial(training_input, data, setup), 8, 1),
        lambda: engine.evaluate(stream, 8, 8, None),
        lambda: list(engine.predict(stream, 8)),
    ):
        with contextlib.closing(cluster.engine(setup, training=True)) as engine:
            engine.load({STEP: np.zeros((), np.int64)})
            graph = tpu.graph_of(job)
        assert "ShutdownDistributedTPU" not in {op.type for op in graph.get_operations()}

    initialised = []
    own_session = types.SimpleNamespace(run=lambda op: initialised.append(op))
    monkeypatch.setattr(v1, "Session", lambda *_, **__: contextlib.nullcontext(own_session))
    assert len(sessions) == 3
    for hooks in sessions:
        (infeed,) = (x for x in hooks if isinstance(x, estimator.tpu_estimator.TPUInfeedOutfeedSessionHook))
        assert not infeed._should_initialize_tpu
        assert hooks.index(cluster.tpu) < hooks.index(infeed)
        cluster.tpu.after_create_session(None, None)
    assert len(initialised) == 1


@pytest.mark.estimator
def test_one_session_runs_loops_of_the_lengths_that_are_asked_for():
    """The stand-in reads the loop's length where TPUEstimator's infeed hook does, and logs from another thread."""
    from tpugan import tf_private
    from tpugan.engines.estimator import _PausedTraining

    training = _PausedTraining({STEP: np.int64(0)}, on_tpu=True)

    def train(input_fn, hooks, max_steps):
        with tf.Graph().as_default():
            v1.train.create_global_step()
            length, step = tf_private.iterations_per_loop(), v1.Variable(0.0, use_resource=True)
            (log,) = training.host_fn(step, {"step": step.assign_add(1)}, None)

            class Outfeed(v1.train.SessionRunHook):
                def before_run(self, context):
                    count = context.session.run(length)
                    threading.Thread(target=lambda: [context.session.run(log) for _ in range(count)]).start()

            idle = tf.no_op()
            with v1.train.MonitoredSession(hooks=[*hooks, Outfeed()]) as session:
                while not session.should_stop():
                    session.run(idle)

    training.start(types.SimpleNamespace(train=train), None, [])
    loops = [[logs["step"] for logs in training.run_once(steps)] for steps in (3, 1, 2)]
    training.stop()
    assert loops == [[1, 2, 3], [4], [5, 6]]


def test_a_watcher_leaves_the_training_tpu_alone(tmp_path, monkeypatch):
    tpugan.train(
        tiny.small_experiment(tiny.dense_autoencoder(), steps=1), model_dir=tmp_path, engine="distribute"
    )
    monkeypatch.setenv("TPU_NAME", "the-one-that-trains")
    monkeypatch.setattr(Placement, "tpu_resolver", lambda self: pytest.fail(f"It asked for {self.tpu_name}."))
    assert tpugan.evaluate(tmp_path, watch=True, engine="distribute").step == 1
