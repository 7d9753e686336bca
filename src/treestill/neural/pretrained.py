"""A pretrained Hugging Face encoder as the network's encoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from torch import Tensor, nn

from treestill.arrays import Int32Array
from treestill.errors import TreestillError
from treestill.neural.batches import Batch
from treestill.neural.dropout import DropoutConfig
from treestill.neural.pieces import PieceTokenizer

_DEFAULT_MAX_LENGTH = 512
"""For encoders with relative positions, which state no limit."""
_POSITION_OFFSET = 2
"""Models of the RoBERTa family count positions from 2."""


class PretrainedEncoder(nn.Module):
    """Represents a word by the mean of its first and last piece, and its input embedding.

    Args:
        name: A model on the Hugging Face Hub, or its directory.
        layer_count: The number of lower layers to keep.
        input_width: The width of the input embedding, which passes through.
    """

    def __init__(self, name: str, layer_count: int, input_width: int) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with _convert_errors(f"{name}: neither a treestill model nor an encoder that loads"):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            _truncate_layers(config, layer_count)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            # Of an encoder-decoder such as T5, this class loads the encoder alone.
            has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
            model_class = (
                transformers.AutoModelForTextEncoding
                if has_encoder_class
                else transformers.AutoModel
            )
            self.model = model_class.from_pretrained(
                name,
                config=config,
                trust_remote_code=False,
                dtype=torch.float32,
                attn_implementation="eager",  # faster on a CPU for rows this short
            )
        with _convert_errors(f"{name}: encoders of type {config.model_type!r} are not supported"):
            # The piece vectors are most of the weights, and a treebank would update few of them.
            self.model.get_input_embeddings().requires_grad_(False)
            self.width: int = config.hidden_size + input_width
            position_count = getattr(config, "max_position_embeddings", 0) - _POSITION_OFFSET
            max_length = position_count if position_count > 0 else _DEFAULT_MAX_LENGTH
            self.piece_tokenizer = PieceTokenizer(
                tokenizer, min(tokenizer.model_max_length, max_length)
            )

    def save(self, directory: Path) -> None:
        """Write the encoder and its tokenizer in the Hugging Face format."""
        self.model.save_pretrained(directory)
        self.piece_tokenizer.tokenizer.save_pretrained(directory)

    def forward(self, words: Tensor, batch: Batch, dropout: DropoutConfig) -> Tensor:
        """Return [sentence, position, width] states."""
        if self.model.training != dropout.pretrained:
            self.model.train(dropout.pretrained)
        return torch.cat([self.encode_pieces(batch.pieces), words], dim=2)

    def encode_pieces(self, pieces: Int32Array) -> Tensor:
        """Return a state for each word of [sentence, position, piece] ids."""
        piece_ids, attention_mask, word_pieces = (
            torch.from_numpy(array).to(self.model.device, non_blocking=True)
            for array in self.piece_tokenizer.build_windows(pieces)
        )
        output = self.model(input_ids=piece_ids, attention_mask=attention_mask.long())
        states: Tensor = output.last_hidden_state.flatten(0, 1)
        word_states = states.index_select(0, word_pieces.flatten()).view(*word_pieces.shape, -1)
        return word_states.float().mean(dim=2)


def check_encoder(name: str, layer_count: int) -> None:
    """Build, run, save and reload an encoder, so that an unsupported one fails before training.

    Raises:
        TreestillError: If any of these steps fails.
    """
    encoder = PretrainedEncoder(name, layer_count, input_width=0)
    model_type = encoder.model.config.model_type
    with (
        _convert_errors(f"{name}: encoders of type {model_type!r} are not supported"),
        TemporaryDirectory() as directory,
    ):
        pieces = encoder.piece_tokenizer.encode_forms(["A", "short", "test", "."])[None]
        with torch.no_grad():
            expected = encoder.encode_pieces(pieces)
            encoder.save(Path(directory))
            reloaded = PretrainedEncoder(directory, layer_count, input_width=0)
            if not torch.allclose(reloaded.encode_pieces(pieces), expected, atol=1e-3):
                raise ValueError("its output changes when it is saved and loaded")


def _truncate_layers(config: transformers.PreTrainedConfig, layer_count: int) -> None:
    """Keep the lower layers, also in per-layer settings such as `layer_types`."""
    original_count = config.num_hidden_layers
    if layer_count >= original_count:
        return
    for key, value in vars(config).items():
        if isinstance(value, list) and len(value) == original_count:
            setattr(config, key, value[:layer_count])
    config.num_hidden_layers = layer_count


@contextmanager
def _convert_errors(message: str) -> Iterator[None]:
    """Raise a TreestillError for any failure: each architecture has its own exception types."""
    try:
        yield
    except TreestillError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TreestillError(f"{message}: {cause}") from None
