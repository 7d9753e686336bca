"""Students that start from a pruned teacher, and vocabularies that are extended."""

import numpy as np
import pytest
import torch
import toy

from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import COLUMNS
from treestill.encoding.labels import Labels
from treestill.features.inputs import StaticVectors
from treestill.features.vectors import Vectors, normalize_vectors
from treestill.neural.batches import build_batch
from treestill.neural.network import Network
from treestill.neural.pruning import can_prune, copy_pruned_weights
from treestill.training.vocabulary import extend_vectors

NARROW = {"hidden": 9, "tag_width": 10, "arc_width": 11, "relation_width": 12}


def test_pruning_units_without_outgoing_weights_preserves_the_scores(tiny):
    sentences = toy.treebank(30, 1)
    torch.manual_seed(0)
    source = Network(tiny().network, Labels.learn(sentences, COLUMNS), StaticVectors())
    target_labels = Labels.learn(sentences[::-3], COLUMNS)
    target = Network(tiny(network=NARROW).network, target_labels, StaticVectors())
    unused = torch.tensor([0, 3, 4, 8, 13])
    with torch.no_grad():
        for weight in source.parameters():
            weight.normal_(std=0.3)
        for name, weight in source.named_parameters():
            if "weight_hh" in name:
                weight[:, unused] = 0
            elif name.endswith(("1.weight_ih_l0", "projection.weight")):
                weight[:, torch.cat([unused, unused + 14])] = 0
            elif name.startswith("classifiers.") and name.endswith("weight"):
                weight[:, :6] = 0
        source.bilinear.weight[:, 2:7] = source.bilinear.weight[5:10] = 0
        source.bilinear.bias[5:10] = source.relation.weight[:, 1:5] = 0
    assert can_prune(source.config, target.config)
    copy_pruned_weights(source, target)

    text = source.input_encoder.encode_block(SentenceBlock.from_sentences(sentences))
    batch = build_batch(text, text.get_sentence_starts(), text.lengths)
    head_rows = torch.arange(batch.mask.numel()).flip(0)

    def compute_scores(network):
        hidden, labels = network(batch), network.labels
        tag_ids = [labels.values["upos"].index(tag) for tag in target_labels.values["upos"]]
        relation_ids = [labels.relations.index(name) for name in target_labels.relations]
        return (
            network.score_arcs(hidden),
            network.classifiers["upos"](hidden.tag)[..., tag_ids],
            network.score_relations(hidden, head_rows)[:, relation_ids],
        )

    torch.testing.assert_close(compute_scores(target), compute_scores(source), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("change", [{"layers": 1}, {"hidden": 15}, {"head": "relative-pos"}])
def test_other_architectures_cannot_be_pruned(tiny, change):
    assert not can_prune(tiny().network, tiny(network=change).network)


def test_new_words_are_mapped_into_the_space_of_the_base():
    rng = np.random.default_rng(0)
    words, matrix = [f"w{index}" for index in range(300)], rng.normal(size=(300, 8))
    rotated = matrix @ np.linalg.qr(rng.normal(size=(8, 8)))[0]
    base = Vectors(words[:200], matrix[:200], matrix[:0]).to_network_input(200, subwords=False)
    extended = extend_vectors(base, Vectors(words, rotated, rotated[:0]), max_words=250)
    assert extended.words == words[:250]
    assert np.array_equal(extended.matrix[:200], base.matrix)
    errors = normalize_vectors(extended.of(words[200:250])) - normalize_vectors(matrix[200:250])
    assert np.abs(errors).mean() < 0.03
