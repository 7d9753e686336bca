"""Vectors for the words or the tags of raw text."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal

from treestill.config import Config, load_config
from treestill.corpus.conllu import read_conllu
from treestill.corpus.sentence import Sentence
from treestill.encoding.tagsets import check_tagset
from treestill.errors import TreestillError
from treestill.features.vectors import Vectors
from treestill.io.formats import infer_file_kind
from treestill.io.streams import StrPath, read_lines, to_path_list
from treestill.io.validation import check_paths
from treestill.runtime.model import Model
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.training.progress import log
from treestill.training.raw_text import read_text_sentences
from treestill.training.vectors import iter_tag_sequences, train_skipgram
from treestill.workers import resolve_worker_count

EmbedInput = Literal["text", "tokens", "conllu"]


def embed(
    raw: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    input: EmbedInput | None = None,
    model: StrPath | None = None,
    tags: str | None = None,
    config: Config | None = None,
    seed: int = 1,
    workers: int | None = None,
    encoding: str = "utf-8",
) -> Vectors:
    """Learn word or tag vectors with the skipgram model.

    Args:
        raw: The files to learn from.
        output: A file for the vectors: word2vec text, unless its name ends in `.npz`.
        input: The kind of the files; by default, CoNLL-U or text according to their suffix.
        model: A model that tokenizes the text, and tags it for `tags`.
        tags: A tagset such as "upos", to embed tags instead of words. They are predicted by
            `model`, or else read from CoNLL-U.
        config: The settings, of which `vectors` or `tag_vectors` applies.
        seed: The random seed.
        workers: The number of threads; None for all cores.
        encoding: The encoding of the files.
    """
    config, threads = config or load_config(), resolve_worker_count(workers)
    paths = to_path_list(raw)
    check_paths(paths, [output])
    kinds = [input or _infer_input(path) for path in paths]
    loaded_model = Model.load(model) if model else None
    if tags:
        check_tagset(tags, loaded_model.columns if loaded_model else None)
        if not loaded_model and set(kinds) != {"conllu"}:
            raise TreestillError("`tags` needs CoNLL-U, or `model` to tag text", ("tags", "model"))
    tokenizer = Tokenizer(loaded_model.tokenizer if loaded_model else TokenizerData())

    def read_sequences(path: StrPath, kind: EmbedInput) -> Iterable[Sequence[str]]:
        sentences: Iterable[Sentence]
        if kind == "tokens":
            lines = map(str.split, read_lines(path, encoding, whole=False))
            if not tags:
                return lines
            sentences = map(Sentence, filter(None, lines))
        elif kind == "conllu":
            sentences = read_conllu(path, encoding)
        else:
            sentences = read_text_sentences(path, tokenizer, encoding)
        if tags:
            taggers = loaded_model.annotators if loaded_model else []
            return iter_tag_sequences(sentences, tags, taggers)
        return (sentence.form for sentence in sentences)

    sequences = chain.from_iterable(map(read_sequences, paths, kinds, strict=True))
    vectors_config = config.tag_vectors if tags else config.vectors
    vectors = train_skipgram("vectors", sequences, vectors_config, seed, threads)
    if output:
        vectors.save(output)
        log.info("saved %s vectors of %d dimensions", f"{len(vectors.words):,}", vectors.dimensions)
    return vectors


def _infer_input(path: StrPath) -> EmbedInput:
    match kind := infer_file_kind(path):
        case "conllu":
            return "conllu"
        case "text" | "markdown":
            return "text"
    raise TreestillError(
        f"{path}: expected text or CoNLL-U, not {kind}; set `input='text'` to read it as text",
        "input",
    )
