"""Appending episodes to a `Monitor`'s CSV file, which the csv module does far more slowly than they are played."""

from typing import Any

import numpy as np

from rl_envs.compiled import Array, Kernel, Part

MILLION = 1_000_000
LARGEST = 1e9  # below this, a float has room for six decimals
FEW_ROWS = 256
MAX_ROW_BYTES = 64
ZERO, MINUS, POINT, COMMA, RETURN, NEWLINE = b"0-.,\r\n"


class RowWriter(Part, trusted=True):
    """Writes "return,length,time" lines into `text` from its end backwards, since digits come last first."""

    returns: Array  # in millionths, like `times`
    lengths: Array
    times: Array
    text: Array

    def write(self) -> int:
        """Return where the text starts."""
        at = len(self.text)
        for k in range(len(self.lengths) - 1, -1, -1):
            at = self.put(RETURN, self.put(NEWLINE, at))
            at = self.put(COMMA, self.decimal(self.times[k], at))
            at = self.put(COMMA, self.digits(self.lengths[k], 1, at))
            at = self.decimal(self.returns[k], at)
        return at

    def put(self, character: int, at: int) -> int:
        self.text[at - 1] = character
        return at - 1

    def digits(self, number: int, fewest: int, at: int) -> int:
        last = at - fewest
        while number > 0 or at > last:
            at, number = self.put(ZERO + number % 10, at), number // 10
        return at

    def decimal(self, millionths: int, at: int) -> int:
        fraction, places = abs(millionths) % MILLION, 6
        while places > 1 and fraction % 10 == 0:
            fraction, places = fraction // 10, places - 1
        at = self.digits(abs(millionths) // MILLION, 1, self.put(POINT, self.digits(fraction, places, at)))
        return self.put(MINUS, at) if millionths < 0 else at


def write_rows(writer: Any, returns: Array, lengths: Array, times: Array) -> None:
    """Append to SB3's `ResultsWriter`, with six decimals as it has."""
    if len(returns) < FEW_ROWS or not np.abs(returns).max() < LARGEST:
        rows = zip(returns.tolist(), lengths.tolist(), times.tolist(), strict=True)
        writer.logger.writer.writerows((round(total, 6), length, round(when, 6)) for total, length, when in rows)
    else:
        scaled = [np.rint(column * MILLION).astype(np.int64) for column in (returns, times)]
        text = np.empty(MAX_ROW_BYTES * len(returns), np.uint8)
        start = Kernel(RowWriter(returns=scaled[0], lengths=lengths, times=scaled[1], text=text), "write").call()
        writer.file_handler.write(text[start:].tobytes().decode())
    writer.file_handler.flush()
