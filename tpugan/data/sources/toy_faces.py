"""`toy_faces`: simple faces, drawn on the spot at any size, so that everything runs with no download."""

import colorsys
import random
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from tpugan.data.settings import DataSettings
from tpugan.data.sources.base import Contents, Example, Named, Source, choose, count_in

_VERSION = 1
_COUNT = 4000
_SIZE = (32, 32)
_SPLIT_OF_LAST_DIGIT = {1: "validation", 2: "test"}
_HAIR = {
    "black": (38, 32, 36),
    "brown": (112, 70, 40),
    "blond": (232, 194, 102),
    "red": (196, 78, 38),
    "grey": (176, 178, 186),
}
_YES_OR_NO = {"smiling": 0.5, "glasses": 0.3, "long_hair": 0.45, "hat": 0.2}
_SKIN = np.array([(255, 224, 196), (234, 184, 142), (190, 134, 92), (128, 84, 58)])
_INK = (44, 30, 34)

Colour = tuple[int, ...]


def class_names(data: DataSettings) -> tuple[str, ...]:
    attribute = _attribute(data)
    if attribute is None:
        return ()
    return tuple(_HAIR) if attribute == "hair" else (f"not_{attribute}", attribute)


def _attribute(data: DataSettings) -> str | None:
    return choose("toy_faces attribute", data.label, [*_YES_OR_NO, "hair"]) if data.label else None


def _find(data: DataSettings) -> Source:
    count = count_in(data.source, _COUNT, least=1, example=64)
    attribute = _attribute(data)

    def example(index: int) -> Example:
        pixels, attributes = draw(index, data.size or _SIZE, transparent=data.channels == 4)
        split = _SPLIT_OF_LAST_DIGIT.get(index % 10, "train")
        return Example(f"{index:06d}", {"image": pixels}, attributes[attribute] if attribute else None, split)

    return Source(str(_VERSION), lambda: Contents(map(example, range(count)), count, class_names(data)))


class _Pen:
    """Draws around the middle of the head, in units of the picture's shorter side."""

    def __init__(self, image: Image.Image, x: float, y: float, zoom: float) -> None:
        self._draw = ImageDraw.Draw(image)
        self._unit = min(image.size) * zoom
        self._x, self._y = image.width / 2 + x * self._unit, image.height / 2 + y * self._unit

    def _box(self, x: float, y: float, across: float, down: float) -> list[float]:
        corners = ((x - across, y - down), (x + across, y + down))
        return [value for u, v in corners for value in (self._x + u * self._unit, self._y + v * self._unit)]

    def oval(self, box: Sequence[float], colour: Colour, angles: tuple[int, int] = (0, 360)) -> None:
        self._draw.chord(self._box(*box), *angles, fill=colour)

    def curve(
        self, box: Sequence[float], colour: Colour, width: float, angles: tuple[int, int] = (0, 360)
    ) -> None:
        self._draw.arc(self._box(*box), *angles, fill=colour, width=max(1, round(width * self._unit)))

    def bar(self, box: Sequence[float], colour: Colour) -> None:
        self._draw.rounded_rectangle(self._box(*box), int(0.6 * min(box[2:]) * self._unit), fill=colour)


def draw(index: int, size: tuple[int, int], transparent: bool = False) -> tuple[np.ndarray, dict[str, int]]:
    """Face number `index`, the same at every size, and its attributes."""
    uniform = random.Random(index).random  # The one method that Python keeps the same across versions.

    def between(low: float, high: float) -> float:
        return low + (high - low) * uniform()

    def tint(saturation: float, value: float) -> Colour:
        return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(uniform(), saturation, value))

    attributes = {name: int(uniform() < share) for name, share in _YES_OR_NO.items()}
    attributes["hair"] = int(uniform() * len(_HAIR))
    hair = _mix(list(_HAIR.values())[attributes["hair"]], _INK, between(0, 0.15))
    tone = between(0, len(_SKIN) - 1)
    skin = _mix(_SKIN[int(tone)], _SKIN[int(tone) + 1], tone % 1)
    shade = _mix(skin, (110, 50, 40), 0.25)
    background, shirt, hat = tint(between(0.15, 0.4), between(0.85, 1)), tint(0.6, 0.7), tint(0.65, 0.75)
    across, down, turn = between(0.23, 0.28), between(0.28, 0.32), between(-0.035, 0.035)

    # Pillow draws hard edges, so draw large and average down.
    scale = max(2, min(8, 192 // min(size)))
    canvas = (size[1] * scale, size[0] * scale)
    image = Image.new("RGBA", canvas) if transparent else Image.new("RGB", canvas, background)
    pen = _Pen(image, between(-0.04, 0.04), between(-0.03, 0.03), between(0.95, 1.1))
    if attributes["long_hair"]:
        pen.bar((0, 0.14, across + 0.06, 0.26), hair)
    pen.oval((0, -0.07, across + 0.06, down), hair)
    pen.bar((0, 1.36, 0.36, 1), shirt)
    pen.oval((0, 0.31, 0.1, 0.12), shade)
    for side in (-1, 1):
        pen.oval((side * across, 0.03, 0.04, 0.06), shade)
    pen.oval((0, 0.01, across, down), skin)
    parting, fringe = between(-0.6, 0.6), between(0.08, 0.125)
    for side in (-1, 1):
        reach = across * (1 - side * parting) / 2
        pen.oval((side * (across - reach) * 0.9, 0.07 - down, reach + 0.02, fringe), hair)
    _features(pen, attributes, skin, shade, hair, turn, between(0.095, 0.12), between(0.08, 0.125))
    if attributes["hat"]:
        pen.oval((0, 0.13 - down, across + 0.06, 0.26), hat, (180, 360))
        pen.bar((0, 0.12 - down, across + 0.1, 0.035), _mix(hat, _INK, 0.3))
    return np.asarray(image.reduce(scale)), attributes


def _features(
    pen: _Pen,
    attributes: dict[str, int],
    skin: Colour,
    shade: Colour,
    hair: Colour,
    turn: float,
    eyes: float,
    mouth: float,
) -> None:
    white, lips = (252, 250, 246), (132, 36, 48)
    for side in (-1, 1):
        x = turn + side * eyes
        pen.oval((turn / 2 + side * 0.15, 0.115, 0.045, 0.03), _mix(skin, (240, 90, 100), 0.25))
        pen.oval((x, 0, 0.05, 0.04), white)
        pen.oval((x + turn / 3, 0, 0.028, 0.034), _INK)
        pen.curve((x, -0.04, 0.06, 0.045), _mix(hair, _INK, 0.4), 0.016, (215, 325))
        if attributes["glasses"]:
            pen.curve((x, 0, 0.092, 0.082), _INK, 0.022)
    if attributes["glasses"]:
        pen.bar((turn, -0.01, eyes - 0.08, 0.01), _INK)
    pen.oval((1.3 * turn, 0.085, 0.03, 0.022), shade)
    if attributes["smiling"]:
        pen.oval((turn, 0.155, mouth, 0.095), lips, (0, 180))
        pen.oval((turn, 0.165, 0.75 * mouth, 0.036), white, (0, 180))
    else:
        pen.bar((turn, 0.19, 0.65 * mouth, 0.015), lips)


def _mix(one: Sequence[int], other: Sequence[int], share: float) -> Colour:
    return tuple(round(a + (b - a) * share) for a, b in zip(one, other, strict=True))


TOY_FACES = Named(_find, (*_SIZE, 3), class_names)
