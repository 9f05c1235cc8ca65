"""Tables that come with types: Parquet files and DataFrames."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from faqserve.tables import limits
from faqserve.tables.grid import build_table, text_array
from faqserve.tables.records import json_column
from faqserve.tables.sources import Upload, reading
from faqserve.tables.table import Table, is_text
from faqserve_client.formats.cells import as_text

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(upload: Upload) -> Table:
    """Read a Parquet file, after checking from its metadata that it is within the limits."""
    name = upload.name
    with reading(name, "Parquet file"):
        metadata = pq.read_metadata(pa.BufferReader(upload.content))
        limits.check_shape(name, metadata.num_rows, metadata.num_columns)
        limits.check_limit(name, metadata.num_columns, limits.MAX_PARQUET_COLUMNS, "columns of Parquet")
        values = size = 0
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                values += chunk.num_values
                size += chunk.total_uncompressed_size
        limits.check_limit(name, values, limits.MAX_CELLS, "cells")
        limits.check_limit(name, size, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
        # Parquet stores a repeated text once, so texts stay encoded until their decoded size is known.
        leaves = map(metadata.schema.column, range(metadata.num_columns))
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(pa.BufferReader(upload.content), read_dictionary=texts)
        content = file.read(use_threads=False)
        content.validate(full=True)
        chunks = [chunk for column in content.columns for chunk in column.chunks]
        size = sum(map(_decoded_size, chunks))
        limits.check_limit(name, size, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
        objects = sum(_objects(chunk) for chunk in chunks if not _is_plain(chunk.type))
        limits.check_limit(name, objects, limits.MAX_OBJECTS, "values in lists, records and dates")
        return _typed_table(name, content.column_names, content.columns, {"format": "parquet"})


def _is_plain(kind: Any) -> bool:
    """Whether a column of this type stays in Arrow."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return bool(numeric or kind in (pa.bool_(), pa.string(), pa.large_string()))


def _objects(array: Any) -> int:
    """Roughly the Python objects that it becomes. A record counts as three, and a list as two."""
    if pa.types.is_struct(array.type):
        return 3 * len(array) + sum(map(_objects, array.flatten()))
    return 2 * len(array) + _objects(array.values) if pa.types.is_nested(array.type) else len(array)


def _decoded_size(array: Any) -> int:
    if pa.types.is_dictionary(array.type) and is_text(array.dictionary):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_dictionary(array.type):
        return int(pc.max(pc.binary_length(array.dictionary)).as_py() or 0) * len(array)
    if pa.types.is_struct(array.type):
        return sum(map(_decoded_size, array.flatten()))
    return _decoded_size(array.values) if pa.types.is_nested(array.type) else 0


def read_frame(frame: "pd.DataFrame") -> Table:
    """Read a DataFrame's columns, after its index unless that merely numbers the rows."""
    names = [as_text(name) for name in frame.columns]
    series = [column for _, column in frame.items()]
    if any(name is not None for name in frame.index.names) or frame.index.dtype.kind not in "iu":
        index = {n: as_text(name) for n, name in enumerate(frame.index.names) if as_text(name) not in names}
        names = [*index.values(), *names]
        series = [frame.index.get_level_values(level).to_series() for level in index] + series
    columns = []
    for column in series:
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
            columns.append(column.astype(object).where(column.notna(), None).tolist())
    return _typed_table("the DataFrame", names, columns, {"format": "dataframe"})


def _typed_table(
    source: str, names: Sequence[str], columns: Sequence[Any], format: Mapping[str, str]
) -> Table:
    arrays, typed = [], {}
    for name, column in zip(names, columns, strict=True):
        if not isinstance(column, list):
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            if isinstance(column, pa.ChunkedArray):
                column = column.combine_chunks()
            kind = column.type
            if pa.types.is_float16(kind):
                column = column.cast(pa.float64())
            if _is_plain(kind):
                arrays.append(column)
                continue
            column = column.to_pylist()
        typed[name] = json_column(source, column)
        arrays.append(text_array([as_text(value) for value in typed[name]]))
    lines = np.arange(1, len(arrays[0]) + 1 if arrays else 1, dtype=np.int64)
    return build_table(source, names, arrays, lines, format, typed)
