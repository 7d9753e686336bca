"""The output formats of a search, apart from the modules that the command's help needn't load."""

from typing import Literal

SearchFormat = Literal["text", "conllu", "html", "csv", "tsv", "jsonl", "parquet"]
