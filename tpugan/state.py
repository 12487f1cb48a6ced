"""A model's variables: made once for each graph, named by path, and started from the seed."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from tpugan import console, tf_private, tpu_random
from tpugan.data.cache import Prepared
from tpugan.data.spec import CODE, MIRRORED_CODE, POSITION, DataSpec
from tpugan.errors import UserError, require_known, unknown_name
from tpugan.layers import RandomLayer
from tpugan.layers.given import CreatedVariables
from tpugan.layers.limits import limited_weights
from tpugan.layers.paths import layers_by_path
from tpugan.models import keras_terms
from tpugan.models.capabilities import Batch, Capabilities
from tpugan.models.frozen import networks_of, with_codes
from tpugan.models.model import Model, Tensors
from tpugan.models.network import Networks, building
from tpugan.models.undeclared import capabilities_of, declares_capabilities, with_row_detection
from tpugan.optimizers.base import Updater, zeros_variable
from tpugan.run.migrations import adapts_keras, as_written_for

STEP = "global_step"
OPTIMIZERS = "optimizers"

Precision = Literal["float32", "bfloat16"]
_POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16"}
# Takes the eval step's tensors, and returns more metrics by name, each with one value per example.
MetricFn = Callable[[dict[str, tf.Tensor]], Mapping[str, tf.Tensor]]
# The value of every variable, by its name in a checkpoint.
Weights = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Setup:
    """All that decides what the steps compute, apart from the examples."""

    model: Model
    data: DataSpec
    seed: int = 0
    precision: Precision = "float32"
    written_for: int | None = None
    # Whether the predict step runs the capability `generate` in place of the model's `predict`.
    generates: bool = False
    # The codes that the predict step gives in place of that: those of the `image`, and perhaps of its mirror image.
    encodes: tuple[str, ...] = ()
    # Whether the predict step runs the eval step, so that each example's tensors reach the host.
    evaluates: bool = False
    # Whether the eval step adds `nll`, which costs thousands of passes through a decoder.
    estimates_likelihood: bool = False
    # Whether an untrained part, or noise that would not repeat, is an error, as in a new run, or a warning.
    strict: bool = False

    @functools.cached_property
    def capabilities(self) -> Capabilities:
        capabilities = capabilities_of(self.model)
        if self.generates:
            return Capabilities(("label",) if capabilities.is_conditional else (), sample="generated_data")
        return capabilities

    def generate(self, networks: Networks, batch: Batch) -> Tensors:
        generate = capabilities_of(self.model).generate
        assert generate
        return {"generated_data": generate(networks, batch)}

    def encode(self, networks: Networks, batch: Batch) -> Tensors:
        codes = {CODE: batch[CODE]}
        if MIRRORED_CODE in self.encodes:
            with tpu_random.scope(MIRRORED_CODE):
                mirrored = {"image": tf.reverse(batch["image"], [2])}
                codes[MIRRORED_CODE] = with_codes(self.model, networks, mirrored)[CODE]
        return codes

    @property
    def parts(self) -> int:
        """How many times a step passes fresh examples through the networks."""
        return len(self.model.schedule()) * self.model.accumulate


class State:
    """The networks, the optimizers' state unless `training` is false, and the step.

    made_for: the data that the networks are made for, if they are only to predict for data of another size.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        training: bool = True,
        step: tf.Variable | None = None,
        made_for: DataSpec | None = None,
    ) -> None:
        self.setup = setup
        self.step = zeros_variable((), tf.int64) if step is None else step
        # The names of the weights that the user set or loaded. Only `initial` finds them.
        self.given: set[str] = set()
        self._warnings: set[str] = set()
        adapts = adapts_keras(setup.written_for)
        with (
            as_written_for(setup.written_for),
            _keras_defaults(setup),
            limited_weights(),
            tf.variable_creator_scope(_unaggregated) if adapts else contextlib.nullcontext(),
            tf_private.no_keras_session(),
            tf_private.counting_names_afresh(),
        ):
            self.networks = networks_of(setup.model, made_for or setup.data, setup.written_for)
            # Keras 2 rebuilds a Sequential on its second batch size, so call it twice before tracing.
            for rows in (2, 3) if tf_private.IS_2_15 and tf.executing_eagerly() else (2,):
                predictions = self._call_networks(rows, with_losses=made_for is None)
        self.capabilities = capabilities_of(setup.model, predictions)
        if (latent := self.capabilities.latent) and latent in predictions:
            self.capabilities = self.capabilities.replace(latent_size=predictions[latent].shape[1])
        self.capabilities = with_row_detection(self.capabilities, setup.model, setup.data)
        if declares_capabilities(setup.model):
            self.capabilities.check(setup.data.names, predictions)

        self.variables: dict[str, tf.Variable] = {STEP: self.step}
        self._paths: dict[int, str] = {}
        trained = self.trained_by()
        for name, network in self.networks.items():
            _prepare_layers(layers_by_path(network.layer, name))
            network.is_untrained = not trained[name] and any(w.trainable for w in network.weights.values())
            for path, weight in network.weights.items():
                # A layer that two networks share is stored once.
                self.variables[self._paths.setdefault(id(weight.variable), path)] = weight.variable
        with as_written_for(setup.written_for):
            self.updaters = self._make_updaters() if training else {}
        for objective, updater in self.updaters.items():
            self.variables.update({f"{OPTIMIZERS}/{objective}/{k}": v for k, v in updater.state().items()})

    @classmethod
    def initial(cls, setup: Setup, *, training: bool = True) -> "State":
        """An eager state at step 0."""
        created = CreatedVariables()
        with _global_generators_seeded(setup.seed), created.recording():
            state = cls(setup, training=training)
        state.given = created.given({path: state.variables[path] for path in state._paths.values()})
        for path, values in state.initial_values():
            state.variables[path].assign(values)
        if keras_terms.may_add_losses(state.networks):
            start = state.read()  # A layer of the user's may change its state whenever it is called.
            keras_terms.require_means(setup.model, state.networks, setup.data, setup.precision)
            state.assign(start)
        return state

    def initial_values(self) -> Iterator[tuple[str, tf.Tensor]]:
        """Redraws each random weight from a hash of the seed and its path, so that Keras 2 and 3 agree.

        Those that were given stay as they are. They come one at a time, so that a large model is not held twice.
        """
        for network in self.networks.values():
            for path, (variable, _, initializer) in network.weights.items():
                settings = _initializer_settings(initializer)
                if path in self.variables and path not in self.given and settings.get("seed", 0) is None:
                    digest = hashlib.blake2b(f"{self.setup.seed}:{path}".encode(), digest_size=4).digest()
                    settings["seed"] = 1 + int.from_bytes(digest, "little") // 4
                    seeded = type(initializer).from_config(settings)
                    yield path, seeded(tuple(variable.shape), dtype="float32")

    def read(self) -> Weights:
        # A copy, since an array may share the variable's memory.
        return {name: np.array(variable.numpy()) for name, variable in self.variables.items()}

    def assign(self, weights: Mapping[str, np.ndarray | tf.Tensor]) -> None:
        for name in weights.keys() & self.variables.keys():
            self.variables[name].assign(weights[name])

    def trained_by(self) -> dict[str, list[str]]:
        """The objectives that list each network."""
        objectives = self.setup.model.objectives()
        return {x: [name for name, goal in objectives.items() if x in goal.networks] for x in self.networks}

    def parameter_counts(self) -> dict[str, int]:
        """The number of trainable values in each network that an objective trains."""
        return {
            name: sum(
                w.variable.shape.num_elements() for w in self.networks[name].weights.values() if w.trainable
            )
            for name, objectives in self.trained_by().items()
            if objectives
        }

    def report(self, message: str) -> None:
        if self.setup.strict:
            raise UserError(message)
        if message not in self._warnings:
            self._warnings.add(message)
            console.warn(message)

    def report_noise(self, message: str) -> None:
        # A TF-GAN script, whose data has no fields, keeps the noise that it draws itself.
        if adapts_keras(self.setup.written_for) and self.setup.data.fields:
            self.report(message)

    @tf.autograph.experimental.do_not_convert  # As in the steps.
    def _call_networks(self, rows: int, with_losses: bool) -> Tensors:
        """Makes the variables, as Keras does that on a layer's first call. Returns the predictions."""
        model = self.setup.model
        zeros = {x.name: tf.zeros((rows, *x.shape), x.model_dtype) for x in self.setup.data.fields}
        with building(rows) as positions, _no_breakpoints():
            batch = with_codes(model, self.networks, {POSITION: positions, **zeros})
            if with_losses:
                model.losses(self.networks, batch, tuple(model.objectives()))
            try:
                predictions = model.predict(self.networks, batch)
            except NotImplementedError:  # A model with no `predict` still trains.
                return {}
        return dict(predictions) if isinstance(predictions, Mapping) else {}

    def _make_updaters(self) -> dict[str, Updater]:
        objectives = self.setup.model.objectives()
        require_known("objective", itertools.chain(*self.setup.model.schedule()), objectives)
        if idle := [x for x in objectives if x not in itertools.chain(*self.setup.model.schedule())]:
            self.report(
                f"{type(self.setup.model).__name__}.schedule() leaves out the objective {idle[0]!r}, which would "
                f"never be trained. Override it: return [*super().schedule(), ({idle[0]!r},)]."
            )
        updaters = {}
        for name, objective in objectives.items():
            weights = [w for network in objective.networks for w in self.networks[network].weights.values()]
            variables = {self._paths[id(w.variable)]: w.variable for w in weights if w.trainable}
            if not variables:
                raise UserError(f"The objective {name!r} has no trainable weights in {objective.networks}.")
            layers = {}
            for network in objective.networks:
                layers.update(layers_by_path(self.networks[network].layer, network))
            updaters[name] = objective.optimizer.make_layer_updater(layers, variables)
        return updaters


