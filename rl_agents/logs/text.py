"""Numbers as Python, pandas and spreadsheets write them."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable

WORDS = {"true": 1, "false": 0, "yes": 1, "no": 0, "": math.nan, "none": math.nan}
OTHER_MARK = {".": ",", ",": "."}
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d?\d?([{other} ]\d\d\d)+([{mark}]\d*)?") for mark, other in OTHER_MARK.items()
}
NEGATIVE = re.compile(r"\(([\d., ]*\d)\)|([\d., ]+)-")  # as accountants write it
AROUND_NUMBERS = re.compile(r"dtype=[\w.]+|[A-Za-z][\w.]*\(|[][(),;]")  # as in array([1, 2], dtype=int8)


def _number(text: str) -> float:
    """A whole number stays one, since a float would round it if it were large."""
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that it could have."""
    text, readings = unicodedata.normalize("NFKC", text).replace("−", "-").strip().lower(), {}
    if text in WORDS:
        return dict.fromkeys(OTHER_MARK, WORDS[text])
    if negative := NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    for mark, other in OTHER_MARK.items():
        plain = text.replace(other, "").replace(" ", "") if GROUPED[mark].fullmatch(text) else text
        if other not in plain:
            with contextlib.suppress(ValueError):
                readings[mark] = _number(plain.replace(mark, "."))
    return readings


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can have only one."""
    return next((next(iter(readings)) for cell in cells if len(readings := _readings(cell)) == 1), None)


def numbers_in(text: str, width: int, decimal: str | None) -> list[float]:
    """The numbers in a cell that should have `width` of them. A blank is NaN."""
    readings = _readings(text) if width == 1 or not text.strip() else {}
    if not readings:
        pieces = AROUND_NUMBERS.sub(" ", text).lower().split()
        try:
            return [WORDS[piece] if piece in WORDS else _number(piece) for piece in pieces]
        except ValueError:
            raise ValueError("is not a number" if width == 1 else "is not a list of numbers") from None
    if decimal not in readings and (decimal is not None or len(set(map(repr, readings.values()))) > 1):
        raise ValueError('depends on the decimal mark: pass decimal="." or decimal=",", and keep to one')
    return [readings[decimal or next(iter(readings))]] * width
