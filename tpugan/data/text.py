"""Text files and tables, however an editor or a spreadsheet saved them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from tpugan.errors import UserError

DELIMITERS = ("\t", ",", ";", "|", " ")  # A space stands for any run of white space.
LAST_SPACE = "last space"  # Leaves the spaces in a path that one word follows.
_PADDING = " \t\xa0\u200b\ufeff\x1a"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def decode_text(content: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252 text, with plain line ends."""
    try:
        # No guessing library: chardet 7 upsets Colab's `requests`, and the others garble short tables.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise UserError(f"{name} is not a text file. Save a list or a table as plain text or CSV, in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def delimiter_of(line: str) -> str:
    """The delimiter of one row of a table. A row of one cell counts as space-separated."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    unquoted = re.sub(r"[\"']", "", line)  # The sniffer would take a space beside a quote for the delimiter.
    return sniffer.sniff(f"{unquoted.strip()} ", "".join(DELIMITERS)).delimiter


def rows(text: str, delimiter: str | None, name: str) -> Iterator[Row]:
    """The non-blank rows, without padding or empty last cells. With no delimiter, a line is one cell."""
    for line, cells in _split(text, delimiter, name):
        cells = [cell.strip(_PADDING) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def _split(text: str, delimiter: str | None, name: str) -> Iterator[tuple[int, list[str]]]:
    if delimiter in (None, " ", LAST_SPACE):
        for number, line in enumerate(io.StringIO(text), 1):
            if delimiter == " ":
                cells = re.findall(r'"[^"]*"|\S+', line)
            else:
                cells = line.strip().rsplit(None, 1 if delimiter else 0)
            yield number, [cell.strip('"') for cell in cells]
        return
    reader = csv.reader(io.StringIO(text), delimiter=delimiter or ",", skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}, line {start}: {error}. Is a quotation mark left open?") from error


def whole_number(cell: str) -> str:
    """`1` for a spreadsheet's `1.0`, `1,00`, `+1` or `1E+00`. Any other text stays as it is."""
    number = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if match := re.fullmatch(r"\+?(-?[0-9]+)(,00?|\.0+)?", number):
        return match[1]
    if re.fullmatch(r"[-+]?[0-9]([.,][0-9]+)?[eE]\+0[0-9]", number):
        value = float(number.replace(",", "."))
        return str(int(value)) if value.is_integer() else cell
    return cell


def natural_order(name: str) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
