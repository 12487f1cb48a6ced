"""TPUEstimator's real TPU graphs. Their host and device loops run here, with the TPU's own ops replaced."""

import collections
import functools
import re

import numpy as np
import pytest
import tensorflow as tf
import tiny

from tpugan import steps
from tpugan.data import POSITION, eval_stream, prepare
from tpugan.engines import model_fn
from tpugan.engines.engine import training_input
from tpugan.state import STEP, State
from tpugan.step_context import Replicas

pytestmark = pytest.mark.estimator
v1 = tf.compat.v1

ROWS = 4  # For each core and sub-step.
SLICES = [pytest.param(8, 1, id="8 cores"), pytest.param(32, 4, id="4 hosts of 8", marks=pytest.mark.slow)]
PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc", "GeneratorDataset"}


def build(cores, hosts, mode="train", model=None):
    from tpugan.engines.tpu_graph import AbsentTPU, engine_graph

    data = prepare(tiny.FACES)
    setup = tiny.experiment.replace(model=model or tiny.SmoothGAN()).setup(data.spec)
    stream = (
        training_input(data, setup, 0) if mode == "train" else functools.partial(eval_stream, data, "train")
    )
    return engine_graph(AbsentTPU(cores, hosts), setup, mode, stream, ROWS * cores)


training_graph = functools.cache(build)


def nodes_of(definition):
    return [*definition.node, *(node for f in definition.library.function for node in f.node_def)]


def called(nodes, definition):
    """The nodes, and those of every function that they reach."""
    functions = {f.signature.name: f.node_def for f in definition.library.function}
    for node in nodes:
        yield node
        for attribute in node.attr.values():
            for function in (attribute.func, *attribute.list.func):
                yield from called(functions.get(function.name, ()), definition)


def device_nodes(graph):
    definition = graph.as_graph_def()
    return list(called([node for node in definition.node if "_tpu_replicate" in node.attr], definition))


def noise_with_state(graph):
    kinds = {node.op for node in device_nodes(graph)}
    return {op for op in kinds if re.search("Random|Normal|Rng|Multinomial", op) and "Stateless" not in op}


class OnTheCpu:
    """Infeed goes to `fed`, and the device loop reads `rows`. A sum is that of cores which all get these rows."""

    def __init__(self, graph, cores):
        self.fed, self.rows, self._cores = collections.defaultdict(list), None, cores
        self._python_ops = tf.Graph()
        definition = graph.as_graph_def()
        loops = [node for node in definition.node if node.op == "While"]
        self._hosts = [node.name for node in loops if "_tpu_replicate" not in node.attr]
        self._device = [node.name for node in loops if "_tpu_replicate" in node.attr]
        self._starts = [node.name for node in definition.node if node.op == "MakeIterator"]
        (state,) = graph.get_collection(model_fn.STATE_COLLECTION)
        self.setup = state.setup
        for node in nodes_of(definition):
            self._replace(node)
        with tf.Graph().as_default() as copy:
            v1.import_graph_def(definition, name="")
            self._handles = {k: copy.get_tensor_by_name(v.handle.name) for k, v in state.variables.items()}
            self._reads = {
                name: tf.raw_ops.ReadVariableOp(resource=handle, dtype=state.variables[name].dtype)
                for name, handle in self._handles.items()
            }
            per_loop = copy.get_tensor_by_name("tpu_estimator/iterations_per_loop:0")
            self._starts.append(tf.raw_ops.AssignVariableOp(resource=per_loop, value=1))
        self._starts += [variable.initializer.name for variable in graph.get_collection("variables")]
        self.session = v1.Session(
            graph=copy, config=v1.ConfigProto(graph_options={"place_pruned_graph": True})
        )
        self.session.run(self._starts)

    def feed_a_step(self):
        self.session.run(self._hosts)

    def train_a_step(self, rows):
        self.rows = rows
        self.session.run(self._device)

    def weights(self):
        return {name: np.array(value) for name, value in self.session.run(self._reads).items()}

    def _replace(self, node):
        types = list(node.attr["dtypes"].list.type) if "dtypes" in node.attr else []
        if node.op == "InfeedEnqueueTuple":
            own = self.fed[tf.DeviceSpec.from_string(node.device).task, node.attr["device_ordinal"].i]
            self._call(node, lambda *columns: own.append([np.array(x) for x in columns]), types, [])
        elif node.op == "InfeedDequeueTuple":
            self._call(node, lambda: self.rows, [], types)
        elif node.op == "OutfeedEnqueueTuple":
            self._call(node, lambda *_: None, types, [])
        elif node.op == "CrossReplicaSum":
            self._call(node, self._sum, [node.attr["T"].type, tf.int32], [node.attr["T"].type])
        elif node.op == "TPUReplicatedInput":
            node.op = "AddN"
            for name in ("index", "is_mirrored_variable", "is_packed"):
                node.attr.pop(name, None)
        elif node.op == "TPUReplicateMetadata":
            node.op = "NoOp"
            node.attr.clear()
        # A function's nodes name the output that they read, and the two ops name theirs differently.
        node.input[:] = [re.sub(r"(InfeedQueue/dequeue):outputs:", r"\1:output:", x) for x in node.input]
        node.device = ""
        for name in [name for name in node.attr if name.lower().startswith(("_tpu", "_xla"))]:
            del node.attr[name]

    def _sum(self, value, groups):
        assert groups.tolist() == [list(range(self._cores))]
        return value * np.float32(self._cores)

    def _call(self, node, function, takes, gives):
        with self._python_ops.as_default():
            v1.py_func(
                function, [v1.placeholder(tf.as_dtype(x)) for x in takes], list(map(tf.as_dtype, gives))
            )
        node.op = "PyFunc"
        node.attr.clear()
        for name, value in self._python_ops.get_operations()[-1].node_def.attr.items():
            node.attr[name].CopyFrom(value)


