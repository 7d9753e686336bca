import io
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

from udtools import Validator

from treestill.cli.main import run_command
from treestill.corpus.misc import parse_spacing

COMMAND = [sys.executable, "-m", "treestill"]
DATA = Path(__file__).parent / "data"


def invoke_cli(*arguments, stdin=b""):
    """Run the command in this process; return its returncode, stdout and stderr."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    streams = {
        name: io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="", write_through=True)
        for name, content in (("stdin", data), ("stdout", b""), ("stderr", b""))
    }
    with patch.multiple(sys, **streams):
        status = run_command([str(argument) for argument in arguments])
    stdout, stderr = (streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def run_cli(*arguments, stdin=b""):
    """Run the command in this process, assert that it succeeds, and return its output."""
    result = invoke_cli(*arguments, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_failing_cli(*arguments, stdin=b""):
    """Run the command in this process, and return the one line with which it fails."""
    result = invoke_cli(*arguments, stdin=stdin)
    assert result.returncode == 1, result
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def run_cli_process(*arguments, stdin=b""):
    """Run the command in a new process; return its returncode, stdout and stderr."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    result = subprocess.run([*COMMAND, *map(str, arguments)], input=data, capture_output=True)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


def format_row(id, form, head="_", relation="_", upos="_", lemma="_", xpos="_", deps="_", misc="_"):
    return f"{id}\t{form}\t{lemma}\t{upos}\t{xpos}\t_\t{head}\t{relation}\t{deps}\t{misc}\n"


def reconstruct_text(sentences):
    return "".join("".join(parse_spacing(*r[2:])) for s in sentences for r in s.get_token_rows())


def get_annotation(sentences):
    return [(s.form, s.lemma, s.upos, s.xpos, s.feats, s.head, s.deprel) for s in sentences]


def is_tree(heads):
    """Return whether CoNLL-U heads have one root, which every word reaches."""
    reached = {0}
    for _ in heads:
        reached |= {word for word, head in enumerate(heads, 1) if head in reached}
    return heads.count(0) == 1 and len(reached) == len(heads) + 1


@cache
def _get_validator():
    return Validator(lang="ud", level=2, output=None)


def find_validation_errors(conllu, directory):
    """Return the errors of the official validator at level 2."""
    path = directory / "validated.conllu"
    path.write_text(conllu, "utf-8")
    state = _get_validator().validate_files([str(path)])
    return [] if state.passed() else [str(error) for error in state.error_tracker]
