"""The wall clock, written as the API server wants it."""

import time
from datetime import UTC, datetime

from moorage.api.meta import format_time


def timestamp() -> str:
    return format_time(int(time.time()))


def micro_timestamp(seconds: float | None = None) -> str:
    """Leases and events need exactly six fractional digits."""
    return datetime.fromtimestamp(seconds or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
