import io
import itertools

import numpy as np
import pytest
from PIL import Image

from tpugan import Data, UserError
from tpugan.data import describe, prepare
from tpugan.data.sources import paddle_ball
from tpugan.data.sources.paddle_ball import Game

pytestmark = pytest.mark.both_versions


def examples(prepared):
    for split in prepared.counts:
        for name, batch in zip(prepared.names(split), prepared.read(split, 1), strict=True):
            yield name, {field: values[0] for field, values in batch.items()}


def assert_holds(prepared, written):
    assert prepared.counts == {"train": 6, "validation": 2, "test": 3}
    for name, example in examples(prepared):
        frames, action = written[name]
        np.testing.assert_array_equal([*example["history"], example["image"], example["target"]], frames)
        assert example["label"] == action


@pytest.mark.parametrize("shape", [(84, 84, 1), (84, 84, 3), (210, 160, 3)])
def test_the_usual_records_need_no_setting(write_game, shape):
    folder, written = write_game(shape)
    assert_holds(prepare(Data(folder)), written)


def test_names_size_and_the_number_of_frames_can_differ(write_game):
    folder, written = write_game((5, 7, 3), ("obs", "move", "then"), stacked=2)
    named = Data(folder, image="obs", label="move", next_frame="then")
    assert_holds(prepare(named.replace(size=(5, 7))), written)
    with pytest.raises(UserError, match=r"data\.size=HxW"):
        prepare(named)
    with pytest.raises(UserError, match=r"no feature 'a_t'.*data\.label=NAME"):
        prepare(named.replace(label=None))


def test_integer_lists_and_one_hot_actions(write_game):
    def change(features):
        lists = {name: np.frombuffer(features[name], np.uint8) for name in ("s_t", "x_t_1")}
        return {**lists, "a_t": np.eye(3)[features["a_t"]]}

    folder, written = write_game(change=change)
    assert_holds(prepare(Data(folder)), written)


def test_every_frame_is_resized_alike(write_game):
    folder, written = write_game((8, 8, 3))
    for name, example in examples(prepare(Data(folder, size=(4, 4), channels=1))):
        small = [Image.fromarray(frame).convert("L").resize((4, 4)) for frame in written[name][0]]
        found = np.array([*example["history"], example["image"], example["target"]])
        np.testing.assert_array_equal(found[..., 0], small)


@pytest.mark.parametrize("white", [255, 1])
def test_a_mean_file_gives_the_shape_and_travels_with_the_cache(write_game, tmp_path, white):
    folder, written = write_game((5, 7, 1))
    without = prepare(Data(folder, size=(5, 7)))
    mean = np.linspace(0, 0.9, 35).reshape(5, 7)
    np.save(folder / "mean.npy", mean * white)
    copied = prepare(Data(folder)).copy_to(tmp_path / "copy")
    assert_holds(copied, written)
    np.testing.assert_allclose(copied.mean_picture[..., 0], mean, atol=1e-7)
    assert without.mean_picture is None and without.fingerprint != copied.fingerprint
    assert prepare(Data(folder, size=(4, 4), channels=3)).mean_picture.shape == (4, 4, 3)


@pytest.mark.parametrize(
    "mean, message",
    [
        (np.zeros((5, 5)), "36 values"),
        (np.full((6, 6), np.nan), "levels from"),
        (np.full((6, 6), 300), "levels"),
    ],
)
def test_a_wrong_mean_file_is_refused(write_game, mean, message):
    folder, _ = write_game()
    np.save(folder / "mean.npy", mean)
    with pytest.raises(UserError, match=message):
        prepare(Data(folder))


def png():
    buffer = io.BytesIO()
    Image.new("L", (6, 6)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda f: {**f, "s_t": f["s_t"][:-1]}, "two or more frames"),
        (lambda f: {**f, "x_t_1": png()}, "raw uint8"),
        (lambda f: {**f, "x_t_1": np.zeros(36)}, "raw uint8"),
        (lambda f: {**f, "a_t": 0.5}, "action of example"),
        (lambda f: {**f, "s_t": f["s_t"] * (1 + f["a_t"])}, "differ in size or number"),
        (lambda f: {"s_t": f["s_t"]} if f["a_t"] else f, "lacks the feature"),
    ],
)
def test_bad_records_are_refused(write_game, change, message):
    with pytest.raises(UserError, match=message):
        prepare(Data(write_game(change=change)[0]))


def test_the_game_follows_its_rules():
    game = Game(paddle=10, row=12, column=23, down=1, across=2)
    assert game.after(0) == Game(10, 13, 23, 1, -2)  # Off the paddle.
    assert game._replace(paddle=2).after(1) == Game(2, 13, 25, 1, 2)  # Past it, and it is at the wall.
    assert Game(10, 2, 0, -2, -1).after(2) == Game(12, 4, 1, 2, 1)  # Out of a corner.


def test_paddle_ball_writes_records_that_read_as_any_others(tpugan_home):
    built_in = prepare(Data("paddle_ball:50"))
    assert built_in.counts == {"train": 40, "validation": 5, "test": 5}
    assert built_in.shards == prepare(Data(tpugan_home / "paddle_ball" / "50")).shards
    held_out = dict(examples(built_in))
    for index, (states, action) in enumerate(itertools.islice(paddle_ball.turns("test"), 5)):
        example = held_out[f"test/games.tfrecords.gz/{index}"]
        np.testing.assert_array_equal(example["image"], states[-1].frame())
        np.testing.assert_array_equal(example["target"], states[-1].after(action).frame())
    with pytest.raises(UserError, match="count from 10"):
        prepare(Data("paddle_ball:few"))


def test_the_data_is_described_without_reading_it(write_game):
    toy = Data("paddle_ball:50")
    assert describe(toy) == prepare(toy).spec.replace(mean=(), deviation=())
    own = Data("no/such/folder", size=(6, 6), channels=1, classes=3, next_frame="x_t_1")
    assert describe(own).fields == prepare(Data(write_game()[0])).spec.fields
