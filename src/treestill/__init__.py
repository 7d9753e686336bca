"""Fast, accurate Universal Dependencies parsers, distilled from a treebank and raw text."""

from typing import TYPE_CHECKING

from treestill.telemetry import disable_telemetry

__version__ = "0.6.0"

disable_telemetry()

# The module of each public name. A name is imported on first use, which keeps start-up short.
_MODULES = {
    "Config": "config",
    "load_config": "config",
    "read_conllu": "corpus.conllu",
    "write_conllu": "corpus.conllu",
    "Document": "corpus.document",
    "Sentence": "corpus.sentence",
    "Span": "corpus.sentence",
    "Token": "corpus.sentence",
    "Word": "corpus.sentence",
    "TreestillError": "errors",
    "Comparison": "evaluation.comparison",
    "compare": "evaluation.comparison",
    "count_labels": "evaluation.label_counts",
    "Score": "evaluation.scores",
    "evaluate": "evaluation.scores",
    "evaluate_model": "recipes.model_evaluation",
    "show": "reporting.pages",
    "parse_on_cluster": "execution.sharding",
    "convert": "execution.streaming",
    "parse_files": "execution.streaming",
    "Vectors": "features.vectors",
    "load_vectors": "features.vectors",
    "Match": "query.match",
    "SearchResult": "query.result",
    "search": "query.result",
    "distill": "recipes.distillation",
    "embed": "recipes.embedding",
    "select": "recipes.selection",
    "selftrain": "recipes.self_training",
    "train": "recipes.supervised",
    "jackknife": "recipes.jackknifing",
    "Model": "runtime.model",
    "model_info": "runtime.model",
    "package": "model_format.wheel",
    "list_models": "model_format.registry",
    "Parser": "runtime.parser",
    "load": "runtime.parser",
}

if TYPE_CHECKING:
    from treestill.config import Config as Config
    from treestill.config import load_config as load_config
    from treestill.corpus.conllu import read_conllu as read_conllu
    from treestill.corpus.conllu import write_conllu as write_conllu
    from treestill.corpus.document import Document as Document
    from treestill.corpus.sentence import Sentence as Sentence
    from treestill.corpus.sentence import Span as Span
    from treestill.corpus.sentence import Token as Token
    from treestill.corpus.sentence import Word as Word
    from treestill.errors import TreestillError as TreestillError
    from treestill.evaluation.comparison import Comparison as Comparison
    from treestill.evaluation.comparison import compare as compare
    from treestill.evaluation.label_counts import count_labels as count_labels
    from treestill.evaluation.scores import Score as Score
    from treestill.evaluation.scores import evaluate as evaluate
    from treestill.execution.sharding import parse_on_cluster as parse_on_cluster
    from treestill.execution.streaming import convert as convert
    from treestill.execution.streaming import parse_files as parse_files
    from treestill.features.vectors import Vectors as Vectors
    from treestill.features.vectors import load_vectors as load_vectors
    from treestill.model_format.registry import list_models as list_models
    from treestill.model_format.wheel import package as package
    from treestill.query.match import Match as Match
    from treestill.query.result import SearchResult as SearchResult
    from treestill.query.result import search as search
    from treestill.recipes.distillation import distill as distill
    from treestill.recipes.embedding import embed as embed
    from treestill.recipes.jackknifing import jackknife as jackknife
    from treestill.recipes.model_evaluation import evaluate_model as evaluate_model
    from treestill.recipes.selection import select as select
    from treestill.recipes.self_training import selftrain as selftrain
    from treestill.recipes.supervised import train as train
    from treestill.reporting.pages import show as show
    from treestill.runtime.model import Model as Model
    from treestill.runtime.model import model_info as model_info
    from treestill.runtime.parser import Parser as Parser
    from treestill.runtime.parser import load as load
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'treestill' has no attribute {name!r}")
        return getattr(import_module(f"treestill.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_MODULES, "__version__"]
