"""`tpugan-sample --decode`: the pictures of codes or tokens, which `--encode` or another model made."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tpugan.data import pictures
from tpugan.errors import UserError
from tpugan.sampling.codes import TOKENS, StoredCodes
from tpugan.sampling.writer import Samples, Writer
from tpugan.serving.arguments import checked

_BATCH_ROWS = 256


@dataclasses.dataclass
class FromCodes(Writer):
    codes: StoredCodes
    count: int | None

    @property
    def kind(self) -> str:
        return "decoded example"

    def write(self) -> Samples:
        self._call = "detokenize" if self.codes.kind == TOKENS else "decode"
        if self._call not in self.runner.signatures and self._call == "detokenize":
            raise UserError(
                f"Those are whole numbers, so tokens, and this {self.runner.model_name} has none."
            )
        shape = self.runner.signatures[self._call].outputs["output"].shape[1:]
        if stride := self.runner.state.capabilities.stride:
            _, first = next(self._inputs(1))
            shape = (first.shape[1] * stride, first.shape[2] * stride, shape[2])
        self.runner.check_label(self._call, self.label)
        names = self.codes.names[: self.count]
        for numbers, rows in self._inputs(len(names)):  # A bad row is found before any file is replaced.
            self._require_same_tokens(numbers, rows)
        batches = ((numbers, self._decode(numbers, rows)) for numbers, rows in self._inputs(len(names)))
        return self.write_in_order(pictures.file_stems(names), shape, batches)

    def _inputs(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        spec = self.runner.input_spec(self._call)
        # A code of any size may stand for a very large picture.
        size = self.runner.batch_size if self.runner.takes_any_size(self._call) else _BATCH_ROWS
        for start in range(0, count, size):
            rows = self.codes.rows(start, min(start + size, count))
            rows = self.runner.tokens(rows) if self._call == "detokenize" else rows
            yield start + np.arange(len(rows)), checked(rows, spec, self.runner.setup.data)

    def _decode(self, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.runner.call(self._call, {self.codes.kind: rows}, numbers, self.seed)["output"]

    def _require_same_tokens(self, numbers: np.ndarray, rows: np.ndarray) -> None:
        """Someone who edits the codes or the tokens of a file with both must not get the other's pictures."""
        if (tokens := self.codes.tokens_beside(numbers[0], numbers[-1] + 1)) is not None:
            decoded = self._decode(numbers, rows)
            other = self.runner.call("detokenize", {TOKENS: self.runner.tokens(tokens)}, numbers, self.seed)
            if not np.allclose(decoded, other["output"], atol=1e-3 * np.abs(decoded).max()):
                raise UserError(
                    "The file's `code` and `tokens` give different results. Save only the one to decode."
                )
