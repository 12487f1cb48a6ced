"""Sources, the prepared cache and the stream. The names outside `__all__` are for tpugan's own use."""

from tpugan.data.cache import Prepared
from tpugan.data.decoding import read_picture
from tpugan.data.preparation import Data, describe, prepare  # noqa: F401
from tpugan.data.spec import MASK, POSITION, DataSpec, Field  # noqa: F401
from tpugan.data.stream import eval_stream, train_stream

__all__ = ["Data", "DataSpec", "Field", "Prepared", "eval_stream", "prepare", "read_picture", "train_stream"]
