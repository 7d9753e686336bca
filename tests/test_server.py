"""The server's APIs and its page. Its limits are in test_server_limits.py."""

import csv
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import jsonschema
import pytest
from helpers import COMMAND, format_row, run_failing_cli
from serving import ALL_STEPS, FORM_HEADERS, JSON_HEADERS, Client, run_server
from udapi.core.document import Document
from udapi.tool.udpipeonline import UDPipeOnline
from ufal import udpipe

from treestill import __version__
from treestill.corpus.conllu import parse_conllu
from treestill.runtime.options import ParseOptionArguments
from treestill.server import input_formats, json_api
from treestill.server.app import create_app
from treestill.server.registry import ModelRegistry

TEXT = "Sie geht zum  Bahnhof.\r\n\r\nSchön!"


@pytest.fixture(scope="module")
def client():
    with run_server(create_app(ModelRegistry(["de", "sv"]))) as client:
        yield client


def encode_multipart(fields, disposition_suffix="", closing="--a=b--\r\n"):
    parts = (
        f'--a=b\r\nContent-Disposition: form-data; name="{name}"{disposition_suffix}\r\n\r\n'
        f"{value}\r\n"
        for name, value in fields.items()
    )
    body = ("".join(parts) + closing).encode(errors="surrogateescape")
    return body, {"Content-Type": 'multipart/form-data; boundary="a=b"'}


def remove_header(result):
    return result.split("\n", 3)[3]


def convert_with_udpipe(data, input_format, output_format):
    reader = udpipe.InputFormat.newInputFormat(input_format)
    writer = udpipe.OutputFormat.newOutputFormat(output_format)
    reader.setText(data)
    sentence, error, parts = udpipe.Sentence(), udpipe.ProcessingError(), []
    while reader.nextSentence(sentence, error):
        parts.append(writer.writeSentence(sentence))
    assert not error.occurred(), error.message
    return "".join(parts) + writer.finishDocument()


