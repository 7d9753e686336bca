"""The static vectors that a network reads besides its hashed features."""

from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from treestill.features.vectors import Vectors, load_vectors

_FILES = "word-vectors.npz", "tag-vectors.npz"


class StaticVectors(NamedTuple):
    """A network's word vectors and tag vectors. Either may be absent."""

    words: Vectors | None = None
    tags: Vectors | None = None

    @property
    def width(self) -> int:
        """The total number of dimensions."""
        return sum(vectors.dimensions for vectors in self if vectors)

    @property
    def vocabulary(self) -> Set[str]:
        """The words that have vectors, in lower case."""
        if not self.words:
            return frozenset()
        words = self.words.word_to_row.keys()
        return words if self.words.folded else set(map(str.lower, words))

    def save(self, directory: Path) -> None:
        """Write the tables to `directory`."""
        for vectors, name in zip(self, _FILES, strict=True):
            if vectors:
                vectors.save(directory / name)

    @classmethod
    def load(cls, directory: Path) -> StaticVectors:
        """Read the tables that `directory` has."""
        paths = (directory / name for name in _FILES)
        return cls(*(load_vectors(path) if path.exists() else None for path in paths))
