"""A next-frame model's roll-out: each predicted frame is fed back as the newest."""

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from tpugan.data import pictures
from tpugan.engines.inference import Arrays, to_pixels
from tpugan.sampling.views import rgb_image
from tpugan.serving.runner import Runner

_HELD_FRAMES = 4
_MIN_WIDTH = 256
_CAPTION_HEIGHT = 14


def random_actions(count: int, choices: int, seed: int) -> list[int]:
    """Each is held for a few frames, so that its effect shows."""
    generator = random.Random(seed)
    held = [int(generator.random() * choices) for _ in range(0, count, _HELD_FRAMES)]
    return [held[frame // _HELD_FRAMES] for frame in range(count)]


def roll_out(runner: Runner, start: Arrays, actions: Sequence[int]) -> Iterator[np.ndarray]:
    """The uint8 frames [N, H, W, C] that follow each action in turn."""
    history, frame = start["history"], start["image"]
    for action in actions:
        predicted = runner.call("predict", {"history": history, "image": frame, "label": action})
        history = np.concatenate([history[:, 1:], frame[:, None]], 1)
        frame = to_pixels(runner.setup.model, predicted[str(runner.state.capabilities.next_frame)])
        yield frame


def animation(runner: Runner, start: Arrays, actions: Sequence[int]) -> Iterator[np.ndarray]:
    """Sheets of the recorded frames, then of the predicted ones, each above the action that led to it."""
    for frames in (*np.moveaxis(start["history"], 1, 0), start["image"]):
        yield _captioned(frames, "recorded")
    for number, (action, frames) in enumerate(zip(actions, roll_out(runner, start, actions), strict=True), 1):
        yield _captioned(frames, f"predicted {number}, action {runner.setup.data.class_names[action]}")


def _captioned(frames: np.ndarray, caption: str) -> np.ndarray:
    sheet = pictures.sheet(frames)
    zoom = math.ceil(_MIN_WIDTH / sheet.shape[1])
    sheet = np.asarray(rgb_image(sheet)).repeat(zoom, 0).repeat(zoom, 1)
    canvas = Image.fromarray(np.pad(sheet, [(0, _CAPTION_HEIGHT), (0, 0), (0, 0)], constant_values=255))
    ImageDraw.Draw(canvas).text((2, len(sheet) + 1), caption.encode("ascii", "replace").decode(), "black")
    return np.asarray(canvas)
