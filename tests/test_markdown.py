"""The prose of Markdown, and its offsets."""

import html

import pytest
from helpers import find_validation_errors, run_cli
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from treestill import TreestillError
from treestill.corpus.conllu import parse_conllu
from treestill.corpus.markdown import extract_prose
from treestill.runtime import markdown
from treestill.tokenizer import blocks

DOCUMENT = """\
---
author: Någon
---
Rubrik
======
Vi **läser** en [bok][b] om _träd_.[^1] Kör `ls -l` nu &amp; sedan
hem.

```python
print("kod")
```

> 1. Hon går
> 2. Han står

[b]: https://example.org/bok "Titel"
[^1]: En not.
"""


def get_paragraphs(source):
    prose = extract_prose(source)
    for character, start, end in zip(*prose, strict=True):
        written = source[start:end]
        assert character.isspace() or character in html.unescape(written), (character, written)
    return [part.strip() for part in prose.text.split("\n\n") if part.strip()]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("## En *rubrik* ## \ntext", ["En rubrik", "text"]),
        ("# Titel {#ankare}", ["Titel"]),
        ("\ufeff+++\r\na = 1\r\n+++\r\n# Ett\r\nTvå\r\n  tre", ["Ett", "Två tre"]),
        ("---\n\nEtt\n\n---\n\nTvå", ["Ett", "Två"]),
        ("- [x] klar\n- [ ] kvar\n\t- inre\n\n      kod\n", ["klar", "kvar", "inre", "kod"]),
        ("Ett\n\n    kod\n\n~~~\nkod\n~~~\n", ["Ett"]),
        ("o**tro**lig ~~inte~~ a_b_c 2 * 3", ["otrolig inte a_b_c 2 * 3"]),
        (r"\*a\* &auml; &#8364;5 &nosuch;", ["*a* ä €5 &nosuch;"]),
        ('[a](a "a") a ![a](a) `a` [![a](a)](a) a', ["a a a"]),
        ("Se <https://example.org> och https://example.org/a_(b).", ["Se och."]),
        ("<b>fet</b><br>ny <code>kod</code> <!-- not -->rad", ["fet\nny rad"]),
        ("<div>\n<p>Ett</p><p>Två</p>\n</div>\n\n<script>\nkod\n</script>", ["Ett", "Två"]),
        ("| a | a |\n|---|---|\n| x \\| y | **z** |\n|| a |", ["a", "a", "x | y", "z", "a"]),
        ("> [!NOTE]\n> Obs\n\n$$\nx^2\n$$", ["Obs"]),
        (">" * 30 + " djup", ["djup"]),
    ],
)
def test_only_prose_remains(source, expected):
    assert get_paragraphs(source) == expected


def test_a_repeated_word_is_located_outside_markup():
    prose = extract_prose("[a](a) `a` a <a> a")
    assert [start for character, start, _ in zip(*prose, strict=True) if character == "a"] == [
        1,
        11,
        17,
    ]


PIECES = ["a", "b", " ", "\n", "\r\n", "\t", "*", "**", "_", "`", "[", "]", "](u)", "!", "\\"]
PIECES += ["# ", "> ", "- ", "1. ", "&amp;", "|", "\n|-|-|\n", "\n===\n", "\xa0"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_prose_is_the_text_that_a_renderer_shows(source):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    children = [child for token in tokens for child in token.children or []]
    expected = "".join(child.content for child in children if child.type == "text")
    actual = "".join(get_paragraphs(source))
    assert "".join(actual.split()) == "".join(expected.replace("[ ] ", "").split())


@pytest.mark.parametrize("block_characters", [1 << 18, 100])
def test_tokens_index_the_markdown(sv, tmp_path, monkeypatch, block_characters):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", block_characters)
    (tmp_path / "a.md").write_text(DOCUMENT, "utf-8")
    conllu = run_cli("parse", tmp_path / "a.md", "-m", "sv", "--offsets", "--workers", 1)
    assert not find_validation_errors(conllu, tmp_path)
    assert conllu == sv(DOCUMENT, input="markdown", offsets=True).to_conllu()
    sentences = list(parse_conllu(conllu))
    assert " ".join(sentence.text for sentence in sentences) == (
        "Rubrik Vi läser en bok om träd. Kör nu & sedan hem. Hon går Han står En not."
    )
    assert sum(sentence.starts_paragraph for sentence in sentences) == 5
    for token in (token for sentence in sentences for token in sentence.tokens):
        assert html.unescape(DOCUMENT[token.start : token.end]) == token.form


def test_a_document_past_the_limit_is_rejected_without_reading_it_all(monkeypatch):
    monkeypatch.setattr(markdown, "MAX_MARKDOWN_CHARACTERS", 100)
    with pytest.raises(TreestillError, match=r"a\.md: .* limit of 100 characters"):
        next(markdown.iter_markdown_blocks(iter(lambda: "text ", None), "a.md"))
