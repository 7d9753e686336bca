"""A bounded cache for functions of one string."""

from collections.abc import Callable

MAX_CACHED_LENGTH = 64


class StringCache[Value](dict[str, Value]):
    """A dictionary in which `cache[text]` is `compute(text)`.

    Its memory is bounded: it skips strings longer than `MAX_CACHED_LENGTH`, and at `size` entries
    it evicts the newer half, since the strings that occur first in a text tend to be frequent.
    """

    def __init__(self, compute: Callable[[str], Value], size: int = 1 << 15) -> None:
        """Create an empty cache of the results of `compute`."""
        self._compute, self._size = compute, size

    def __missing__(self, text: str) -> Value:
        value = self._compute(text)
        if len(text) <= MAX_CACHED_LENGTH:
            if len(self) >= self._size:
                for key in list(self)[self._size // 2 :]:
                    self.pop(key, None)  # another thread may have evicted it
            self[text] = value
        return value
