"""The files of a stored network, and its settings, labels and calibration."""

import json
from collections.abc import Sequence
from compression import zstd
from dataclasses import asdict, dataclass
from pathlib import Path

from treestill.encoding.labels import Labels
from treestill.io.directories import JsonObject

NETWORK_FILE = "network.onnx"
RELATIONS_FILE = "relations.onnx"
RULES_FILE = "rules.onnx"
TABLE_FILE = "table.npy"
METADATA_FILE = "labels.json.zst"
_UNCOMPRESSED_METADATA_FILE = "labels.json"
"""The file of formats 1 to 3."""
_COMPRESSION_LEVEL = 12


@dataclass
class NetworkMetadata:
    """What a network needs besides its weights.

    Attributes:
        network: The fields of `NetworkConfig`. They stay a dictionary, since parsing does not
            import pydantic. Older formats lack later fields, which then have their defaults.
        table_scale: The factor from the int8 table of hashed features to floats.
        distance_bias: The score added to an arc, by the signed distance to the head.
        calibration: The weights that give confidences, or None if they were not fitted.
        labels: The labels of the output layers.
    """

    network: JsonObject
    table_scale: float
    distance_bias: list[float]
    calibration: Sequence[float] | None
    labels: Labels

    @property
    def tagset(self) -> str:
        """The tagset of the tag vectors that the network reads, if it reads any."""
        return str(self.network.get("tags", "upos"))

    @property
    def allows_padding(self) -> bool:
        """Whether the exported encoder ignores padding, as only a plain BiLSTM does."""
        is_transformer = self.network.get("encoder") == "transformer"
        return not (is_transformer or self.network.get("convolutions"))

    @classmethod
    def from_json(cls, data: JsonObject) -> NetworkMetadata:
        """Create the metadata from the contents of a file in any format."""
        return cls(**{**data, "labels": Labels.from_json(data["labels"])})

    @classmethod
    def read(cls, directory: Path) -> NetworkMetadata:
        """Read the metadata of the network in `directory`."""
        if (directory / METADATA_FILE).exists():
            data = zstd.decompress((directory / METADATA_FILE).read_bytes())
        else:
            data = (directory / _UNCOMPRESSED_METADATA_FILE).read_bytes()
        return cls.from_json(json.loads(data))

    def write(self, directory: Path) -> None:
        """Write the metadata to `directory`."""
        text = json.dumps(asdict(self), ensure_ascii=False, separators=(",", ":"))
        data = text.encode("utf-8", "surrogatepass")
        (directory / METADATA_FILE).write_bytes(zstd.compress(data, _COMPRESSION_LEVEL))
