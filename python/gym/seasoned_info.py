"""What an evolved reward may read of an `info`. The bridge imports this, and an exported wrapper has a copy."""

from __future__ import annotations

import math
from typing import Any


def numbers_in(info: dict[str, Any], prefix: str = "", longest: int = 16) -> dict[str, float]:
    """The finite numbers of an `info`. Those within a dictionary or a short list are named by their path."""
    found: dict[str, float] = {}
    for key, given in info.items():
        value = given.tolist() if hasattr(given, "tolist") and getattr(given, "size", 1) <= longest else given
        if isinstance(value, (int, float)):
            if math.isfinite(value):
                found[f"{prefix}{key}"] = float(value)
        elif isinstance(value, dict):
            found.update(numbers_in(value, f"{prefix}{key}_"))
        elif isinstance(value, (list, tuple)) and len(value) <= longest:
            found.update(numbers_in({str(place): item for place, item in enumerate(value)}, f"{prefix}{key}_"))
    return found