def test_command_serves_on_loopback_with_workers_and_logs_nothing():
    options = ["--port", "0", "--workers", "2", "--allow-origin", "https://Example.org:443/"]
    command = [*COMMAND, "serve", "-m", "sv", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().strip().removeprefix("serving on ")
            client = Client(int(url.removeprefix("http://127.0.0.1:")))
            assert "\tläsa\t" in client.process(data="Hon läser.", **ALL_STEPS)
            assert client.request("/process", *encode_multipart({}, closing="junk")).status == 400
            response = client.request("/health", headers={"Origin": "https://example.org"})
        finally:
            process.terminate()
        assert process.stderr.read() == ""  # the end of the stream shows that all workers exited
    assert response.headers["Access-Control-Allow-Origin"] == "https://example.org"


def test_invalid_origin_is_refused_by_option_name():
    assert "--allow-origin" in run_failing_cli("serve", "-m", "de", "--allow-origin", "a.org")


def test_every_request_encoding_gives_the_library_result(client, de):
    fields = ALL_STEPS | {"data": TEXT}
    responses = [
        client.request(f"//process?tokenizer&tagger&parser&data={quote(TEXT)}"),
        client.request("/process/?data=overridden", urlencode(fields)),
        client.request("/process", f"tokenizer&tagger&parser&data={TEXT}".encode()),
        client.request("/process", *encode_multipart(fields)),
        client.request("/process", *encode_multipart(fields, '; filename="a.txt"')),
    ]
    (text,) = {response.text for response in responses}
    generator, model, licence, conllu = json.loads(text)["result"].split("\n", 3)
    assert conllu == de(TEXT).to_conllu()
    assert generator.startswith("# generator = ") and licence.startswith("# udpipe_model_licence")
    assert model == "# udpipe_model = german-gsd-treestill"
    assert responses[0].headers["X-Billing-Input-NFC-Len"] == "26"


def test_models_aliases_and_health(client):
    listing = json.loads(client.request("/models").text)
    assert listing["models"][listing["default_model"]] == ["tokenizer", "tagger", "parser"]
    for alias in ("sv", "swe", "swedish", "sv_talbanken", "swedish-talbanken-ud-2.17-251125"):
        content = json.loads(client.request(f"/process?data=&model={alias}").text)
        assert content["model"] == "swedish-talbanken-treestill"
    health = json.loads(client.request("/health").text)
    assert health == {"status": "ok", "version": __version__, "models": list(listing["models"])}


@pytest.mark.parametrize("separator", [";", "%3B"])
def test_two_tokenizer_options(client, separator):
    body = f"tokenizer=presegmented{separator}ranges&input=conllu&data=Eins%0AZwei"
    sentences = parse_conllu(json.loads(client.request("/process", body).text)["result"])
    assert [s.misc[0].split("|")[-1] for s in sentences] == ["TokenRange=0:4", "TokenRange=5:9"]


def test_steps_overwrite_only_their_columns(client):
    conllu = (
        "# note\n"
        + format_row(1, "Sie", 0, "x", "X", deps="0:x", misc="Note=1")
        + format_row(2, "geht", 1, "y", "X", deps="1:y")
        + "\n"
    )
    assert remove_header(client.process(data=conllu)) == conllu
    (parsed,) = parse_conllu(client.process(data=conllu, parser=""))
    (tagged,) = parse_conllu(client.process(data=conllu, tagger=""))
    assert (parsed.upos, parsed.head, parsed.deps) == (["X", "X"], [2, 0], ["_", "_"])
    assert (tagged.upos, tagged.head, tagged.deps) == (["PRON", "VERB"], [0, 1], ["0:x", "1:y"])


def test_formats(client):
    process = client.process
    assert process(data=TEXT, tokenizer="", output="plaintext") == TEXT
    assert process(data="fu\u0308r", tokenizer="", output="plaintext") == "für"
    normalized = process(data=TEXT, tokenizer="", output="plaintext=normalized_spaces")
    assert normalized == "Sie geht zum Bahnhof.\n\nSchön!\n"
    assert "Spaces" not in process(data=TEXT, tokenizer="normalized_spaces")
    assert process(data="im Haus.", input="generic_tokenizer", output="horizontal") == "im Haus .\n"
    assert process(data=" a \n \nb", input="vertical", output="horizontal") == "a\nb\n"
    assert process(data="\ufeffa b", input="horizontal", output="vertical") == "a\nb\n\n"
    tree = ElementTree.fromstring(process(data="Sie <geht>.", output="matxin", **ALL_STEPS))
    assert len(tree.findall(".//NODE")) == 5


@pytest.mark.parametrize(
    ("input_format", "data"),
    [
        (
            "horizontal",
            "a\u00a0b \u200b c\u200bd\t\u00a0 \u00a0e\u00a0 \ufeff \u2028\n\nim\r\n x \n",
        ),
        ("vertical", "a b\tX\n\u200b\n\u00a0\nim\n\n\nc\r\nd\r\n\r\n\te\u00a0\n"),
    ],
    ids=["horizontal", "vertical"],
)
def test_word_lists_are_read_and_written_as_by_udpipe(client, input_format, data):
    for output in ("conllu=v2", "horizontal=paragraphs", "vertical=paragraphs"):
        expected = convert_with_udpipe(data, input_format, output)
        assert client.process(data=data, input=input_format, output=output) == expected
    annotated = client.process(data=data, input=input_format, tagger="", parser="")
    assert convert_with_udpipe(annotated, "conllu", "vertical") == convert_with_udpipe(
        data, input_format, "vertical"
    )


@pytest.mark.parametrize("options", ["", "ranges"])
def test_udpipe_restores_the_text_from_its_spacing_attributes(client, options):
    text = "\ufeffEs kostet 5\u00a0Euro im\u2009Haus,\u200b  \\u0041\u2028ja.\u00a0"
    conllu = client.process(data=text, **ALL_STEPS | {"tokenizer": options})
    assert convert_with_udpipe(conllu, "conllu", "plaintext") == text
    assert client.process(data=conllu, output="plaintext") == text


def test_unicode_escape_in_input_is_literal_as_in_udpipe(client):
    conllu = format_row(1, "a", misc=r"SpacesAfter=\uD800\\u0041\s") + "\n"
    expected = convert_with_udpipe(conllu, "conllu", "plaintext")
    assert client.process(data=conllu, output="plaintext") == expected


@pytest.mark.parametrize(
    "parameters",
    [
        {"tokenizer": "ranges"},
        {"tokenizer": "presegmented", "output": "plaintext=normalized_spaces"},
        {"input": "horizontal", "tagger": ""},
        {"input": "vertical", "output": "matxin"},
        {"input": "vertical", "output": "horizontal=paragraphs"},
        {"input": "conllu", "parser": ""},
    ],
    ids=lambda parameters: "-".join(parameters.values()),
)
def test_result_does_not_depend_on_the_step_size(client, monkeypatch, parameters):
    data = "".join(f"Er hat {n} Hunde.{'\r\n' * (1 + n % 3)}" for n in range(150))
    if parameters.get("input") == "conllu":
        data = client.process(data=data, tokenizer="")
    body = urlencode(parameters | {"data": data})
    with monkeypatch.context() as patch:
        patch.setattr("treestill.server.endpoint.MAX_SHORT_CHARACTERS", len(data))
        whole = client.request("/process", body)
    monkeypatch.setattr("treestill.server.endpoint.MAX_SHORT_CHARACTERS", 0)
    monkeypatch.setattr(input_formats, "STEP_CHARACTERS", 400)
    stepwise = client.request("/process", body)
    assert (whole.status, stepwise.text) == (200, whole.text)
    assert stepwise.headers["X-Billing-Input-NFC-Len"] == whole.headers["X-Billing-Input-NFC-Len"]


def test_no_path_in_a_request_is_opened(client, de, tmp_path):
    body = urlencode({"data": "", "model": de.model.directory})
    assert client.request("/process", body).status == 400
    (path := tmp_path / "private.txt").write_text("Hund")
    assert "Hund" not in client.process(data="Ja", tokenizer=f"presegmented=file:{path}")


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "message"),
    [
        ("/process", None, {}, 400, "`data`"),
        ("/process?data=raw+text", None, {}, 400, "data:1:"),
        ("/process?data=&model=", None, {}, 400, "unknown model"),
        ("/process?data=&output=pdf", None, {}, 400, "'pdf'"),
        ("/process?tokenizer&data=%FF", None, {}, 400, "UTF-8"),
        ("/process", *encode_multipart({"data": "\udcff"}), 400, "UTF-8"),
        ("/process", *encode_multipart({"data": "", "parser": ""}, closing=""), 400, "boundary"),
        ("/process", '{"data": ""}', JSON_HEADERS, 400, "Content-Type"),
        ("/process", "junk", {"Content-Type": "multipart/form-data"}, 400, "boundary"),
        ("/process", "input=horizontal&data=" + "a+" * 5001, FORM_HEADERS, 400, "5,000"),
        ("/process", "tokenizer=presegmented&data=" + "a" * 100_001, FORM_HEADERS, 400, "100,000"),
        ("/parse", "{", JSON_HEADERS, 400, "JSON"),
        ("/parse", "{}", JSON_HEADERS, 400, "`text`"),
        ("/parse", '{"text": 1}', JSON_HEADERS, 400, "`text`"),
        ("/parse", r'{"text": "\ud800"}', JSON_HEADERS, 400, "JSON"),
        ("/parse", '{"text": "", "confidense": true}', JSON_HEADERS, 400, "`confidense`"),
        ("/parse", '{"text": "", "keep": "all"}', JSON_HEADERS, 400, "conllu"),
        ("/parse", json.dumps({"text": "a" * 100_001}), JSON_HEADERS, 400, "100,000"),
        ("/parse", None, {}, 405, "Method"),
        ("/?format=pdf", None, {}, 400, "'pdf'"),
        ("/elsewhere", None, {}, 404, "/process"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_are_plain_text(client, path, body, headers, status, message):
    response = client.request(path, body, headers)
    assert (response.status, response.headers.get_content_type()) == (status, "text/plain")
    assert message in response.text


def test_other_methods_get_udpipe_status(client):
    assert client.request("/process?data=", method="DELETE").status == 501


def test_concurrent_requests_get_their_own_results(client, de):
    texts = [f"Er hat {count} Hunde." * (count % 3) for count in range(60)]
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda text: client.process(data=text, **ALL_STEPS), texts)
        responses = pool.map(lambda text: client.parse(text=text), texts)
    for document, result, response in zip(de.pipe(texts), results, responses, strict=True):
        assert remove_header(result) == document.to_conllu()
        sentences = response["documents"][0]["sentences"]
        assert [s["text"] for s in sentences] == [s.text for s in document.sentences]


def test_udapi_client(client):
    online = UDPipeOnline("german", server=client.url)
    assert "swedish-talbanken-treestill" in online.list_models()
    tree = Document().create_bundle().create_tree()
    tree.text = "Sie geht zum Bahnhof."
    online.tokenize_tag_parse_tree(tree)
    assert [node.parent.ord for node in tree.descendants] == [2, 0, 5, 5, 2, 2]
    tree.create_child(form="\u200b").shift_before_node(tree.descendants[0])
    for node in tree.descendants:
        node.lemma = None
    online.tag_parse_tree(tree)
    assert tree.descendants[2].lemma == "gehen"


@pytest.mark.parametrize("repetitions", [1, 60])
def test_json_endpoint_matches_the_python_api(client, de, monkeypatch, repetitions):
    monkeypatch.setattr(json_api, "STEP_CHARACTERS", 500)
    texts = [TEXT, "", "fu\u0308r 😀 dich", ["Bis", "bald"], [["Ja"], ["Nein"]]] * repetitions
    options = {"confidence": True, "offsets": True, "plain_lemmas": True}
    documents = client.parse(texts=texts, **options)["documents"]
    for document, expected in zip(documents, de.pipe(texts, **options), strict=True):
        words = [word for sentence in document["sentences"] for word in sentence["words"]]
        for word, expected_word in zip(words, expected.words, strict=True):
            assert word == {name: getattr(expected_word, name) for name in word}
    (contraction,) = documents[0]["sentences"][0]["multiword_tokens"]
    assert (contraction["first"], contraction["last"], contraction["form"]) == (3, 4, "zum")


def test_json_endpoint_keeps_given_cells(client):
    conllu = format_row(1, "Hon", upos="X") + format_row(2, "läser") + "\n"
    response = client.parse(text=conllu, model="sv", input="conllu", keep=["upos"])
    words = response["documents"][0]["sentences"][0]["words"]
    assert [word["upos"] for word in words] == ["X", "VERB"]


def test_openapi_describes_the_responses_and_every_python_option(client):
    document = json.loads(client.request("/openapi.json").text)
    responses = {
        ("/parse", "post"): client.parse(text=TEXT, confidence=True),
        ("/process", "post"): json.loads(client.request("/process", "data=").text),
        ("/models", "get"): json.loads(client.request("/models").text),
        ("/health", "get"): json.loads(client.request("/health").text),
    }
    for (path, method), content in responses.items():
        response = document["paths"][path][method]["responses"]["200"]
        schema = response["content"]["application/json"]["schema"] | document
        jsonschema.validate(content, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({}, schema)
    properties = document["components"]["schemas"]["ParseRequest"]["properties"]
    assert set(ParseOptionArguments.__annotations__) - {"soft_targets"} <= set(properties)


def test_page_draws_trees_and_offers_downloads(browser, client, sv):
    page, requested_urls = browser.new_page(viewport={"width": 700, "height": 600}), set()
    page.on("request", lambda request: requested_urls.add(request.url))
    page.goto(client.url)
    text = "Hon läser en bok" + " och en tidning" * 12 + ".\n\n</textarea><img src=x>"
    page.fill("textarea", text)
    page.select_option("select", "swedish-talbanken-treestill")
    page.click("text=Parse")
    page.wait_for_selector("svg.tree")
    assert "läsa" in page.locator("table").first.inner_text()
    assert page.input_value("textarea") == text
    assert page.locator("img").count() == 0

    # The long tree keeps its size, and scrolls in its own box rather than widening the page.
    scroll = "svg => { svg.parentElement.scrollLeft = 1000; return svg.parentElement.scrollLeft }"
    assert page.locator("svg.tree").first.evaluate(scroll) == 1000
    assert page.evaluate("document.documentElement.scrollWidth") <= 700

    def download(label):
        with page.expect_download() as event:
            page.click(f"text=Download {label}")
        assert event.value.suggested_filename == f"treestill.{label.lower().replace('-', '')}"
        return Path(event.value.path()).read_text("utf-8-sig")

    assert download("CoNLL-U") == sv(text).to_conllu()
    rows = list(csv.DictReader(download("CSV").splitlines()))
    assert [row["upos"] for row in rows] == [word.upos for word in sv(text).words]
    assert requested_urls == {client.url + "/"}
    page.close()
