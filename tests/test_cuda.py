"""A GPU against the CPU. Where there is one, the other tests train on it too."""

import copy

import numpy as np
import pytest
import torch
import toy
from helpers import run_cli

import treestill
from treestill.neural.batch_sampling import sample_batches
from treestill.neural.datasets import SegmentEncoder
from treestill.neural.losses import compute_loss
from treestill.neural.optimization import TrainingStep
from treestill.runtime.model import Model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_gradients_equal_those_of_the_cpu_even_in_a_huge_batch(tiny):
    network = Model.load("de", backend="torch").annotators[0].network
    encoder = SegmentEncoder(network.input_encoder, network.labels, temperature=0)
    segment = encoder.encode_shards([toy.treebank(40, 1)])
    (batch,) = sample_batches(segment, encoder.target_columns, 10_000, 0, np.random.default_rng(0))
    gpu_network = copy.deepcopy(network).cuda()
    (compute_loss(network, batch) / 1e7).backward()
    config = tiny(training={"dropout": 0, "word_dropout": 0}).training
    TrainingStep(gpu_network, config, torch.zeros(0)).run(batch, 10_000_000, rate_factor=0, seed=0)
    for expected, actual in zip(network.parameters(), gpu_network.parameters(), strict=True):
        if expected.requires_grad:
            reference = expected.grad.to_dense()
            assert (actual.grad.to_dense().cpu() - reference).norm() <= 0.02 * reference.norm()


def test_the_command_parses_as_on_the_cpu(tmp_path):
    text = " ".join(sentence.text for sentence in toy.treebank(200, 2))
    for device in ("cpu", "cuda"):
        path = tmp_path / f"{device}.conllu"
        run_cli("parse", "-m", "de", "--device", device, "-o", path, stdin=text)
    scores = treestill.evaluate(tmp_path / "cpu.conllu", tmp_path / "cuda.conllu")
    assert all(scores[name].f1 > 97 for name in ("UPOS", "Lemmas", "LAS"))
