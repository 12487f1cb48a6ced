"""Scores a run of the experiment next_frame against the paddle-and-ball game itself, on its test games.

python benchmarks/next_frame.py runs/next_frame [--picture=FILE.png]
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

import tpugan
from tpugan.data import pictures
from tpugan.data.sources import paddle_ball
from tpugan.data.sources.paddle_ball import ACTIONS, Game
from tpugan.sampling.rollout import random_actions
from tpugan.sampling.views import captioned_rows

EXAMPLES = 2000
HORIZONS = (1, 5, 10, 20, 50)


def frames_of(games: list[Game]) -> np.ndarray:
    return np.array([game.frame() for game in games])


def paddle_tops(frames: np.ndarray) -> np.ndarray:
    """Where a paddle fits each frame best."""
    misfit = np.abs(frames[:, :, paddle_ball.PADDLE_LEFT, 0].astype(int) - paddle_ball.PADDLE_LEVEL)
    return np.lib.stride_tricks.sliding_window_view(misfit, paddle_ball.PADDLE_HEIGHT, 1).sum(-1).argmin(1)


def squared_error(frames: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(np.square(frames / 255 - truth / 255)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir")
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    model = tpugan.load(options.model_dir)

    def predict(stacks: np.ndarray, action: int) -> np.ndarray:
        made = model.predict(history=stacks[:, :-1], image=stacks[:, -1], label=action)["next_frame"]
        return np.rint(made.clip(0, 1) * 255).astype(np.uint8)

    pasts = [states for states, _ in itertools.islice(paddle_ball.turns("test"), EXAMPLES)]
    stacks, games = np.array([frames_of(states) for states in pasts]), [states[-1] for states in pasts]
    for action, name in enumerate(ACTIONS):
        tops, right = paddle_tops(predict(stacks, action)), [game.after(action).paddle for game in games]
        unmoved = np.equal(right, [game.paddle for game in games])
        print(f"{name}: paddle on the right row {np.mean(tops == right):.2%}; repeating {unmoved.mean():.2%}")

    stacks, games = stacks[::10], games[::10]  # One start from each game.
    start, actions, strips = stacks[:, -1], random_actions(max(HORIZONS), len(ACTIONS), 0), []
    for number, action in enumerate(actions, 1):
        games, made = [game.after(action) for game in games], predict(stacks, action)
        stacks, truth = np.concatenate([stacks[:, 1:], made[:, None]], 1), frames_of(games)
        strips.append((truth[0], made[0]))
        if number in HORIZONS:
            errors = squared_error(made, truth), squared_error(start, truth)
            print(f"{number} ahead: mse {errors[0]:.2g}; repeating {errors[1]:.2g}")

    if options.picture:
        rows = list(np.moveaxis(strips[1:24:2], 1, 0))
        for action in range(len(ACTIONS)):
            frames = list(frames_of(pasts[0]))
            for _ in range(24):
                frames.append(predict(np.array([frames[-4:]]), action)[0])
            rows.append(np.array(frames[5::2]))
        captions = ["the game", "predicted", *(f"always {name}" for name in ACTIONS)]
        sheet = captioned_rows([row.repeat(2, 1).repeat(2, 2) for row in rows], captions)
        options.picture.write_bytes(pictures.encode_png(sheet))


if __name__ == "__main__":
    main()
