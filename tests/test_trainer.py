"""Encoded datasets, batches, optimizers, schedules and the training loop."""

import numpy as np
import pytest
import torch
import toy

from treestill import Sentence
from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import COLUMNS
from treestill.corpus.treebank import ShardedDataset, count_words
from treestill.encoding.labels import Labels
from treestill.features.inputs import StaticVectors
from treestill.features.vectors import Vectors
from treestill.neural import datasets, layers, trainer
from treestill.neural.batch_sampling import sample_batches
from treestill.neural.batches import build_batch
from treestill.neural.datasets import SegmentEncoder, encode_dataset
from treestill.neural.dropout import NO_DROPOUT, DropoutConfig
from treestill.neural.losses import compute_loss
from treestill.neural.network import Network
from treestill.neural.optimization import TrainingStep
from treestill.neural.optimizers import RowAdam, orthogonalize_matrices
from treestill.neural.schedules import TrainingSchedule
from treestill.neural.trainer import Trainer

SENTENCES = toy.treebank(120, 1)
SHARDS = [SENTENCES[index::4] for index in range(4)]
DATASET = ShardedDataset(len(SHARDS), count_words(SENTENCES), SHARDS.__getitem__)


def build_network(config):
    words = sorted({form for sentence in SENTENCES for form in sentence.form} - {"Hund"})
    matrix = np.random.default_rng(0).normal(size=(len(words), 6))
    vectors = Vectors(words, matrix, matrix[:0]).to_network_input(len(words), subwords=False)
    torch.manual_seed(0)
    return Network(config.network, Labels.learn(SENTENCES, COLUMNS), StaticVectors(vectors))


def iter_batches(network, sentences, batch_words=10_000, augment=0.0, temperature=0.0):
    encoder = SegmentEncoder(network.input_encoder, network.labels, temperature)
    segment, rng = encoder.encode_shards([sentences]), np.random.default_rng(0)
    return sample_batches(segment, encoder.target_columns, batch_words, augment, rng)


def embed_sentences(network, sentences):
    text = network.input_encoder.encode_block(SentenceBlock.from_sentences(sentences))
    batch = build_batch(text, text.get_sentence_starts(), text.lengths)
    return network.embedding(batch, NO_DROPOUT)


@pytest.mark.parametrize("muon_rate", [0, 0.02])
def test_resumed_training_equals_uninterrupted_training(tiny, tmp_path, monkeypatch, muon_rate):
    monkeypatch.setattr(datasets, "SEGMENT_WORDS", DATASET.words // 2 + 1)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    config = tiny(
        network={"trainable_vectors": True}, training={"passes": 3, "muon_rate": muon_rate}
    )
    step_count = 0

    def train(checkpoint, interrupt_at=None):
        def report(*_):
            nonlocal step_count
            step_count += 1
            if step_count == interrupt_at:
                raise KeyboardInterrupt

        network = build_network(config)
        Trainer(network, config.training, 1, float, report, checkpoint).run(DATASET)
        return network

    expected = train(None)
    total_steps, step_count = step_count, 0
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "checkpoint", interrupt_at=total_steps // 2)
    resumed = train(tmp_path / "checkpoint")
    assert step_count == total_steps + 1
    assert all(map(torch.equal, expected.parameters(), resumed.parameters(), strict=True))
    assert np.array_equal(expected.inputs.words.matrix, resumed.inputs.words.matrix)


