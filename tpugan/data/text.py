"""Text, however an editor or a spreadsheet saved it."""

import json
import re
import unicodedata

from tpugan.errors import UserError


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