def named(columns, setup):
    return dict(zip(sorted([*setup.data.names, POSITION]), columns, strict=True))


def errors_against_one_core(graph, cores):
    """For each variable, how far its change in a step is from its change on a single core with the same rows."""
    tpu = OnTheCpu(graph, cores)
    with tpu.session:
        before = tpu.weights()
        tpu.feed_a_step()
        tpu.train_a_step(tpu.fed[0, 0][0])
        after = tpu.weights()
    state = State(tpu.setup)
    state.assign(before)
    step = tf.function(lambda rows: steps.train_step(state, rows, Replicas(), frozenset()), autograph=False)
    step(named(tpu.rows, tpu.setup))
    assert after[STEP] == 1
    return {
        name: tiny.relative_difference(wanted - before[name], after[name] - before[name])
        for name, wanted in state.read().items()
    }


@pytest.mark.parametrize(("cores", "hosts"), SLICES)
@pytest.mark.slow
def test_every_applied_gradient_comes_straight_from_a_sum(cores, hosts):
    nodes = device_nodes(training_graph(cores, hosts))
    sums = {node.name for node in nodes if node.op == "CrossReplicaSum"}
    gradients = [node.input[2].split(":")[0] for node in nodes if node.op.startswith("ResourceApply")]
    assert len(gradients) == 2 * 4 + 5  # The discriminator's four weights twice, and the generator's five.
    assert set(gradients) <= sums


@pytest.mark.parametrize(("cores", "hosts"), SLICES)
def test_the_sums_have_the_right_scale(cores, hosts):
    errors = errors_against_one_core(training_graph(cores, hosts), cores)
    assert {name: error for name, error in errors.items() if not error < 1e-3} == {}  # `max` can miss a NaN.


def test_variables_are_made_and_initialised_outside_the_device_s_program():
    compiled = {node.op for node in training_graph(8, 1).as_graph_def().node if "_tpu_replicate" in node.attr}
    assert "While" in compiled
    assert compiled & {"VarHandleOp", "AssignVariableOp"} == set()


@pytest.mark.slow
def test_a_missing_sum_is_noticed(monkeypatch):
    monkeypatch.setattr(v1.tpu, "cross_replica_sum", lambda value, groups: value)
    assert max(errors_against_one_core(build(8, 1), 8).values()) > 0.5


@pytest.mark.parametrize(("cores", "hosts"), SLICES)
def test_hosts_feed_disjoint_rows_that_make_up_the_batch(cores, hosts):
    tpu = OnTheCpu(training_graph(cores, hosts), cores)
    with tpu.session:
        tpu.feed_a_step()
        tpu.feed_a_step()
    assert sorted(tpu.fed) == [(host, core) for host in range(hosts) for core in range(8)]
    whole = training_input(prepare(tiny.FACES), tpu.setup, 0)(batch_size=ROWS * cores, shard=0, shards=1)
    span = tpu.setup.parts * ROWS * cores
    for step, wanted in enumerate(whole.take(2)):
        shares = [named(tpu.fed[place][step], tpu.setup) for place in sorted(tpu.fed)]
        fed = {name: np.concatenate([share[name] for share in shares]) for name in wanted}
        assert sorted(fed[POSITION]) == list(range(step * span, (step + 1) * span))
        np.testing.assert_equal(fed, {name: column.numpy() for name, column in wanted.items()})


@pytest.mark.parametrize("mode", ["train", "eval", "predict"])
@pytest.mark.parametrize(("cores", "hosts"), SLICES)
def test_the_device_has_no_stateful_noise_and_the_input_no_python(cores, hosts, mode):
    graph = training_graph(cores, hosts) if mode == "train" else build(cores, hosts, mode)
    assert "StatelessRandomUniformFullIntV2" in {node.op for node in device_nodes(graph)}
    assert noise_with_state(graph) == set()
    everything = {node.op for node in nodes_of(graph.as_graph_def())}
    assert "ReadFile" in everything
    assert everything & PYTHON_OPS == set()


def test_stateful_noise_on_the_device_is_noticed():
    class Noisy(tiny.SmoothGAN):
        def predict(self, networks, batch):
            return {k: x + tf.random.normal(x.shape) for k, x in super().predict(networks, batch).items()}

    assert noise_with_state(build(8, 1, "predict", Noisy())) == {"RandomStandardNormal"}