def test_stored_segments_equal_encoded_ones_and_hold_every_word(tiny, monkeypatch):
    monkeypatch.setattr(datasets, "SEGMENT_WORDS", DATASET.words // 2 + 1)
    network = build_network(tiny())
    encoder = SegmentEncoder(network.input_encoder, network.labels, temperature=1)
    with encode_dataset(DATASET, encoder, workers=1) as encoded:
        assert len(encoded) == 2
        for index in range(2):
            np.testing.assert_equal(
                encoded.load_segment(index), encoder.encode_shards(SHARDS[index::2])
            )
        assert encoded.feature_counts.sum() == 16 * DATASET.words


def test_an_epoch_has_each_sentence_once_in_batches_of_equal_length(tiny):
    sentences = [Sentence(["der"] * length) for length in (2, 5) * 20]
    batches = list(iter_batches(build_network(tiny()), sentences, batch_words=20))
    assert sorted(tuple(batch.mask.shape) for batch in batches) == [(4, 5)] * 5 + [(10, 2)] * 2


def test_augmentation_changes_case_and_drops_final_punctuation(tiny):
    network, sentence = build_network(tiny()), SENTENCES[0]
    (batch,) = iter_batches(network, [sentence] * 200, augment=1.0)
    torch.nn.init.normal_(network.embedding.table)
    embedded = network.embedding(batch, NO_DROPOUT)
    actual = {
        words[mask].detach().numpy().round(3).tobytes()
        for words, mask in zip(embedded, batch.mask, strict=True)
    }
    lower, upper = (list(map(casing, sentence.form)) for casing in (str.lower, str.upper))
    expected = {
        embed_sentences(network, [Sentence(forms)])[0].detach().numpy().round(3).tobytes()
        for forms in (sentence.form[:-1], lower[:-1], lower, upper)
    }
    assert actual == expected


def test_soft_targets_become_probabilities(tiny):
    network, sentence = build_network(tiny()), SENTENCES[0].copy()
    sentence.misc[0] = f"HeadRivals=0/{np.log(3):.4f},999/5.9"
    (batch,) = iter_batches(network, [sentence], temperature=1)
    heads, weights = batch.get_targets("head")
    assert heads[0, 0, :2].tolist() == [sentence.head[0] - 1, 0]
    assert weights[0, 0].tolist() == pytest.approx([0.75, 0.25, 0], abs=0.005)
    (batch,) = iter_batches(network, [sentence], temperature=0)
    assert batch.get_targets("head")[1].tolist() == [[[1]] * len(sentence)]


@pytest.mark.parametrize("world_size", [2, 7])
def test_shard_gradients_sum_to_those_of_the_batch(tiny, world_size):
    config = tiny(network={"trainable_vectors": True}, training={"dropout": 0.3})
    network = build_network(config)
    (batch,) = iter_batches(network, SENTENCES[:5])
    dropout = DropoutConfig.from_config(config.training, torch.ones(config.network.buckets))

    def compute_gradients(batches):
        network.zero_grad()
        for shard in batches:
            torch.manual_seed(1)
            compute_loss(network, shard, dropout).backward()
        return [weight.grad.to_dense() for weight in network.parameters()]

    shards = [batch.select_shard(rank, world_size) for rank in range(world_size)]
    torch.testing.assert_close(
        compute_gradients(shards), compute_gradients([batch]), atol=1e-4, rtol=1e-3
    )


def test_merged_vectors_give_the_trained_inputs(tiny):
    config = tiny(network={"trainable_vectors": True}, training={"embedding_rate": 0.1})
    network = build_network(config)
    initial = embed_sentences(network, SENTENCES)[..., -6:]
    step = TrainingStep(network, config.training, torch.ones(config.network.buckets))
    for batch in iter_batches(network, SENTENCES, batch_words=200):
        step.run(batch, 200, rate_factor=1, seed=0)
    trained = embed_sentences(network, SENTENCES)[..., -6:]
    network.merge_vector_updates()
    assert (trained - initial).abs().max() > 0.1
    assert (embed_sentences(network, SENTENCES)[..., -6:] - trained).abs().max() < 0.02


def test_row_adam_equals_sparse_adam():
    tables = [torch.nn.Parameter(torch.ones(5, 3)) for _ in range(2)]
    for table, optimizer_type in zip(tables, (RowAdam, torch.optim.SparseAdam), strict=True):
        optimizer = optimizer_type([table], 0.1)
        for rows in ([0, 2], [2, 3], [0]):
            optimizer.zero_grad()
            torch.embedding(table, torch.tensor(rows), sparse=True).pow(3).sum().backward()
            optimizer.step()
    assert torch.allclose(*tables)
    assert tables[0][2, 0] < tables[0][3, 0] < tables[0][4, 0] == 1


@pytest.mark.parametrize("shape", [(3, 8, 20), (3, 20, 8)])
def test_orthogonalization_approximates_the_polar_factor(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    error = orthogonalize_matrices(matrices) - left @ right
    assert torch.linalg.matrix_norm(error, ord=2).max() < 0.35


def test_a_plateau_reduces_the_rate_and_then_stops_training(tiny):
    settings = {"decay": "plateau", "patience": 2, "stop_after": 5, "warmup_steps": 4, "passes": 99}
    schedule = TrainingSchedule(tiny(training=settings).training, 10_000)
    scores = [1, 2, 2, 1, 3, 3, 3, 3, 3, 3]
    assert schedule.get_rate_factor(400, []) == 0.5
    rates = [schedule.get_rate_factor(10_000 * epoch, scores[:epoch]) for epoch in range(1, 10)]
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125]
    assert not schedule.is_finished(90_000, scores[:9])
    assert schedule.is_finished(100_000, scores)


@pytest.mark.parametrize("hidden_size", [6, 8])
def test_fused_lstm_equals_torch_lstm(hidden_size):
    torch.manual_seed(0)
    lstms = torch.nn.ModuleList(torch.nn.LSTM(5, hidden_size, batch_first=True) for _ in range(2))
    inputs = (10 * torch.randn(3, 4, 5)).requires_grad_()
    mask = torch.arange(4) < torch.tensor([[4], [1], [3]])
    output_weights = torch.randn(8, 2 * hidden_size)
    results = []
    for run_layer in (layers._run_fused_layer, layers._run_torch_layer):
        states = run_layer(*lstms, inputs, mask)[mask]
        loss = (states * output_weights).sum()
        results.append([states, *torch.autograd.grad(loss, [inputs, *lstms.parameters()])])
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)
