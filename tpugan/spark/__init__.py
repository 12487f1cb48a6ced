"""Prepare data and train on a Spark cluster. It needs the `spark` extra."""

import lazy_loader

# Loaded on first use, so that a task which only watches a worker imports no TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
