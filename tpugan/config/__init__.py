"""The one config system: frozen dataclasses that check themselves, turn into JSON and take overrides."""

from tpugan.config.base import Config, Count, Depth, Fraction, NonNegative, Positive, Size, Width

__all__ = ["Config", "Count", "Depth", "Fraction", "NonNegative", "Positive", "Size", "Width"]
