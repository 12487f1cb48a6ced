"""The one config system: frozen dataclasses that check themselves, turn into JSON and take overrides."""

from tpugan.config.base import Config, Fraction, NonNegative, Positive

__all__ = ["Config", "Fraction", "NonNegative", "Positive"]
