import io
import random
import tracemalloc
import zipfile
from compression import zstd

import numpy as np
import pytest
from helpers import DATA, run_cli, run_failing_cli

import treestill
from treestill import TreestillError, Vectors, load_vectors
from treestill.embeddings import skipgram
from treestill.io.streams import read_lines

STORED_VECTORS = DATA / "stored" / "vectors-format-1.npz"


def train_vectors(sentences, threads=1, **overrides):
    settings = {"dimensions": 16, "subsampling": 0, "buckets": 0} | overrides
    config = treestill.load_config(vectors=settings).vectors
    return skipgram.learn_vectors(sentences, config, threads=threads)


def compute_similarity(vectors, a, b):
    first, second = vectors.of([a, b]) - vectors.matrix.mean(axis=0)
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def write_modified_archive(path, save=np.savez, **overrides):
    """Write the stored vectors with some arrays replaced; None removes an array."""
    with np.load(STORED_VECTORS) as stored:
        arrays = dict(stored) | overrides
    save(path, **{name: array for name, array in arrays.items() if array is not None})


def measure_rejection_memory(path, message):
    """Assert that loading `path` fails with `message`, and return the peak allocation in bytes."""
    tracemalloc.start()
    try:
        with pytest.raises(TreestillError, match=message):
            load_vectors(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def mirrored_corpus():
    """Two word classes with the same neighbours, on opposite sides."""
    rng = random.Random(0)
    samples = [
        (rng.choice("abc"), rng.choice("klm"), rng.choice("klm") + "k", rng.choice("xyz"))
        for _ in range(2000)
    ]
    return [s for a, k, filler, x in samples for s in ([a, k], [k, x], [filler, "o"])]


@pytest.mark.parametrize("threads", [1, 2])
def test_only_structured_skipgram_distinguishes_word_order(mirrored_corpus, threads, monkeypatch):
    monkeypatch.setattr(skipgram, "_CHUNK_LENGTH", 1000)
    structured = train_vectors(mirrored_corpus, threads, structured=True)
    plain = train_vectors(mirrored_corpus, threads, structured=False)
    assert compute_similarity(structured, "a", "b") > 0.95
    assert compute_similarity(structured, "a", "x") < 0.7
    assert compute_similarity(plain, "a", "x") > 0.9


@pytest.mark.parametrize("structured", [True, False])
def test_wide_window_and_high_learning_rate_do_not_diverge(structured):
    rng = random.Random(0)
    text = [rng.choices("abcdefgh", k=40) for _ in range(300)]
    vectors = train_vectors(text, structured=structured, window=10, learning_rate=0.5, buckets=9)
    assert np.abs(vectors.matrix).max() < 1000


def test_single_thread_is_deterministic(mirrored_corpus):
    first, second = train_vectors(iter(mirrored_corpus)), train_vectors(mirrored_corpus)
    assert np.array_equal(first.matrix, second.matrix)


def test_unknown_word_resembles_words_that_share_its_ngrams():
    stems = "mach such hol mal kauf lieb zeig frag".split()
    text = [s for stem in stems for s in (["die", stem + "ungen"], ["sie", stem + "test"])] * 100
    vectors = train_vectors(text, buckets=1000)
    assert compute_similarity(vectors, "rufungen", "malungen") > 0.8
    assert compute_similarity(vectors, "rufungen", "maltest") < 0
    assert vectors.find_rows(["rufungen", "Die"]).tolist() == [-1, vectors.words.index("die")]


def test_vocabulary_omits_rare_words_and_folds_case():
    text = [["Haus", "1987", "rar"], ["haus", "2001"], ["HAUS"]]
    assert train_vectors(text, min_count=2).words == ["haus", "0000"]
    assert train_vectors(text, min_count=1, fold=False).words[:2] == ["Haus", "1987"]
    with pytest.raises(TreestillError, match="too little text"):
        train_vectors([])


def test_unknown_compound_falls_back_to_longest_suffix():
    vectors = Vectors(["haus", "aus"], np.eye(2), np.zeros((0, 2)), folded=True)
    forms = ["Baumhaus", "Maus", "aus"]
    assert vectors.find_rows(forms).tolist() == [0, -1, 1]
    assert vectors.of(forms).tolist() == [[1, 0], [0, 0], [0, 1]]
    assert vectors.of([]).shape == (0, 2)


def test_network_input_is_centered_and_quantized_by_row():
    matrix = np.array([[5, 2], [1, 1], [-3, 0], [99, 99]], np.float32)
    vectors = Vectors(list("abcd"), matrix, matrix[:0]).to_network_input(3, subwords=False)
    assert vectors.matrix.dtype == np.int8
    assert vectors.matrix.tolist() == [[127, 32], [0, 0], [-127, -32]]


@pytest.mark.parametrize("name", ["a.npz", "a.vec", "a.txt.gz"])
def test_vectors_round_trip(tmp_path, name):
    vectors = train_vectors([["t ex", "Ångström", "#", "3"]] * 9, buckets=50, fold=False)
    vectors.save(tmp_path / name)
    loaded = load_vectors(tmp_path / name)
    assert (loaded.words, loaded.folded) == (vectors.words, False)
    assert np.allclose(loaded.matrix, vectors.matrix, atol=1e-6)
    assert loaded.of(["Ångströms"]).any() == (name == "a.npz")


def test_save_rejects_invalid_output_path(tmp_path):
    vectors = load_vectors(STORED_VECTORS)
    with pytest.raises(TreestillError, match="directory does not exist"):
        vectors.save(tmp_path / "missing" / "a.npz")
    with pytest.raises(TreestillError, match="is a directory"):
        vectors.save(tmp_path)


def test_stored_vectors_are_unchanged_even_if_compressed(tmp_path):
    write_modified_archive(tmp_path / "compressed.npz", np.savez_compressed)
    expected = np.loadtxt(DATA / "stored" / "vectors-format-1.txt")
    for path in (STORED_VECTORS, tmp_path / "compressed.npz"):
        assert np.allclose(load_vectors(path).of(["Hund", "Hundchen"]), expected)


@pytest.mark.parametrize(
    "text", ["\ufeff2 2\r\na 1 2 \r\n\r\nb 3 4e0", "a 1 2\nb\t3\t4\n", "2 2\ra  1 2\rb 3 4\r\r"]
)
def test_word2vec_text_variants(tmp_path, text):
    (tmp_path / "a.vec").write_bytes(text.encode())
    vectors = load_vectors(tmp_path / "a.vec")
    assert (vectors.words, vectors.matrix.tolist()) == (["a", "b"], [[1, 2], [3, 4]])
    assert load_vectors(tmp_path / "a.vec", max_words=1).words == ["a"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.vec", b"2 2\na 1 2\nb 3", "a.vec:3: expected a word and 2 numbers"),
        ("a.vec", b"a 1,5 2,5", "a.vec:1: expected"),
        ("a.vec", b"a nan 1", "a.vec:1: expected"),
        ("a.vec", b"1 " + b"9" * 5000, "a.vec:1: expected"),
        ("a.vec", b"3 2\na 1 2\n", "declares 3 words, but the file has 1"),
        ("a.vec", b"\n", "no vectors"),
        ("a.vec", b"\n" * 20_000, "a.vec:10001: expected vectors, found blank lines"),
        ("a.npz", b"", "a.npz: corrupt"),
        ("a.npz", b"PK\x03\x04cut", "a.npz: corrupt"),
    ],
    ids=range(9),
)
def test_invalid_file_error_names_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TreestillError, match=message):
        load_vectors(tmp_path / name)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"matrix": None}, "no array 'matrix'"),
        ({"format": 2}, "format 2"),
        ({"matrix": np.zeros(3)}, "'matrix' to be a table"),
        ({"matrix": np.array([["a"]])}, "'matrix' to be a table"),
        ({"ngrams": np.array([[np.nan]])}, "'ngrams' to be a table of finite"),
        ({"words": np.frombuffer(b"a", np.uint8)}, "'matrix' has the shape"),
        ({"ngram_sizes": np.array([-1])}, "'ngram_sizes'"),
        ({"words": np.array([None])}, "corrupt .npz archive"),
    ],
)
def test_invalid_npz_array_error_names_array(tmp_path, overrides, message):
    write_modified_archive(tmp_path / "a.npz", **overrides)
    with pytest.raises(TreestillError, match=message):
        load_vectors(tmp_path / "a.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_with_any_corrupt_byte_is_rejected_or_unchanged(tmp_path, save):
    path = tmp_path / "a.npz"
    Vectors(["a", "b"], np.eye(2, dtype=np.float32), np.zeros((0, 2))).save(path)
    with np.load(path) as stored:
        arrays = dict(stored)
    save(path, **arrays)
    data, rejected_count = path.read_bytes(), 0
    for index in range(0, len(data), 3):
        path.write_bytes(data[:index] + bytes([data[index] ^ 0x41]) + data[index + 1 :])
        try:
            vectors = load_vectors(path)
        except TreestillError as error:
            assert str(error).startswith(f"{path}: ")
            rejected_count += 1
        else:
            assert (vectors.words, vectors.matrix.tolist()) == (["a", "b"], [[1, 0], [0, 1]])
    assert rejected_count > 100


def test_npz_decompression_bomb_is_rejected_before_allocation(tmp_path):
    path = tmp_path / "a.npz"
    write_modified_archive(path, np.savez_compressed, ngrams=np.zeros((1 << 24, 1), np.int8))
    assert measure_rejection_memory(path, "expands to") < 1 << 20


def test_npz_header_with_impossible_shape_is_rejected(tmp_path):
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (1 << 50,)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("matrix.npy", header.getvalue())
    with pytest.raises(TreestillError, match="corrupt"):
        load_vectors(tmp_path / "a.npz")


@pytest.mark.parametrize("pattern", [b"aa", b" 1"])
def test_compressed_overlong_line_is_rejected_before_allocation(tmp_path, pattern):
    with zstd.open(tmp_path / "a.vec.zst", "wb") as stream:
        for _ in range(25):
            stream.write(pattern * (1 << 20))
    assert measure_rejection_memory(tmp_path / "a.vec.zst", "zst:1: .* limit") < 8 << 20


def test_single_line_corpus_is_read_in_chunks(tmp_path):
    words = [f"w{index}" for index in range(100_000)]
    (tmp_path / "a.txt").write_text(" ".join(words))
    lines = list(read_lines(tmp_path / "a.txt", whole=False))
    assert [word for line in lines for word in line.split()] == words
    assert max(map(len, lines)) < 200_000


def test_embed_input_option_overrides_suffix(files, tmp_path):
    misnamed = tmp_path / "text.conllu"
    misnamed.write_bytes(files.raw.read_bytes())
    as_text = treestill.embed(misnamed, input="text", workers=1)
    assert list(as_text.words) == list(treestill.embed(files.raw, workers=1).words)


def test_embed_reads_each_input_kind(files, trained):
    lines = run_cli("embed", "--dimensions", 16, stdin=files.raw.read_bytes()).splitlines()
    assert lines[0] == f"{len(lines) - 1} 16"
    assert "." in [line.split()[0] for line in lines]
    assert "hund." in treestill.embed(files.raw, input="tokens").words
    tags = {"DET", "ADJ", "NOUN", "VERB", "ADP", "PUNCT"}
    assert set(treestill.embed(files.train, tags="upos").words) == tags
    assert set(treestill.embed(files.raw, tags="upos", model=trained.directory).words) == tags
    assert "--model" in run_failing_cli("embed", files.raw, "--tags", "upos")
    assert "won't overwrite" in run_failing_cli("embed", files.raw, "-o", files.raw)
