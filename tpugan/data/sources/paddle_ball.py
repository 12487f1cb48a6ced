"""`paddle_ball`: a small game, played at random and written as the TFRecords that `frames` reads."""

import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tpugan import files
from tpugan.data import trees
from tpugan.data.settings import DataSettings
from tpugan.data.sources import frames
from tpugan.data.sources.base import Contents, Named, Source, count_in

_VERSION = 1
_COUNT = 20_000
_RECORDS_PER_GAME = 10

# How far each action moves the paddle down.
ACTIONS = {"stay": 0, "up": -2, "down": 2}
SIDE, WALL = 32, 2
PADDLE_LEFT, PADDLE_WIDTH, PADDLE_HEIGHT = 27, 2, 8
COURT_LEVEL, LINE_LEVEL, PADDLE_LEVEL, BALL_LEVEL = 40, 100, 180, 255
_BALL = 3


class Game(NamedTuple):
    """The paddle's top row, and the ball's top left corner and speed, in pixels."""

    paddle: int
    row: int
    column: int
    down: int
    across: int

    def after(self, action: int) -> "Game":
        paddle = min(max(self.paddle + list(ACTIONS.values())[action], WALL), SIDE - WALL - PADDLE_HEIGHT)
        row, down = _bounced(self.row, self.down, WALL, SIDE - WALL - _BALL)
        blocked = self.column + _BALL <= PADDLE_LEFT and paddle - _BALL < row < paddle + PADDLE_HEIGHT
        column, across = _bounced(self.column, self.across, 0, (PADDLE_LEFT if blocked else SIDE) - _BALL)
        return Game(paddle, row, column, down, across)

    def frame(self) -> np.ndarray:
        pixels = np.full((SIDE, SIDE, 1), COURT_LEVEL, np.uint8)
        pixels[:WALL] = pixels[-WALL:] = pixels[::2, SIDE // 2] = LINE_LEVEL
        pixels[self.row : self.row + _BALL, self.column : self.column + _BALL] = BALL_LEVEL
        pixels[self.paddle : self.paddle + PADDLE_HEIGHT, PADDLE_LEFT:][:, :PADDLE_WIDTH] = PADDLE_LEVEL
        return pixels


def _bounced(place: int, speed: int, low: int, high: int) -> tuple[int, int]:
    place += speed
    return (place, speed) if low <= place <= high else (2 * min(max(place, low), high) - place, -speed)


def turns(folder: str) -> Iterator[tuple[list[Game], int]]:
    """Endlessly yields the last few states and the next action. Each folder has games of its own."""
    for number in itertools.count():
        # Only `random()` is promised to give the same numbers in every Python.
        draws = iter(random.Random(f"{folder} {number}").random, None)

        def pick(options: range | tuple[int, ...], draws: Iterator[float] = draws) -> int:
            return options[int(next(draws) * len(options))]

        paddle = pick(range(WALL, SIDE - WALL - PADDLE_HEIGHT + 1, 2))
        place = pick(range(WALL, SIDE - WALL - _BALL + 1)), pick(range(SIDE - _BALL + 1))
        states = [Game(paddle, *place, pick((-2, -1, 1, 2)), pick((-2, -1, 1, 2)))]
        for _ in range(frames.USUAL_FRAMES - 1 + _RECORDS_PER_GAME):
            action = pick(range(len(ACTIONS)))
            if len(states) >= frames.USUAL_FRAMES:
                yield states[-frames.USUAL_FRAMES :], action
            states.append(states[-1].after(action))


def _record(states: list[Game], action: int) -> bytes:
    example = tf.train.Example()
    features = {setting: example.features.feature[name] for setting, name in frames.USUAL_NAMES.items()}
    features["image"].bytes_list.value.append(np.concatenate([game.frame() for game in states], -1).tobytes())
    features["label"].int64_list.value.append(action)
    features["next_frame"].bytes_list.value.append(states[-1].after(action).frame().tobytes())
    return example.SerializeToString(deterministic=True)


def _find(data: DataSettings) -> Source:
    count = count_in(data.source, _COUNT, least=10, example=200)

    def read() -> Contents:
        root, held_out = f"{files.home()}/paddle_ball/{count}", count // 10
        names = []
        for folder, records in {"train": count - 2 * held_out, "val": held_out, "test": held_out}.items():
            names.append(f"{folder}/games.tfrecords.gz")
            with files.writing(f"{root}/{names[-1]}") as path, tf.io.TFRecordWriter(path, "GZIP") as writer:
                for states, action in itertools.islice(turns(folder), records):
                    writer.write(_record(states, action))
        contents = frames.read(trees.Folder(root, names), data.replace(**frames.USUAL_NAMES))
        assert contents
        return contents._replace(total=count, class_names=tuple(ACTIONS))

    return Source(str(_VERSION), read)


PADDLE_BALL = Named(_find, (SIDE, SIDE, 1), lambda _: tuple(ACTIONS), has_frames=True)
