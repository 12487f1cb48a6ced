"""Encodes pictures and decodes codes of any size, for a model that has a `stride`.

Group normalisation and attention see the whole picture, so tiles give a slightly different result. Pictures therefore
pass whole up to the size that SDXL and FLUX.1 work at, and only larger ones in tiles.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from tpugan.engines.inference import Arrays
from tpugan.errors import UserError

WHOLE_PIXELS = 2**20
TILE = 512
# The signatures that it runs, by the input that each takes.
INPUTS = {
    **dict.fromkeys(("encode", "posterior", "tokenize", "reconstruct"), "image"),
    **{"decode": "code", "detokenize": "tokens"},
}

# Takes a signature's name and one example's input, and gives its outputs.
Run = Callable[[str, np.ndarray], Arrays]


class Coder:
    """blends_codes: whether the tiles of a code may be averaged where they overlap. A codebook's may not."""

    def __init__(self, run: Run, stride: int, blends_codes: bool) -> None:
        self._run, self._stride, self._blends_codes = run, stride, blends_codes

    def __call__(self, name: str, given: np.ndarray) -> Arrays:
        """A code leaves out the last rows and columns that do not fill a position, as in diffusers."""
        if name == "reconstruct":
            return self._reconstruct(given)
        encodes = INPUTS[name] == "image"
        # The values along a side for each position of the code: in the input, and in the outputs.
        taken, made = (self._stride, 1) if encodes else (1, self._stride)
        grid = [side // taken for side in given.shape[:2]]
        if not all(grid):
            raise UserError(
                f"{INPUTS[name]} must be at least {taken}x{taken}, and is {given.shape[0]}x{given.shape[1]}."
            )
        if grid[0] * grid[1] * self._stride**2 <= WHOLE_PIXELS:
            return self._run(name, given)
        tiles = functools.partial(_tiles, side=max(TILE // self._stride, 4), detail=made)
        blends = self._blends_codes or not encodes
        results: Arrays = {}
        for (rows, row_shares), (columns, column_shares) in itertools.product(
            *(tiles(length, blends=blends) for length in grid)
        ):
            shares = np.outer(row_shares, column_shares)
            for key, values in self._run(name, given[_scaled(rows, taken), _scaled(columns, taken)]).items():
                if key not in results:
                    results[key] = np.zeros((grid[0] * made, grid[1] * made, *values.shape[2:]), values.dtype)
                weights = shares.reshape(shares.shape + (1,) * (values.ndim - 2)).astype(values.dtype)
                results[key][_scaled(rows, made), _scaled(columns, made)] += weights * values
        return results

    def _reconstruct(self, picture: np.ndarray) -> Arrays:
        height, width, _ = picture.shape
        padded = np.pad(
            picture, [(0, -height % self._stride), (0, -width % self._stride), (0, 0)], "symmetric"
        )
        return {"output": self("decode", self("encode", padded)["code"])["output"][:height, :width]}


def _tiles(length: int, side: int, detail: int, blends: bool) -> list[tuple[slice, np.ndarray]]:
    """Along one axis of the code: each tile's positions, and its share of the `detail` results of each."""
    side = min(side, length)
    starts = [*range(0, length - side, side - side // 4 or 1), length - side]
    # It is next to nothing at a tile's edges, which have seen the padding.
    bump = np.sin(np.pi * (np.arange(side * detail) + 0.5) / (side * detail)) ** 4
    shares = np.zeros((len(starts), length * detail))
    for share, start in zip(shares, starts, strict=True):
        share[start * detail :][: len(bump)] = bump
    shares = shares / shares.sum(0) if blends else np.arange(len(starts))[:, None] == shares.argmax(0)
    spans = [slice(start, start + side) for start in starts]
    return [(span, share[_scaled(span, detail)]) for span, share in zip(spans, shares, strict=True)]


def _scaled(span: slice, factor: int) -> slice:
    return slice(span.start * factor, span.stop * factor)
