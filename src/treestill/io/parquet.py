"""Streaming of tables to Parquet. Requires the extra `parquet`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from treestill.errors import TreestillError, require_extra
from treestill.io.atomic_writes import is_text_stream, write_atomically
from treestill.io.formats import Cell, TableSchema
from treestill.io.streams import Destination

with require_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

if TYPE_CHECKING:
    from treestill.arrays import IndexArray

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_ROW_GROUP_BYTES = 32 << 20


class ParquetTable:
    """An open Parquet file that buffers batches into row groups of bounded size."""

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._batches: list[pa.RecordBatch] = []
        self._buffered_bytes = 0

    def write_rows(self, rows: Sequence[Sequence[Cell]]) -> None:
        """Append a non-empty sequence of rows."""
        self._append(pa.record_batch(list(zip(*rows, strict=True)), schema=self._writer.schema))

    def write_encoded_columns(self, columns: Sequence[tuple[Sequence[Cell], IndexArray]]) -> None:
        """Append dictionary-encoded columns: each pair `(values, ids)` stands for `values[ids]`."""
        schema = self._writer.schema
        dictionaries = [
            pa.array(values, field.type) for (values, _), field in zip(columns, schema, strict=True)
        ]
        # A long value that many rows repeat must not be expanded for all of them at once.
        max_row_bytes = sum(
            max((len(value) for value in values if isinstance(value, str)), default=0) + 8
            for values, _ in columns
        )
        step = max(_ROW_GROUP_BYTES // max_row_bytes, 1)
        for start in range(0, len(columns[0][1]), step):
            arrays = [
                dictionary.take(ids[start : start + step])
                for dictionary, (_, ids) in zip(dictionaries, columns, strict=True)
            ]
            self._append(pa.record_batch(arrays, schema=schema))

    def flush(self) -> None:
        """Write the buffered batches as one row group."""
        if self._batches:
            self._writer.write_table(pa.Table.from_batches(self._batches))
        self._batches, self._buffered_bytes = [], 0

    def _append(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._buffered_bytes += batch.nbytes
        if self._buffered_bytes >= _ROW_GROUP_BYTES:
            self.flush()


@contextmanager
def open_parquet_table(output: Destination, columns: TableSchema) -> Iterator[ParquetTable]:
    """Yield a table that replaces `output` when the block completes."""
    if is_text_stream(output):
        raise TreestillError("`output` is in text mode; Parquet requires binary mode", "output")
    schema = pa.schema([(name, _ARROW_TYPES[cell_type]) for name, cell_type in columns.items()])
    with write_atomically(output) as stream:
        if stream.isatty():
            raise TreestillError("Parquet is binary; set `output` to a file", "output")
        with pq.ParquetWriter(stream, schema) as writer:
            table = ParquetTable(writer)
            yield table
            table.flush()
