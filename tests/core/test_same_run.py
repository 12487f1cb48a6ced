"""The promise, across engines and shard counts, in one process."""

import functools
import graphlib
import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tiny import (
    ONE_ENGINE,
    TOLERANCE,
    SmoothGAN,
    assert_within_tolerance,
    experiment,
    latest_weights,
    relative_difference,
    run_steps,
    small_experiment,
    small_gan,
)

import tpugan
from tpugan import replicas
from tpugan.engines import distribute, strategies
from tpugan.penalties import GradientPenalty
from tpugan.testing import assert_same_weights

# Each replica traces each sub-step, so many replicas get a schedule of one.
SCHEDULES = {
    "alternating": {},
    "joint": {"joint": True},
    "one pass": {"joint": True, "discriminator_steps": 1},
}


def smooth(schedule="alternating"):
    return experiment.replace(model=SmoothGAN(**SCHEDULES[schedule]))


@functools.cache
def on_one_replica(schedule):
    return run_steps(smooth(schedule), 10, engine="distribute")


@pytest.mark.parametrize(
    ("schedule", "placement"),
    [
        pytest.param("alternating", {"engine": "estimator"}, marks=pytest.mark.estimator),
        pytest.param("alternating", {"replicas": 2}, marks=pytest.mark.both_versions),
        pytest.param("joint", {"engine": "estimator"}, marks=[pytest.mark.estimator, pytest.mark.slow]),
        pytest.param("joint", {"replicas": 2}, marks=pytest.mark.slow),
        pytest.param("one pass", {"replicas": 8}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_ten_steps_agree(schedule, placement):
    start, expected, expected_logs = on_one_replica(schedule)
    _, weights, logs = run_steps(smooth(schedule), 10, **placement)
    assert_within_tolerance(expected, weights)
    for name in expected:
        assert relative_difference(expected[name], start[name]) >= 100 * TOLERANCE, name
    for name, value in expected_logs[-1].items():
        assert logs[-1][name] == pytest.approx(value, abs=1e-4), name


@pytest.mark.parametrize("missing", ["gradients", "batch norm"])
@pytest.mark.slow
def test_a_missing_sum_is_noticed(missing, monkeypatch):
    expected, real_sum = on_one_replica("alternating")[1], distribute._packed_all_reduce
    if missing == "gradients":
        doubled = lambda values: real_sum(values) if len(values) == 1 else [2 * x for x in values]  # noqa: E731
        monkeypatch.setattr(distribute, "_packed_all_reduce", doubled)
    else:
        monkeypatch.setattr(replicas, "total", lambda value: 2 * value)
    _, weights, _ = run_steps(smooth(), 10, replicas=2)
    assert weights.keys() == expected.keys()
    assert all(np.isfinite(values).all() for values in weights.values())
    with pytest.raises(AssertionError, match="differs by"):
        assert_within_tolerance(expected, weights)


def unordered_accesses(graph):
    """Pairs of ops on one variable, the second a write, that nothing keeps from running in either order."""
    inputs = {node.name: [name.lstrip("^").split(":")[0] for name in node.input] for node in graph.node}
    before = {}
    for name in graphlib.TopologicalSorter(inputs).static_order():
        before[name] = set(inputs[name]).union(*(before[source] for source in inputs[name]))
    accesses = [node for node in graph.node if node.op.startswith(("ReadVariable", "Resource", "Assign"))]
    assert accesses
    return [
        (a.name, b.name)
        for a, b in itertools.permutations(accesses, 2)
        if a.input[0] == b.input[0] and b.op != "ReadVariableOp"
        if a.name not in before[b.name] and b.name not in before[a.name]
    ]


@pytest.mark.parametrize(
    ("count", "packed"),
    [
        (1, True),
        pytest.param(2, True, marks=pytest.mark.both_versions),
        pytest.param(2, False, marks=pytest.mark.estimator),
    ],
)
@pytest.mark.slow
def test_the_optimised_graph_keeps_updates_in_order(count, packed, monkeypatch):
    if not packed:  # What TensorFlow 2.15 then does shows that this test can fail.
        monkeypatch.setattr(distribute, "_packed_all_reduce", distribute._all_reduce)
    context.enable_graph_collection()
    try:
        run_steps(smooth("joint"), 1, engine="distribute", replicas=count)
        graphs = [graphs.post_optimization_graph for graphs in context.export_run_metadata().function_graphs]
    finally:
        context.disable_graph_collection()
    assert (unordered_accesses(max(graphs, key=lambda graph: len(graph.node))) == []) == packed


@pytest.mark.slow
def test_xla_gives_the_same_run():
    compiled = set()

    class Watched(SmoothGAN):
        def losses(self, networks, batch, objectives):
            compiled.add(tf.__internal__.get_enclosing_xla_context() is not None)
            return super().losses(networks, batch, objectives)

    _, weights, _ = run_steps(experiment.replace(model=Watched()), 10, xla=True)
    assert True in compiled
    assert_within_tolerance(on_one_replica("alternating")[1], weights)


@pytest.mark.slow
def test_several_steps_to_a_call_give_the_same_run(monkeypatch):
    lazy = experiment.replace(
        model=SmoothGAN(penalties=[GradientPenalty(1.0, every=4)], discriminator_steps=1)
    )
    _, expected, expected_logs = run_steps(lazy, 10, replicas=2)
    make_engine, calls = strategies.DistributeCluster.engine, []

    def as_on_a_tpu(cluster, setup, training):
        cluster.steps_per_call = 5
        engine = make_engine(cluster, setup, training=training)
        advance = engine.advance
        engine.advance = lambda *arguments: calls.append(advance(*arguments)) or calls[-1]
        return engine

    monkeypatch.setattr(strategies.DistributeCluster, "engine", as_on_a_tpu)
    _, weights, logs = run_steps(lazy, 10, replicas=2)
    assert [len(call) for call in calls] == [1, 3, 1, 3, 1, 1]
    assert_within_tolerance(expected, weights)
    assert [sorted(step) for step in logs] == [sorted(step) for step in expected_logs]


@pytest.mark.parametrize(
    ("schedule", "placement"),
    [
        pytest.param({"discriminator_steps": 2}, {"engine": "estimator"}, marks=pytest.mark.estimator),
        ({"discriminator_steps": 2}, {"engine": "distribute"}),
        ({"joint": True}, {"replicas": 4}),  # The order of a sum's terms matters from three on.
    ],
    ids=["estimator", "distribute", "4"],
)
@pytest.mark.slow
def test_seven_and_thirteen_steps_are_twenty(schedule, placement, tmp_path):
    with_adam = small_experiment(small_gan(penalties=[GradientPenalty()], **schedule))
    tpugan.train(with_adam, model_dir=tmp_path / "straight", steps=20, **placement)
    for steps in (7, 20):
        assert tpugan.train(with_adam, model_dir=tmp_path / "resumed", steps=steps, **placement).step == steps
    assert_same_weights(latest_weights(tmp_path / "straight"), latest_weights(tmp_path / "resumed"))


def test_another_seed_is_another_run():
    start, *_ = run_steps(smooth().replace(seed=4), 0, engine="distribute")
    kernel = "generator/layers/0/kernel"
    assert relative_difference(on_one_replica("alternating")[0][kernel], start[kernel]) > 0.5


@pytest.mark.both_versions
@pytest.mark.parametrize("engine", ONE_ENGINE)
@pytest.mark.slow
def test_bfloat16_keeps_float32_weights_and_stays_near(engine):
    _, expected, _ = run_steps(smooth(), 1, engine="distribute")
    _, weights, logs = run_steps(smooth().replace(precision="bfloat16"), 1, engine=engine)
    assert {values.dtype.name for values in weights.values()} == {"float32", "int64"}
    assert logs[0]["scalar/generator_loss"].dtype == np.float32
    assert 1e-6 < relative_difference(*(w["generator/layers/0/kernel"] for w in (expected, weights))) < 0.02
