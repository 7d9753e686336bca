"""Pretrained encoders of several architectures, as tiny random models."""

import numpy as np
import pytest
import torch
import toy
import transformers
from hypothesis import given
from hypothesis import strategies as st

from treestill import TreestillError
from treestill.neural.pieces import MAX_PIECES_PER_WORD, PieceTokenizer
from treestill.neural.pretrained import PretrainedEncoder, check_encoder

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *"abcdefghijklmnopqrstuvwxyz"]
VOCABULARY += [f"##{letter}" for letter in VOCABULARY[6:]]
TOKENIZER = transformers.BertTokenizer({piece: index for index, piece in enumerate(VOCABULARY)})
SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
SETTINGS = {
    "bert": SIZES | {"intermediate_size": 16, "max_position_embeddings": 32},
    "modernbert": SIZES | {"intermediate_size": 16, "pad_token_id": 0},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 3, "num_heads": 2},
    "longformer": SIZES | {"intermediate_size": 16, "attention_window": [4, 4, 4]},
    "xlnet": {"d_model": 16, "n_layer": 3, "n_head": 2, "d_inner": 16},
    "xmod": SIZES | {"intermediate_size": 16},
    "canine": SIZES | {"intermediate_size": 16, "num_hash_buckets": 64},
}


def save_encoder(model_type, directory):
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(VOCABULARY), **SETTINGS[model_type]
    )
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    TOKENIZER.save_pretrained(directory)
    return str(directory)


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "t5", "longformer", "xlnet"])
def test_truncated_encoder_runs_saves_and_loads(model_type, tmp_path):
    name = save_encoder(model_type, tmp_path)
    check_encoder(name, layer_count=2)
    encoder = PretrainedEncoder(name, layer_count=2, input_width=0)
    assert encoder.model.config.num_hidden_layers == 2
    pieces = encoder.piece_tokenizer.encode_forms(toy.NOUNS * 30)[None]
    states = encoder.encode_pieces(pieces)
    assert states.shape == (1, len(toy.NOUNS) * 30, 16)
    assert states.requires_grad
    assert torch.isfinite(states).all()


@pytest.mark.parametrize("model_type", ["xmod", "canine"])
def test_unsupported_encoder_is_rejected_by_name(model_type, tmp_path):
    with pytest.raises(TreestillError, match=f"type '{model_type}' are not supported"):
        check_encoder(save_encoder(model_type, tmp_path), layer_count=2)


@given(
    st.lists(st.lists(st.integers(1, 8), min_size=1, max_size=12), min_size=1, max_size=4),
    st.integers(3, 30),
)
def test_windows_hold_each_word_with_its_context(piece_counts, max_length):
    pieces = np.full((len(piece_counts), 12, MAX_PIECES_PER_WORD), -1, np.int32)
    for sentence, counts in enumerate(piece_counts):
        for word, count in enumerate(counts):
            pieces[sentence, word, :count] = (
                1000 * (sentence + 1) + sum(counts[:word]) + np.arange(count)
            )
    windows = PieceTokenizer(TOKENIZER, max_length).build_windows(pieces)
    assert windows.piece_ids.shape[1] <= max_length
    for row, mask in zip(windows.piece_ids, windows.attention_mask, strict=True):
        first, *inner, last = row[mask].tolist()
        assert (first, last) == (TOKENIZER.cls_token_id, TOKENIZER.sep_token_id)
        assert inner == list(range(inner[0], inner[0] + len(inner)))
    actual = windows.piece_ids.ravel()[windows.word_pieces]
    is_word = pieces[..., 0] >= 0
    assert np.array_equal(actual[is_word, 0], pieces[is_word, 0])
    assert np.array_equal(actual[is_word, 1], pieces[is_word].max(axis=1))
