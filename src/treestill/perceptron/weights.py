"""The weight tables of an averaged perceptron, and their file."""

from pathlib import Path

import numpy as np

from treestill.arrays import Float64Array, FloatArray
from treestill.errors import TreestillError
from treestill.io.npz import read_npz
from treestill.jit import jit_inline
from treestill.perceptron.features import TABLE_SIZE

_WEIGHTS_FILE = "weights.npz"
_MAX_FILE_BYTES = 8 * TABLE_SIZE
"""An annotator has at most two tables, in float16."""


class AveragedWeights:
    """Weights during training, with what is needed to average them over all steps.

    Attributes:
        weights: The current weights.
        update_sums: The sum of the updates to each weight, each multiplied by its step number.
        step_count: The number of steps taken.
    """

    def __init__(self) -> None:
        self.weights = np.zeros(TABLE_SIZE, np.float32)
        self.update_sums = np.zeros(TABLE_SIZE, np.float64)
        self.step_count = 0

    def compute_average(self) -> FloatArray:
        """Return the averaged weights, rounded as on disk so that saving changes no prediction."""
        average = self.weights - self.update_sums / max(self.step_count, 1)
        return average.astype(np.float16).astype(np.float32)


@jit_inline
def update_weight(
    weights: FloatArray, update_sums: Float64Array, index: int, delta: float, step: int
) -> None:
    """Add `delta` to one weight of an `AveragedWeights`, whose arrays are passed separately."""
    weights[index] += delta
    update_sums[index] += delta * step


def save_weights(directory: Path, **tables: FloatArray) -> None:
    """Write the named weight tables to `directory`, in float16."""
    float16_tables = {name: table.astype(np.float16) for name, table in tables.items()}
    np.savez_compressed(directory / _WEIGHTS_FILE, allow_pickle=False, **float16_tables)


def load_weights(directory: Path) -> dict[str, FloatArray]:
    """Read the tables that `save_weights` wrote."""
    path = directory / _WEIGHTS_FILE
    tables = read_npz(path, _MAX_FILE_BYTES)
    for name, table in tables.items():
        if table.shape != (TABLE_SIZE,):  # the kernels do not check bounds
            raise TreestillError(
                f"{path}: table {name!r} has the shape {table.shape}, expected ({TABLE_SIZE},)"
            )
    return {name: table.astype(np.float32) for name, table in tables.items()}
