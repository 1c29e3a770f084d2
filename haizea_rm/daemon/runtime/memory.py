"""Keeping Python's cycle collector off what holds no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_lived() -> Iterator[None]:
    """It would go over 100,000 leases again and again while they are loaded, and find nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
