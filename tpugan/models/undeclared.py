"""The capabilities that a model does not declare, inferred from its names or its data. Nothing else guesses them."""

from collections.abc import Collection
from typing import Any

import tensorflow as tf

from tpugan.data.spec import DataSpec
from tpugan.losses import mean_per_example
from tpugan.models.capabilities import Capabilities
from tpugan.models.model import Model, one_prediction
from tpugan.models.network import Networks


def declares_capabilities(model: Model) -> bool:
    """A user's subclass of a built-in model may have changed what it can do, so inheriting does not count."""
    owner = next(kind for kind in type(model).__mro__ if "capabilities" in vars(kind))
    owner_is_ours, model_is_ours = (kind.__module__.startswith("tpugan.") for kind in (owner, type(model)))
    return owner is not Model and (model_is_ours or not owner_is_ours)


def capabilities_of(model: Model, predictions: Collection[str] | None = None) -> Capabilities:
    """`predictions` are the keys that `predict` returns. Before the networks exist, `shown` stands in."""
    if declares_capabilities(model):
        return model.capabilities()

    def method(name: str) -> Any:
        return getattr(model, name) if callable(getattr(model, name, None)) else None

    def first(*names: str) -> str | None:
        return next((name for name in names if name in known), None)

    known = model.shown if predictions is None else predictions
    last = model.shown[-1] if model.shown else None
    from_noise = set(model.predict_fields) <= {"label"}
    sample = last if last and "generated_data" not in model.shown else "generated_data"
    has_dropped_generate = getattr(model, "generate", False) is None
    latent_size = None if has_dropped_generate else getattr(model, "latent_size", None)
    return model.capabilities().replace(
        targets="target" in model.shown,
        sample=sample if from_noise else None,
        generate=method("generate") and one_prediction(method("generate"), "generated_data"),
        latent_size=latent_size if isinstance(latent_size, int) else None,
        prior=method("generator_inputs"),
        encode=method("encode"),
        decode=method("encode") and method("decode"),
        reconstruction=None if from_noise else first("reconstruction"),
        translation=None if from_noise else first("generated_data"),
        features=first("features", "code"),
        output=last,
        sheet=model.shown,
    )


def with_row_detection(can: Capabilities, model: Model, data: DataSpec) -> Capabilities:
    """An autoencoder of numbers detects by its squared error, in which each standardised value counts alike."""
    is_numbers = "image" in data.names and data.field("image").standardized
    if can.detect or not (can.reconstruction and is_numbers and can.inputs == ("image",)):
        return can
    reconstruct = one_prediction(model.predict, can.reconstruction)

    def detect(networks: Networks, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        errors = tf.square(reconstruct(networks, {"image": rows}) - rows)
        return mean_per_example(errors), errors

    return can.replace(detect=detect)
