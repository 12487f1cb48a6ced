"""A trained model's functions, each traced once for any batch size. `tpugan.load` and the exports share them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tpugan import tpu_random
from tpugan.engines.inference import samples_from_noise
from tpugan.errors import UserError
from tpugan.layers.paths import layers_by_path
from tpugan.models.model import Batch
from tpugan.models.network import Networks
from tpugan.state import State
from tpugan.steps.inference import infer

Tensors = dict[str, tf.Tensor]
Specs = dict[str, tf.TensorSpec]
Method = Callable[[Networks, Batch], Mapping[str, tf.Tensor]]

INDEX = tf.TensorSpec([None], tf.int64, "index")
SEED = tf.TensorSpec([], tf.int64, "seed")


class Signature:
    """`function(inputs, index, seed)` gives a dict of tensors. A row's index and the seed decide its noise.

    Pixel fields go in as floats from 0 to 1.
    """

    def __init__(self, state: State, method: Method, inputs: Specs) -> None:
        model, data = state.setup.model, state.setup.data
        pixels = {field.name for field in data.fields if field.dtype == "uint8"}

        def on_batch(arrays: Tensors, index: tf.Tensor, seed: tf.Tensor) -> Tensors:
            features = {
                name: model.from_pixels(x * 255) if name in pixels else x for name, x in arrays.items()
            }
            return infer(state, method, {**features, tpu_random.OFFSET_FEATURE: index}, seed, "predict")

        self.inputs = inputs
        try:
            self.function = trace(on_batch, inputs, INDEX, SEED)
        except (TypeError, ValueError):
            # Training has fixed shapes, so a user's layer may rely on knowing the batch size.
            self.function = _row_by_row(on_batch, inputs)
        self.outputs: Specs = {
            name: tf.TensorSpec([None, *x.shape[1:]], x.dtype, name)
            for name, x in self.function.structured_outputs.items()
        }

    def reads(self, name: str) -> bool:
        """Whether any output is computed from one of the inputs, or from the `seed`."""
        pending, reached = [tensor.op for tensor in self.function.outputs], set()
        while pending:
            if (op := pending.pop()) not in reached:
                reached.add(op)
                pending += [tensor.op for tensor in op.inputs]
        return self.function.inputs[[*sorted(self.inputs), "index", "seed"].index(name)].op in reached


class Signatures:
    """The functions that a model has, by name, traced when first asked for."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._model: Any = state.setup.model
        self._data = state.setup.data
        self._traced: dict[str, Signature] = {}
        self._layer_types: set[Any] = {
            type(layer)
            for name, network in state.networks.items()
            for layer in layers_by_path(network.layer, name).values()
        }
        self.makes_new_samples = hasattr(self._model, "generate") or samples_from_noise(self._model)

    def __getitem__(self, name: str) -> Signature:
        if name not in self._traced:
            if not self.has(name):
                raise self._lacks(name)
            if tf.__version__.startswith("2.15."):
                # An Estimator leaves Keras 2's classes on their graph-mode bases; a new instance moves them back.
                for kind in self._layer_types:
                    kind.__new__(kind)
            try:
                self._traced[name] = Signature(self._state, *getattr(self, f"_{name}")())
            except NotImplementedError as error:
                raise UserError(f"This model cannot {name}: {error}") from error
        return self._traced[name]

    def has(self, name: str) -> bool:
        model = self._model
        if name in ("generate", "latents"):
            return self.makes_new_samples and hasattr(model, "latent_size")
        if name in ("encode", "decode"):
            return hasattr(model, "encode") and hasattr(model, name)
        if name in ("reconstruct", "translate"):
            made = "reconstruction" if name == "reconstruct" else "generated_data"
            return not samples_from_noise(model) and made in self["predict"].outputs
        return self.makes_new_samples if name == "sample" else name in ("predict", "shown")

    def _lacks(self, name: str) -> UserError:
        # `sample` and `generate` are one call in Python.
        calls = {
            "sample": "generate",
            **{call: call for call in ("encode", "decode", "reconstruct", "translate")},
        }
        offered = [call for signature, call in calls.items() if self.has(signature)]
        wanted = "take a latent" if name in ("generate", "latents") else calls.get(name, name)
        return UserError(
            f"This {type(self._model).__name__} cannot {wanted}. It can: {', '.join([*offered, 'predict'])}."
        )

    def _predict(self) -> tuple[Method, Specs]:
        takes_latent = samples_from_noise(self._model) and self.has("generate")
        return self._model.predict, {**self._fields(), **(self._latent_spec() if takes_latent else {})}

    def _shown(self) -> tuple[Method, Specs]:
        """`predict` as training's sheets call it: a model may also read the fields that it shows."""
        shown = {name: self._field(name) for name in self._model.shown if name in self._data.names}
        return self._model.predict, {**self._fields(), **shown}

    def _sample(self) -> tuple[Method, Specs]:
        if hasattr(self._model, "generate"):
            return self._picture(self._model.generate, "generated_data", "image"), self._labels()
        made = self._model.shown[-1] if self._model.shown else "generated_data"
        return self._picture(self._model.predict, made, "image"), self._labels()

    def _generate(self) -> tuple[Method, Specs]:
        method, labels = self._sample()
        return method, {**self._latent_spec(), **labels}

    def _latents(self) -> tuple[Method, Specs]:
        def draw(networks: Networks, batch: Batch) -> Tensors:
            shape = [None, self._model.latent_size]
            if not hasattr(self._model, "generator_inputs"):
                return {"latent": tpu_random.normal(shape, "latent")}
            inputs = self._model.generator_inputs(batch)
            latent: Any = inputs.get("latent") if isinstance(inputs, Mapping) else inputs
            if not tf.is_tensor(latent) or not latent.shape.is_compatible_with(shape):
                raise UserError(
                    f"{type(self._model).__name__}.generator_inputs must return the latent, of size {shape[1]}, "
                    "or a dict that holds it as 'latent', for its latents to be read."
                )
            return {"latent": latent}

        return draw, self._labels()

    def _encode(self) -> tuple[Method, Specs]:
        def encode(networks: Networks, batch: Batch) -> Tensors:
            return {"code": self._model.encode(networks, batch["image"])}

        return encode, {"image": self._field("image")}

    def _decode(self) -> tuple[Method, Specs]:
        def decode(networks: Networks, batch: Batch) -> Tensors:
            return {"image": self._model.decode(networks, batch["code"])}

        return self._picture(decode, "image", "image"), self["encode"].outputs

    def _reconstruct(self) -> tuple[Method, Specs]:
        return self._picture(self._model.predict, "reconstruction", "image"), self._fields()

    def _translate(self) -> tuple[Method, Specs]:
        like = "target" if "target" in self._data.names else "image"
        return self._picture(self._model.predict, "generated_data", like), self._fields()

    def _picture(self, method: Method, prediction: str, like: str) -> Method:
        """One prediction as `output`, from 0 to 1 if the data's field `like` holds pixels."""

        @functools.wraps(method)
        def picture(networks: Networks, batch: Batch) -> Tensors:
            results = method(networks, batch)
            if prediction not in results:
                raise UserError(
                    f"{method.__qualname__} must return {prediction!r}, not only {list(results)}."
                )
            if self._data.field(like).dtype != "uint8":
                return {"output": results[prediction]}
            return {"output": tf.clip_by_value(self._model.to_unit_range(results[prediction]), 0.0, 1.0)}

        return picture

    def _field(self, name: str) -> tf.TensorSpec:
        field = self._data.field(name)
        return tf.TensorSpec([None, *field.shape], "float32" if field.dtype == "uint8" else field.dtype, name)

    def _fields(self) -> Specs:
        return {name: self._field(name) for name in self._model.predict_fields}

    def _labels(self) -> Specs:
        return {name: spec for name, spec in self._fields().items() if name == "label"}

    def _latent_spec(self) -> Specs:
        return {"latent": tf.TensorSpec([None, self._model.latent_size], tf.float32, "latent")}


def trace(function: Callable[..., Tensors], *specs: Any, **named_specs: tf.TensorSpec) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(*specs, **named_specs)


def _row_by_row(on_batch: Callable[[Tensors, tf.Tensor, tf.Tensor], Tensors], inputs: Specs) -> Any:
    single = tf.nest.map_structure(lambda x: tf.TensorSpec([1, *x.shape[1:]], x.dtype), (inputs, INDEX))
    on_row = trace(on_batch, *single, SEED)
    row_specs = {name: tf.TensorSpec(x.shape[1:], x.dtype) for name, x in on_row.structured_outputs.items()}

    def on_rows(arrays: Tensors, index: tf.Tensor, seed: tf.Tensor) -> Tensors:
        def on_one(row: tuple[Tensors, tf.Tensor]) -> Tensors:
            results = on_row(*tf.nest.map_structure(lambda x: x[None], row), seed)
            return {name: values[0] for name, values in results.items()}

        return tf.map_fn(on_one, (arrays, index), fn_output_signature=row_specs)

    return trace(on_rows, inputs, INDEX, SEED)
