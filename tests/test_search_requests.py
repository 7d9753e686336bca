"""The request syntax: what each form means, and where errors are reported."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treestill
from treestill import TreestillError
from treestill.corpus.conllu import parse_conllu
from treestill.query.grammar import parse_keys, parse_request

CONLLU = """\
# sent_id = s-1
# text = Ihr Café zahlt 5% "netto";
1	Ihr	ihr	DET	PRP$	Number=Sing|Number[psor]=Plur|PronType=Int,Rel	2	det:poss	_	_
2	Café	Café	NOUN	NN|NEU	Case=Nom	3	nsubj	_	Confidence=0.5|wordform=café
3	zahlt	zahlen	VERB	VV	Person=3	0	root	_	Confidence=0.95
4-5	5%netto	_	_	_	_	_	_	_	_
4	5%	5%	NUM	_	ExtPos=NOUN	3	obj	_	Case=Acc
5	"netto";	_	ADV	_	_	3	advmod	_	Confidence=high

"""


def find_forms(request, conllu=CONLLU):
    matches = treestill.search(request, list(parse_conllu(conllu)))
    return " ".join(match["X"].form if match["X"] else "anchor" for match in matches)


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        ("X [!upos]", "anchor"),
        ("X [form=__0__]", "anchor"),
        ("X -[root]-> Y", "anchor"),
        ("X [upos, !lemma]", '"netto";'),
        ("X [xpos=PRP$]", "Ihr"),
        ('X [xpos="NN|NEU"]', "Café"),
        ('X [xpos=re"NN[|].*"]', "Café"),
        ("X [form=Café]", "Café"),
        ("X [Number__psor=Plur]", "Ihr"),
        ("X [PronType=Rel]", ""),
        ('X [PronType="Int,Rel"]', "Ihr"),
        ("X [Person=3]", "zahlt"),
        ("X [Case]", "Café 5%"),
        ("X [deprel=obj]", "5%"),
        ('X [textform=Ihr|"5%netto"]', "Ihr 5%"),
        ("X [textform=_]", '"netto";'),
        ("X []; X.wordform <> X.form", "Café"),
        ("X [id=2]", "Café"),
        ("X [head=2]", "Ihr"),
        ("X []; X.Confidence < 0.9", "Café"),
        ("X []; X.ExtPos/upos = NOUN", "Café 5%"),
        ('X []; X.form = "5%"', "5%"),
        ("X []; X.form = /.*[;}%]/", '5% "netto";'),
        (r'X []; X.form = "\"netto\";"', '"netto";'),
        ('X [form=re"ahl"]', ""),
        ("X [form=/ahl/]", ""),
        (r'X [form=re"\(I\|za\)h[^]x]+"]', "Ihr zahlt"),
        (r"X [form=/\p{Lu}\w{3}/]", "Café"),
        ("X [form=/CAFÉ/i]", "Café"),
        ("e: H -> X; e.2 = poss", "Ihr"),
        ("e: H -> X; e.label = obj", "5%"),
        ("e: H -> X; e.delta = -1", "Ihr Café"),
        ("e: H -> X; e.length > 1; H [upos]", '"netto";'),
        ("e: H -[obj]-> O; f: H -> X; e.label <> f.label", 'Café "netto";'),
        ("H -[1=det, !enhanced]-> X", "Ihr"),
        ('X [Person]; meta.sent_id = "s-1"', "zahlt"),
        ("X [Person] } global { sent_id = s-1|s-2; !genre; text = /.*5%.*/", "zahlt"),
        ('X [Person] } global { sent_id <> "s-1"', ""),
        ("X << Y } pattern { X [upos]; Y [upos=NOUN]", "Ihr"),
        ("% a comment; with }\r\n X /* ; */ [Person,];; % another\n", "zahlt"),
    ],
)
def test_clause_selects_words(clauses, expected):
    assert find_forms(f"pattern {{ {clauses} }}") == expected


@pytest.mark.parametrize("request_form", ["NFC", "NFD"])
@pytest.mark.parametrize("corpus_form", ["NFC", "NFD"])
def test_canonically_equivalent_strings_are_equal(request_form, corpus_form):
    request = unicodedata.normalize(request_form, 'pattern { X [lemma="Café", form=/Caf./] }')
    actual = find_forms(request, unicodedata.normalize(corpus_form, CONLLU))
    assert actual == unicodedata.normalize(corpus_form, "Café")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("▸", "expected 'pattern', 'with', 'without' or 'global', found the end"),
        ("pattern { X [] } ▸commands { del_node X }", "found 'commands'"),
        ("pattern { X [] ▸", "expected '}'"),
        ("pattern {\n  X []\n  ▸Y [] }", "expected ';' or '}', found 'Y'"),
        ("pattern { X [upos=VERB ▸Case] }", "expected ',' or ']'"),
        ("pattern { X [upos=▸] }", "expected a value"),
        ("pattern { X [form=▸“a”] }", "expected a value"),
        ('pattern { X [form=▸"a] }', "no closing quote"),
        ("pattern { X [form=▸/a(/] }", "invalid regular expression"),
        ('pattern { X [form=▸re"a|b"] }', "| is no operator"),
        (r'pattern { X [form=▸re"\d+"] }', r"\d is no operator"),
        ("pattern { X []; X.lemma = ▸verbs.lemma }", "verbs is not declared"),
        ("pattern { X [lemma=▸verbs.lemma] }", "lexicons are not supported"),
        ("pattern { X -[▸E:obj]-> Y }", "enhanced dependencies"),
        ("pattern { X -[1=obj, ▸enhanced=yes]-> Y }", "enhanced is not supported"),
        ("pattern { X -[obj▸]- Y }", "expected ']->'"),
        ("pattern { X -> Y ▸-> Z }", "expected ';' or '}'"),
        ("pattern { X ▸}", "expected '[', '->'"),
        ("pattern { X []; X << ▸Y }", "Y is not declared; declared nodes: X"),
        ("pattern { X [] } with { X -> Y } without { ▸Y << X }", "Y is not declared"),
        ("pattern { e: X -> Y; ▸e: X -> Z }", "already in use"),
        ("pattern { e: X -> Y; e.▸deep = x }", "expected 'label'"),
        ("pattern { e: X -> Y; e >< ▸X }", "expected the name of an edge"),
        ("pattern { X []; X.Person < ▸many }", "expected a number"),
        ("pattern { X [▸__RAW_MISC__] }", "__RAW_MISC__ is not supported"),
        ("global { ▸is_planar }", "unknown property is_planar"),
        (f"pattern {{ {''.join(f'N{i} []; ' for i in range(32))}▸X [] }}", "at most 32 nodes"),
    ],
)
def test_error_names_position_and_cause(text, cause):
    lines = text[: text.index("▸")].split("\n")
    with pytest.raises(TreestillError) as error:
        parse_request(text.replace("▸", ""))
    assert str(error.value).startswith(f"request:{len(lines)}:{len(lines[-1]) + 1}: ")
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("V.lemma,W.lemma", "1:9: the node W is not declared"),
        ("V.lemma, S.lemma", "1:10: the node S is not declared"),
        ("lemma", "1:1: expected a key such as V.lemma"),
        ("V.lemma,", "1:9: expected a key"),
        ("V.lemma,V.lemma", "1:9: the key V.lemma is repeated"),
        ("V.Duration[gap=1]", "1:11: expected ','"),
    ],
)
def test_invalid_count_keys_are_rejected(keys, message):
    with pytest.raises(TreestillError, match=message):
        parse_keys(keys, parse_request("pattern { V -> O } with { V -> S }"))


TOKENS = r'X Y e : ; [ ] -[ ]-> -> ->> < << >< <> = * ! | , . " / re" \ % 1 delta( ) meta. }'


@given(st.lists(st.lists(st.sampled_from(TOKENS.split()), max_size=8), min_size=10, max_size=10))
def test_arbitrary_tokens_are_matched_or_rejected_with_a_position(clauses):
    for tokens in clauses:
        try:
            find_forms(f"pattern {{ e: X -> Y; {''.join(tokens)} }}")
        except TreestillError as error:
            assert str(error).startswith("request:1:")
