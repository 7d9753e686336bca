import json
from types import SimpleNamespace

import pytest
import toy
from helpers import DATA, run_cli

import treestill
from treestill.model_format.run_report import RunReport
from treestill.reporting.curves import build_curve_plots
from treestill.reporting.pages import render_run_page

STORED_RUN = DATA / "stored-run"
MARKUP = '<img/src=x/onerror="document.title=1"></svg><script>document.title=1</script>\x1b[2J'


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()


@pytest.fixture
def stored_report():
    return json.loads((STORED_RUN / "run" / "report.json").read_bytes())


def open_run_page(page, report):
    gold = list(treestill.read_conllu(STORED_RUN / "dev.conllu"))
    degraded = [sentence.copy() for sentence in gold]
    degraded[0].deprel[0] = "dep"
    comparison = treestill.compare(gold, degraded, gold, train=gold, trials=100)
    page.set_content(render_run_page(report, comparison, "baseline"))


def test_comparison_page_is_self_contained_and_escapes_text(page, tmp_path):
    gold, degraded = toy.treebank(30, 1), toy.treebank(30, 1)
    for sentence, copy in zip(gold, degraded, strict=True):
        sentence.comments = copy.comments = []
        sentence.form[0] = copy.form[0] = sentence.upos[0] = copy.deprel[0] = MARKUP
    for name, sentences in (("gold", gold), ("<b>", degraded)):
        treestill.write_conllu(sentences, tmp_path / name)
    paths = tmp_path / "gold", tmp_path / "<b>", tmp_path / "gold"
    printed = run_cli("compare", *paths, "--html", tmp_path / "r.html", "--train", paths[0])
    assert "\x1b" not in printed
    assert json.loads(run_cli("compare", *paths, "--json"))["p_value"] < 0.001

    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    assert len(requested_urls) == 1
    assert page.title() == "Comparison"
    assert page.locator("img, script, b").count() == 0
    assert "p = " in page.inner_text("#significance")
    change = page.locator(".change").first
    assert MARKUP[:40] in change.locator("svg.tree").first.text_content()
    assert change.locator("svg.tree").count() == 2
    assert change.locator("path[stroke-dasharray]").count() == 1


def test_run_page_explains_every_column(page, stored_report):
    stored_report["selection"] = {"examined": 9, "agreed on": 3}
    open_run_page(page, RunReport.from_json(stored_report))
    groups = page.locator(".flow:has(table)").all()
    assert len(groups) == 5
    for group in groups:
        assert set(group.locator("th").all_inner_texts()) == set(
            group.locator("dt:not(.row)").all_inner_texts()
        )
        assert all(group.locator("dd").all_inner_texts())


def test_curve_points_line_up_with_axis_ticks(page, stored_report):
    stored_report["stages"][0]["curve"] = [[1000, 20.0], [4000, 92.0], [10_000, 100.0]]
    open_run_page(page, RunReport.from_json(stored_report))
    assert page.locator(".axis-label").all_text_contents() == ["Words trained on", "Dev LAS"]
    assert page.locator(".x-tick").all_text_contents() == ["0", "2k", "4k", "6k", "8k", "10k"]
    assert page.locator(".y-tick").all_text_contents() == ["90", "92", "94", "96", "98", "100"]

    def get_center(selector, index):
        box = page.locator(selector).nth(index).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    expected = get_center(".x-tick", 2)[0], get_center(".y-tick", 1)[1]
    assert get_center("circle", 0) == pytest.approx(expected, abs=2)


def test_run_without_dev_set_is_labelled_as_agreement(page, stored_report):
    stage = stored_report["stages"][0]
    report = RunReport.from_json(stored_report)
    report.stages = [SimpleNamespace(**stage | {"dev": {}, "agreement": stage["dev"]})]
    open_run_page(page, report)
    assert page.locator("caption").first.inner_text().startswith("Agreement with the teacher")
    assert page.locator(".axis-label").last.text_content() == "Agreement (LAS)"
    assert "not accuracy" in page.inner_text("#reference")


@pytest.mark.parametrize(
    "curves",
    [
        {"single point": [(3, 100.0)]},
        {"zero": [(0, 0.0), (1, 0.0)]},
        {"weak": [(10, 5.0), (20, 41.3)], "strong": [(10**7, 80.0), (10**9, 93.7)], "empty": []},
    ],
)
def test_best_score_of_every_stage_is_inside_its_plot(curves):
    plots = build_curve_plots(curves)
    assert [plot.title for plot in plots] == [name for name in curves if curves[name]]
    for plot in plots:
        assert 0 <= plot.points[-1].x <= 1
        assert 0 <= plot.points[-1].y <= 1
        assert 3 <= len(plot.y_ticks) <= 7
        assert 0 <= float(plot.y_ticks[0].label) < float(plot.y_ticks[-1].label) <= 100
