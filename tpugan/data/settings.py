"""Where the examples come from, and how they are prepared."""

from typing import Literal

from tpugan.config import Config

Resize = Literal["crop", "fit", "stretch"]
MAX_SIDE = 4096
MAX_CLASSES = 100_000


class DataSettings(Config):
    """The settings of `Data`, which documents them. `Data` adds the methods that need the sources."""

    source: str
    size: tuple[int, int] | None = None
    channels: int | None = None
    resize: Resize = "crop"
    label: str | None = None
    image: str | None = None
    validation: float = 0.05
    strict: bool = False
    classes: int | None = None
    next_frame: str | None = None

    def validate(self) -> None:
        self.require("source", bool(self.source.strip()), "a name or a path")
        sides_fit = self.size is None or all(1 <= side <= MAX_SIDE for side in self.size)
        self.require("size", sides_fit, f"a height and a width from 1 to {MAX_SIDE}")
        self.require("channels", self.channels in (None, 1, 3, 4), "1, 3 or 4")
        self.require("validation", 0 <= self.validation < 1, "at least 0 and below 1")
        self.require(
            "classes", self.classes is None or 0 <= self.classes <= MAX_CLASSES, f"from 0 to {MAX_CLASSES:,}"
        )
