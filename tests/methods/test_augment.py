import itertools

import numpy as np
import pytest
import tensorflow as tf
from methods.stepping import features_for, normal, on_shards, small, start, step, training

from tpugan import GAN, UserError
from tpugan.augment import Adaptive, DiffAugment
from tpugan.layers.stored import Stored
from tpugan.steps import eval_step

EVERY = ("flip", "color", "translation", "cutout")


def augmented(pictures, *transforms, probability=1.0):
    with training(len(pictures)):
        return DiffAugment(transforms)(tf.constant(pictures), probability).numpy()


def test_translation_makes_every_shift_up_to_an_eighth_and_fills_with_zeros():
    picture = normal(8, 16, 2)
    padded = np.pad(picture, [(1, 1), (2, 2), (0, 0)])
    shifts = {padded[y : y + 8, x : x + 16].tobytes() for y in range(3) for x in range(5)}
    assert {(moved + 0).tobytes() for moved in augmented(np.stack([picture] * 300), "translation")} == shifts


def test_cutout_zeroes_a_box_of_half_each_side_at_every_place():
    boxes = set()
    for y, x in itertools.product(range(5), range(6)):
        box = np.ones((4, 6, 1), np.float32)
        box[max(y - 1, 0) : y + 1, max(x - 1, 0) : x + 2] = 0
        boxes.add(box.tobytes())
    assert {cut.tobytes() for cut in augmented(np.ones((600, 4, 6, 1), np.float32), "cutout")} == boxes


def test_color_changes_brightness_saturation_and_contrast_within_their_ranges():
    pictures = normal(500, 3, 4, 3)
    changed = augmented(pictures, "color")
    grey, new_grey = pictures.mean(3, keepdims=True), changed.mean(3, keepdims=True)
    mean, new_mean = grey.mean((1, 2), keepdims=True), new_grey.mean((1, 2), keepdims=True)
    contrast = new_grey.std((1, 2), keepdims=True) / grey.std((1, 2), keepdims=True)
    saturation = (changed - new_grey).std((1, 2, 3), keepdims=True) / contrast
    saturation /= (pictures - grey).std((1, 2, 3), keepdims=True)
    expected = new_mean + contrast * (grey - mean + saturation * (pictures - grey))
    np.testing.assert_allclose(changed, expected, atol=1e-4)
    for values, bounds in ((new_mean - mean, (-0.5, 0.5)), (saturation, (0, 2)), (contrast, (0.5, 1.5))):
        assert (values.min(), values.max()) == pytest.approx(bounds, abs=0.03)


@pytest.mark.parametrize("probability", [0.0, 0.4, 1.0])
def test_each_picture_is_transformed_with_the_probability(probability):
    pictures = normal(2000, 2, 3, 1)
    outputs = augmented(pictures, "flip", probability=probability)
    same, mirrored = ((outputs == x).all((1, 2, 3)) for x in (pictures, pictures[:, :, ::-1]))
    assert (same | mirrored).all()
    assert mirrored.mean() == pytest.approx(probability / 2, rel=0.12)


def test_shards_augment_as_one_batch_does():
    pictures = normal(12, 8, 8, 3)
    shards = on_shards(3, 12, lambda own: DiffAugment(EVERY)(tf.constant(pictures[own]), 0.7))
    np.testing.assert_allclose(
        np.concatenate(shards), augmented(pictures, *EVERY, probability=0.7), atol=1e-6
    )


def test_gradients_pass_through_every_transform():
    # For given draws the transforms are affine, so a difference gives the exact slope.
    pictures, direction, upstream = normal(3, 4, 8, 8, 3)
    inputs = tf.constant(pictures)
    with training(4), tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = DiffAugment(EVERY)(inputs, 1.0)
    gradient = tape.gradient(outputs, inputs, tf.constant(upstream)).numpy()
    difference = augmented(pictures + direction, *EVERY) - outputs.numpy()
    assert (gradient * direction).sum() == pytest.approx((difference * upstream).sum(), rel=1e-4)


def test_the_discriminator_sees_both_sides_augmented_apart_and_only_in_training():
    seen = []

    class Mirror(GAN):
        def generator_inputs(self, batch):
            return batch["image"]

        def generator(self, data):
            return tf.keras.layers.Dense(1, kernel_initializer="ones")

        def discriminate(self, networks, data, generator_inputs):
            seen.append(data.numpy())
            return networks.discriminator(data)

    settings = small(augment=DiffAugment()).settings()
    del settings["generator"]
    state, image = start(Mirror(**settings)), normal(4, 4, 4, 1)
    seen.clear()
    eval_step(state, features_for(state, 4, image=image))
    np.testing.assert_allclose(seen, [image, image])
    seen.clear()
    step(state, image=image)
    assert len(seen) == 2
    assert not any(np.allclose(a, b) for a, b in itertools.combinations([image, *seen], 2))


@pytest.mark.parametrize(
    ("real", "threshold", "begin", "end"),
    [
        ([-1, 1, 1, 1, 1, 1, 1, 1], 0.0, 0.5, 0.58),  # The first shard alone would lower it.
        ([9, 9, 9, 9, 9, 9, -1, -1], 0.0, 0.5, 0.42),  # The first three would raise it.
        ([0.4] * 8, 0.5, 0.5, 0.42),
        ([-3, -3, -3, -3, -3, -3, -3, -9], None, 0.5, 0.58),  # The middle of all scores is -4.375.
        ([1] * 8, 0.0, 0.95, 1.0),
        ([-1] * 8, 0.0, 0.05, 0.0),
    ],
)
def test_every_shard_moves_the_probability_by_the_global_batch(real, threshold, begin, end):
    scores, stores = tf.constant(real, tf.float32)[:, None], [Stored(start=begin) for _ in range(4)]

    def adjust(own):
        Adaptive(0.6, examples=100).adjust(
            stores[own.start // 2], scores[own], tf.fill((2, 1), -5.0), threshold
        )

    on_shards(4, 8, adjust)
    assert [float(store.read()) for store in stores] == pytest.approx([end] * 4)


def test_the_adaptive_probability_is_state_that_the_augmentation_obeys():
    adaptive = small(augment=DiffAugment(probability=Adaptive(target=-0.99, examples=100)))
    state = start(adaptive)
    assert step(state, 16) == {**step(start(small()), 16), "augment_probability": 0}
    assert state.read()["augment_probability/value"] == pytest.approx(0.16)

    state = start(adaptive)
    state.assign({"augment_probability/value": np.float32(1)})
    assert step(state) == {**step(start(small(augment=DiffAugment()))), "augment_probability": 1}


def test_points_cannot_be_augmented():
    with pytest.raises(UserError, match=r"Set model\.augment=none"):
        augmented(normal(4, 2), "color")
