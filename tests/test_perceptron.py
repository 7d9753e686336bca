from itertools import product

import numpy as np
import pytest
from helpers import format_row, is_tree

import treestill
from treestill.corpus.conllu import parse_conllu
from treestill.perceptron.decoding import build_empty_graph, decode_projective, hill_climb_tree
from treestill.perceptron.factors import CostAugmentation, build_zero_costs, score_graph
from treestill.perceptron.features import TABLE_SIZE, build_attribute_table
from treestill.perceptron.taggers import extract_supertags
from treestill.perceptron.training import update_passive_aggressive


def is_projective(heads):
    spans = [sorted(arc) for arc in enumerate(heads, 1)]
    return not any(a < c < b < d for a, b in spans for c, d in spans)


def build_random_graph(length, rng, density):
    arc_mask = rng.random((length + 1, length + 1)) < density
    arc_mask |= np.eye(length + 1, k=1, dtype=bool)
    arc_mask[:, 0] = False
    np.fill_diagonal(arc_mask, False)
    graph = build_empty_graph(arc_mask, 2)
    graph.score[:] = rng.normal(size=graph.score.shape)
    graph.pair_score[:] = rng.normal(size=graph.pair_score.shape)
    return graph


def compute_tree_score(graph, heads):
    """Score a tree by the definition of the factors; return -inf if it has a pruned arc."""
    arcs = {pair: n for n, pair in enumerate(zip(graph.head, graph.dependent, strict=True))}
    if any((head, word) not in arcs for word, head in enumerate(heads, 1)):
        return -np.inf
    total = 0.0
    for word, head in enumerate(heads, 1):
        arc, side = arcs[head, word], 1 if word > head else -1
        siblings = [w for w in range(head + side, word, side) if heads[w - 1] == head]
        children = [w for w, parent in enumerate(heads, 1) if parent == word][::side]
        inner = [w for w in children if (w - word) * side < 0][:1]
        outer = [w for w in children if (w - word) * side > 0][-1:]
        start, end = graph.pair_offset[arc : arc + 2]
        rows = [start + 3 + arcs[head, siblings[-1]] - graph.first_arc[head] if siblings else start]
        for factor, paired_words in ((1, inner), (2, outer)):
            rows.append(
                end - graph.first_arc[word + 1] + arcs[word, paired_words[0]]
                if paired_words
                else start + factor
            )
        total += (graph.score[arc] + graph.pair_score[rows].sum(axis=0)).max()
    return total


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
def test_projective_decoding_matches_brute_force(length):
    trees = (list(heads) for heads in product(range(length + 1), repeat=length))
    projective = [heads for heads in trees if is_tree(heads) and is_projective(heads)]
    rng = np.random.default_rng(length)
    for density in [1, 0.6] * 10:
        graph = build_random_graph(length, rng, density)
        heads = graph.head[decode_projective(graph)[1:]].tolist()
        assert heads in projective
        best = max(compute_tree_score(graph, tree) for tree in projective)
        assert compute_tree_score(graph, heads) == pytest.approx(best, abs=1e-4)


def test_hill_climbing_ends_at_local_optimum():
    rng, nonprojective_count = np.random.default_rng(0), 0
    for _ in range(30):
        graph = build_random_graph(7, rng, 0.8)
        tree = decode_projective(graph)
        initial_score = compute_tree_score(graph, graph.head[tree[1:]].tolist())
        hill_climb_tree(graph, tree, 1e-5)
        heads = graph.head[tree[1:]].tolist()
        final_score = compute_tree_score(graph, heads)
        neighbours = ([*heads[:w], h, *heads[w + 1 :]] for w in range(7) for h in range(8))
        assert is_tree(heads)
        assert final_score >= initial_score
        assert all(
            compute_tree_score(graph, neighbour) <= final_score + 1e-3
            for neighbour in neighbours
            if is_tree(neighbour)
        )
        nonprojective_count += not is_projective(heads)
    assert nonprojective_count > 10


def test_passive_aggressive_update_is_minimal_and_meets_margin():
    rng = np.random.default_rng(0)
    weights, update_sums = rng.normal(size=20).astype(np.float32), np.zeros(20)
    gold, predicted = rng.integers(20, size=(2, 15))
    delta = np.bincount(gold, minlength=20) - np.bincount(predicted, minlength=20)
    change = delta * (50 - weights @ delta) / (delta @ delta)
    expected = weights + change
    update_passive_aggressive(weights, update_sums, 3, gold, predicted, 50.0)
    assert weights == pytest.approx(expected, abs=1e-5)
    assert update_sums == pytest.approx(3 * change, abs=1e-4)


def test_cost_augmentation_raises_only_scores_of_incorrect_arcs():
    attributes = build_attribute_table([treestill.Sentence(["a", "b", "c"])], ()).attributes
    weights, arc_mask = np.zeros(TABLE_SIZE, np.float32), np.zeros((4, 4), bool)
    arc_mask[[2, 3], 1] = True
    costs = CostAugmentation(np.array([0, 2, 0, 2]), np.array([0, 1, 0, 1]), 1.0, 0.5)
    graph, candidates = score_graph(weights, attributes, arc_mask, 3, 2, costs)
    assert graph.score.tolist() == [[0.5, 0], [1, 1]]
    assert candidates.tolist() == [[2, 1], [1, 2]]
    graph, _ = score_graph(weights, attributes, arc_mask, 3, 2, build_zero_costs(4))
    assert not graph.score.any()


def test_supertags_encode_relation_and_directions():
    rows = (
        format_row(1, "Hon", 2, "nsubj")
        + format_row(2, "ser", 0, "root", "VERB")
        + format_row(3, "oss", 2, "obj")
    )
    (sentence,) = parse_conllu(rows)
    assert extract_supertags(sentence, rich=False) == ["nsubj R ", "root L L+R", "obj L "]
    assert extract_supertags(sentence, rich=True)[1] == "root L L+R+nsubj/L+obj/R"


@pytest.mark.parametrize("supertags", ["none", "rich"])
def test_perceptron_preset_trains_loads_and_keeps_provided_cells(files, tiny, tmp_path, supertags):
    config = tiny("paper-perceptron", perceptron={"supertags": supertags})
    model = treestill.train(files.train, tmp_path / "m", dev=files.dev, config=config)
    assert all(model.card["scores"]["dev"][name] > 95 for name in ("AllTags", "Lemmas", "LAS"))
    nlp = treestill.load(tmp_path / "m")
    assert nlp("").to_conllu() == ""
    assert is_tree(nlp("Der Hund malt . " * 100, input="tokens").sentences[0].head)
    provided = format_row(1, "Der", 3, "custom") + format_row(2, "Hund", 0) + format_row(3, "malt")
    (kept,) = nlp(provided, input="conllu", keep="all")
    assert (kept.head, kept.deprel[:2]) == ([3, 0, 2], ["custom", "root"])
