"""The cells of one column as numbers, dates, times or words, however people spell them."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from tpugan.data.tables.headers import MISSING, NO_NUMBER
from tpugan.data.tables.reading import Table, text_of
from tpugan.errors import UserError, brief

TRUTHS = {"false": 0, "true": 1, "no": 0, "yes": 1, "n": 0, "y": 1, "0": 0, "1": 1, "0.0": 0, "1.0": 1}
_UNITS = "[$€£¥₹]|%$|^(USD|EUR|GBP|CHF)|(USD|EUR|GBP|CHF)$"
_GROUPING = " '\u2019"
_GROUPED = r"[1-9]\d{0,2}(,\d\d)*"  # Before the last thousands, with India's lakhs.
# By decimal mark.
_NUMBERS = {
    mark: rf"([-+]?(({_GROUPED}([{other}{_GROUPING}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?)"
    for mark, other in (".,", ",.")
}
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?"
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y")
_PLAIN_ORDERS = ("%Y/%m/%d", "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%d/%b/%y", "%b/%Y", "%B/%Y")
ORDERS = {"day_first": _DAY_FIRST, "month_first": _MONTH_FIRST}


def decimal_marks(table: Table) -> str:
    """Those that the first rows plainly use. Semicolons between cells speak for the comma."""
    first = (
        text_of(pd.Series(table.cells[:200].to_numpy().ravel())) if table.content else text_of(pd.Series())
    )
    marks = _plain_marks(_bare(first))
    return marks or "," * (table.delimiter == ";" and first.str.contains(",").any())


@dataclasses.dataclass
class Cells:
    """Each reading has a float for each cell, and NaN where it fails. A spelling is parsed once, however common."""

    name: str
    series: pd.Series
    where: Callable[[int], str]  # From a row's position.
    marks: str = ""  # The table's `decimal_marks`.

    @functools.cached_property
    def _factors(self) -> tuple[np.ndarray, pd.Index]:
        return text_of(self.series).factorize()

    @functools.cached_property
    def spellings(self) -> pd.Series:
        return text_of(pd.Series(self._factors[1]))

    def _spread(self, by_spelling: pd.Series, dtype: type = float) -> np.ndarray:
        return by_spelling.to_numpy(dtype, na_value=np.nan if dtype is float else "")[self._factors[0]]

    def matches(self, pattern: str) -> np.ndarray:
        return self._spread(self.spellings.str.fullmatch(f"({pattern})")) > 0

    def faults(self, values: np.ndarray) -> np.ndarray:
        """Which of the cells that a reading failed on are not just missing."""
        failed = np.isnan(values)
        return failed & ~self.matches(NO_NUMBER) if failed.any() else failed

    def refusal(self, rows: np.ndarray, why: str) -> UserError:
        row = int(rows.argmax())
        return UserError(
            f"{self.where(row)}, column {self.name!r} holds {brief(str(self.series.iloc[row]))}, {why}"
        )

    @functools.cached_property
    def words(self) -> np.ndarray:
        """Empty where missing. Among codes of two capitals, NA is one of them."""
        words = self.spellings.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).str.normalize("NFC")
        words = words.str.replace("\xa0", " ")
        are_codes = words.str.fullmatch("[A-Z][A-Z]").sum() > 1
        return self._spread(
            words.mask(words.str.fullmatch(MISSING if are_codes else f"({MISSING}|NA)"), ""), object
        )

    def ranks(self, labels: Sequence[str]) -> np.ndarray:
        """A label such as NA is never taken for a missing cell."""
        ranks = {label: rank for rank, label in enumerate(labels)}
        as_spelt = self._spread(self.spellings.map(ranks))
        return np.where(np.isnan(as_spelt), pd.Series(self.words).map(ranks).to_numpy(float), as_spelt)

    @functools.cached_property
    def truths(self) -> np.ndarray:
        return self._spread(self.spellings.str.lower().map(TRUTHS))

    @functools.cached_property
    def times(self) -> np.ndarray:
        """In seconds."""
        return self._spread(_seconds(self.spellings))

    def numbers(self, are_whole: bool = False) -> np.ndarray:
        """Without currency, percent signs and the marks of thousands."""
        if self.series.dtype.kind in "biuf":
            return self.series.to_numpy(float, na_value=np.nan)
        if self.series.dtype.kind == "m":
            return self.series.dt.total_seconds().to_numpy(float)
        if "," not in self.marks:
            with contextlib.suppress(ValueError):
                return self._spread(self.spellings.astype("float64[pyarrow]"))
        text = _bare(self.spellings)
        mark = self._decimal_mark(text, are_whole)
        digits = text.where(text.str.fullmatch(_NUMBERS[mark])).str.replace(
            rf"[^-+\deE{mark}]", "", regex=True
        )
        return self._spread(digits.str.replace(",", ".").str.lstrip("+").astype("float64[pyarrow]"))

    def _decimal_mark(self, text: pd.Series, are_whole: bool) -> str:
        """1,234 needs evidence: of its own column, or else of its table."""
        if len(marks := _plain_marks(text)) > 1:
            is_mixed = (
                self._spread(~text.str.fullmatch(_NUMBERS["."]) & text.str.fullmatch(_NUMBERS[","])) > 0
            )
            if text.str.fullmatch(f"({_NUMBERS['.']}|{_NUMBERS[',']})").mean() > 0.9:
                raise self.refusal(is_mixed, "and others have the other decimal mark. Use one.")
        if marks or len(self.marks) == 1:
            return (marks or self.marks)[0]
        has_comma = text.str.fullmatch(_NUMBERS[","]) & text.str.contains(",")
        # Decimals would not come in threes in fifty cells, and not at all in others.
        are_thousands = has_comma.sum() >= 50 and text.str.fullmatch(r"-?[1-9]\d{0,2}").any()
        if has_comma.any() and not (are_whole or are_thousands or self.matches(".*[$£¥].*").any()):
            raise self.refusal(
                self._spread(has_comma) > 0,
                "which may have decimals or thousands. "
                f"Save it with decimal points, or for thousands set data.types={self.name}=integer.",
            )
        return "."

    def dates(self, order: str | None = None) -> tuple[np.ndarray, str | None]:
        """Seconds since 1970, in UTC if there is a zone. And the one of `ORDERS` that they are in, if any."""
        text = self.spellings.where(self.spellings.str.match(r"(\d{4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d$|\d{8}$)"))
        as_iso, is_version = _since_1970(text, "ISO8601"), self.matches(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?")
        if as_iso.notna().any() or (is_version.any() and not order) or not self.matches(r".*\d.*").any():
            return self._spread(as_iso), order
        parts = self.spellings.str.extract(r"^(.{6,20}?)(?:,? +(\d\d?:.*))?$")
        days, clock = parts[0].str.replace(r"[-/., ]+", "/", regex=True), _seconds(parts[1].fillna("0:00"))
        readings: dict[str | None, pd.Series] = {}
        for name, forms in [*((x, ORDERS[x]) for x in ([order] if order else ORDERS)), (None, _PLAIN_ORDERS)]:
            form = max(forms, key=lambda form: _since_1970(days[:50], form).count())
            readings[name] = _since_1970(days, form) + clock
        best, second, *_ = sorted(readings, key=lambda name: -readings[name].count())
        is_tie = readings[best].count() == readings[second].count() > 0
        if (
            is_tie
            and not self.matches(r"\d+\.\d+\.\d+.*").any()
            and not readings[best].equals(readings[second])
        ):
            raise self.refusal(
                self._spread(readings[best] - readings[second]) ** 2 > 0,
                f"which may have the day or the month first. Set data.types={self.name}=day_first, or month_first.",
            )
        return self._spread(readings[best]), best


def _bare(text: pd.Series) -> pd.Series:
    text = (
        text.str.normalize("NFKC")
        .str.replace(_UNITS, "", regex=True)
        .str.replace("\u2212", "-")
        .str.strip(_GROUPING)
    )
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # As accountants write a loss.


def _plain_marks(text: pd.Series) -> str:
    point, comma = (text.str.fullmatch(_NUMBERS[mark]) for mark in ".,")
    return "." * bool((point & ~comma).any()) + "," * bool((comma & ~point).any())


def _since_1970(text: pd.Series, form: str) -> pd.Series:
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.as_unit("us")
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()


def _seconds(text: pd.Series) -> pd.Series:
    parts = text[text.str.contains(":")].str.extract(f"^{_CLOCK}$")
    hour, minute, second = (parts[x].astype("Float64").astype(float) for x in ("hour", "minute", "second"))
    hour = hour.where(parts["half"].isna(), hour % 12 + 12 * parts["half"].str.lower().isin(["pm"]))
    return (3600 * hour + 60 * minute + second.fillna(0)).reindex(text.index)
