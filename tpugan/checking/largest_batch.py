"""The search for the largest batch that fits, in few compilations."""

import bisect
from collections.abc import Callable

from tpugan.checking.compiler import Compiled

# 1 to 16, then eight sizes for each doubling. They are round numbers, to suit a TPU's tiles.
_SIZES = [*range(1, 8), *(size << shift for shift in range(18) for size in range(8, 16))]


def largest_that_fits(compile_at: Callable[[int], Compiled], size: int, first: Compiled) -> int:
    """The largest size found to fit, where the next of `_SIZES` does not; 0 if none does.

    `first` is the compilation at `size`. Memory is nearly linear in the size, so each try is a secant step.
    """
    fits, too_large = 0, _SIZES[-1] + 1
    points = [(0, 0)]
    compiled = first
    while True:
        fits, too_large = (size, too_large) if compiled.fits else (fits, size)
        untried = [candidate for candidate in _SIZES if fits < candidate < too_large]
        if not untried:
            return fits
        points.append((size, compiled.bytes or 0))
        (size_a, bytes_a), (size_b, bytes_b) = points[-2:]
        slope = (bytes_b - bytes_a) / (size_b - size_a)
        # Near the limit the compiler rematerialises, which is not linear, so fall back to bisection.
        if bytes_b and slope > 0 and len(points) <= 5:
            guess = size_b + (compiled.bytes_available - bytes_b) / slope
            size = untried[max(bisect.bisect_right(untried, guess) - 1, 0)]
        else:
            size = untried[min(len(untried) // 2, 7)]
        compiled = compile_at(size)