def with_data_weights(weights: Weights, model: Model, data: Prepared) -> Weights:
    """A new run's weights, with those that the model computes from its data."""
    found = {}
    for name, values in model.weights_from_data(data).items():
        if name not in weights:
            raise unknown_name("weight", name, weights)
        found[name] = np.asarray(values, weights[name].dtype)
        if found[name].shape != weights[name].shape:
            raise UserError(
                f"{type(model).__name__}.weights_from_data gives {name} the shape {found[name].shape}, "
                f"but it has {weights[name].shape}."
            )
    return {**weights, **found}


def _prepare_layers(layers: Mapping[str, tf.keras.layers.Layer]) -> None:
    for path, layer in layers.items():
        if not getattr(layer, "trainable", True):
            for inner in layers_by_path(layer, path).values():  # Keras misses those that were made later.
                inner.trainable = False
        tf_private.look_up_random_ops_late(layer)
        if isinstance(layer, RandomLayer):
            layer.stream = path
        elif isinstance(layer, tf.keras.layers.BatchNormalization) and getattr(layer, "fused", False):
            # With oneDNN, TF 2.15 rewrites convolution, fused batch norm and tanh to an op that it lacks.
            layer.fused = False


def _unaggregated(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
    """Keras asks for batch norm's averages to be averaged over replicas, which rounds. Here they are equal."""
    plain = {"synchronization": tf.VariableSynchronization.AUTO, "aggregation": tf.VariableAggregation.NONE}
    return create(**{**options, **plain})


def _initializer_settings(initializer: object) -> dict[str, object]:
    is_keras = type(initializer).__module__.split(".")[0] in ("keras", "tf_keras")
    return initializer.get_config() if is_keras and hasattr(initializer, "get_config") else {}


@contextlib.contextmanager
def _no_breakpoints() -> Iterator[None]:
    """A `breakpoint()` in a model waits for real examples."""
    hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: None
    try:
        yield
    finally:
        sys.breakpointhook = hook


@contextlib.contextmanager
def _keras_defaults(setup: Setup) -> Iterator[None]:
    """Keras takes the precision from a global, and seeds an unseeded initializer from `random`."""
    policy, random_state = tf.keras.mixed_precision.global_policy(), random.getstate()
    # After `disable_v2_behavior` Keras has no policy, and refuses to set one.
    has_policy = policy.compute_dtype is not None or setup.precision != "float32"
    if has_policy:
        tf.keras.mixed_precision.set_global_policy(_POLICIES[setup.precision])
    random.seed(setup.seed)
    try:
        yield
    finally:
        if has_policy:
            tf.keras.mixed_precision.set_global_policy(policy)
        random.setstate(random_state)


@contextlib.contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    """For initial weights that Keras does not draw, such as those of `tf.random_normal_initializer`."""
    own_seed, numpy_state = tf_private.global_seed(), np.random.get_state()
    tf.random.set_seed(seed)
    np.random.seed(divmod(seed, 2**32))
    try:
        yield
    finally:
        tf.random.set_seed(own_seed)
        np.random.set_state(numpy_state)
