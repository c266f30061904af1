"""Results go to standard output, and remarks to standard error."""

import json
import math
import sys
from typing import Any

from rl_agents.experiments.reports.tables import printable


def json_text(data: Any) -> str:
    """Strict JSON, in which NaN and the infinities are null."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(data), indent=2, default=str)


def remark(text: str) -> None:
    """Tell the user something that is not the result."""
    print(printable(text), file=sys.stderr)


def wants_progress() -> bool:
    """Whether a person is watching."""
    return sys.stderr.isatty()
