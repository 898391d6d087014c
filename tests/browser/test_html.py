"""What must hold in the HTML of the built site. These tests need no browser."""

import ast
import json
import re
from base64 import b64decode
from functools import cache
from io import BytesIO
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
import turbohtml
from IPython.core.inputtransformer2 import TransformerManager
from PIL import Image

from browser.helpers import parse_html, read_constants
from sphinx_ext.plain_markdown import Page, convert_notebook

FIGURES = ".ib-figure:has(.ib-view)"
ON_SLIDES = ":not(#exercises *, .tag_your-turn *)"
LABS = f"{FIGURES}[data-lab]"
VERBATIM = "pre, code, script, style, .math, .sig"
RAW_MARKUP = re.compile(r"\$|:::|\{eq\}|\]\(|\*\*")
CHAPTERS = sorted(path.stem for path in Path(__file__).parents[2].glob("chapters/[0-9]*.ipynb"))
NOTEBOOKS = sorted(Path(__file__).parents[2].glob("chapters/*.ipynb"))
NUMBER = r'id="equation-([\w-]+)">\s*<span class="eqno">\(([\d.]+)\)'


def get_article(site_dir, name):
    return parse_html(site_dir / f"chapters/{name}.html").select_one("article")


@cache
def get_anchors(path):
    return set(re.findall(r' id="([^"]+)"', path.read_text(encoding="utf-8")))


def test_images_have_alt_text(site_dir, page_path):
    # A plot shown without plots.figure gets its file's path as alt text.
    for image in parse_html(site_dir / page_path).select("article img"):
        alt = (image.attr("alt") or "").strip()
        assert alt and not alt.endswith((".png", ".svg")), image.attr("src")[:80]


def test_no_markup_is_left_raw(site_dir, page_path):
    article = parse_html(site_dir / page_path).select_one("article.bd-article")
    prose = article.select(f":not(:is({VERBATIM}), :is({VERBATIM}) *)")
    texts = [text for element in prose for text in element.xpath("text()")]
    assert texts and [text for text in texts if RAW_MARKUP.search(text)] == []


def test_internal_links_resolve(site_dir, page_path):
    source = site_dir / page_path
    for link in parse_html(source).select("a[href]"):
        url = urlsplit(link.attr("href"))
        if url.scheme:
            continue
        target = (source.parent / unquote(url.path)).resolve() if url.path else source
        assert target.is_file() and target.is_relative_to(site_dir), link.attr("href")
        if url.fragment:
            assert unquote(url.fragment) in get_anchors(target), link.attr("href")


def find_calls(site_dir, page_path):
    """Return the calls in the page's notebook, of which the site has a copy."""
    notebook = site_dir / "_sources" / Path(page_path).with_suffix(".ipynb")
    cells = json.loads(notebook.read_text("utf-8"))["cells"] if notebook.exists() else []
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return [
        node
        for source in code
        for node in ast.walk(ast.parse(TransformerManager().transform_cell(source)))
        if isinstance(node, ast.Call)
    ]


def test_every_figure_and_lab_is_on_the_page_with_a_static_image(site_dir, page_path):
    calls = find_calls(site_dir, page_path)

    def find_calls_to(name):
        return [call for call in calls if ast.unparse(call.func).endswith(name)]

    document = parse_html(site_dir / page_path)
    named = [call.args[0].value for call in find_calls_to("labs.lab")]
    assert [lab.attr("data-lab") for lab in document.select(LABS)] == named
    assert len(set(named)) == len(named), "two labs share a name"
    figures = document.select(FIGURES)
    assert len(figures) >= len(named) + len(find_calls_to("plots.figure"))
    assert bool(document.select("script[src*=bokeh]")) == bool(figures)
    for figure in figures:
        image = figure.select_one(".ib-static img")
        assert image.attr("alt") and figure.select_one("figcaption").text
        assert Image.open(BytesIO(b64decode(image.attr("src").partition(",")[2]))).width > 500


def test_no_code_shows_before_a_figure_and_no_assertion_shows_at_all(site_dir, page_path):
    article = parse_html(site_dir / page_path).select_one("article")
    assert not article.select(".cell_input:not(details.code > *)")
    shown = [code.text for code in article.select("details.code[open] .cell_input")]
    assert not [code for code in shown if re.search(r"\bassert\b|plots\.source\(", code)]
    assert len(set(shown)) == len(shown)
    if re.search(r"/(\d\d-|index)", page_path) and article.select(".cell"):
        assert article.select_one(".cell_input, .ib-figure").tag == "figure"
    for figure in article.select(".ib-figure"):
        code = figure.closest(".cell").to_text()
        if re.search(r"ib\.diagnose\(|compare_margins\(", code) and not figure.attr("id"):
            continue  # what `diagnose` shows a reader is printed as it is, with no number
        assert figure.select_one("figcaption").text.startswith(f"{figure.attr('data-number')}. ")
        assert article.select(f"a[href='#{figure.attr('id')}']")


def test_every_link_to_a_label_has_a_preview_whose_own_links_resolve(site_dir, page_path):
    name = page_path.removeprefix("chapters/").removesuffix(".html")
    previews = read_constants(site_dir / f"_static/previews/chapters/{name}.js")["PREVIEWS"]
    links = {
        link.attr("href") for link in get_article(site_dir, name).select("a.reference.internal")
    }
    assert {href for href in links if href.partition("#")[2]} <= previews.keys()
    for href, html in previews.items():
        excerpt = turbohtml.parse(html)
        assert excerpt.text.strip() and not excerpt.select("[id], .solution"), href
        for link in excerpt.select("a.reference.internal"):
            assert (site_dir / "chapters" / link.attr("href").partition("#")[0]).is_file(), href


def test_map_routes_respect_chapter_dependencies(site_dir):
    rows = get_article(site_dir, "map").select(".chapter-map tbody tr")
    assert len(rows) == len(list(site_dir.glob("chapters/[0-9]*.html")))
    needs = {}
    for number, row in enumerate(rows, start=1):
        listed = re.search(r"Needs ([\d, ]+)", row.select_one("small").text)
        needs[number] = {int(other) for other in listed[1].split(",")} if listed else set()
    assert (needs[1], needs[3], needs[6], needs[7]) == (set(), {2}, {4, 5}, {1})
    for column in (1, 2):
        cells = {number: row.select("td")[column].text for number, row in enumerate(rows, start=1)}
        weeks = {number: int(text) for number, text in cells.items() if text}
        assert weeks
        for number, week in weeks.items():
            assert all(weeks[other] <= week for other in needs[number]), number


def test_each_result_says_how_it_is_known_and_links_to_its_source(site_dir):
    sources = get_article(site_dir, "results").select("tbody td:last-child")
    assert {cell.text.partition(":")[0] for cell in sources} == {"Proved", "Cited", "Observed"}
    for cell in sources:
        is_statement = bool(
            re.match(r"Theorem|Proposition|Corollary|Exercise", cell.select_one("a").text)
        )
        assert is_statement == cell.text.startswith("Proved"), cell.text


@pytest.mark.parametrize("name", CHAPTERS)
def test_slides_contain_the_chapters_figures_statements_and_questions(site_dir, name):
    page, slides = (
        parse_html(site_dir / f"{directory}/{name}.html") for directory in ("chapters", "slides")
    )
    assert page.select(f"a[href='../slides/{name}.html']")
    expected = [figure.attr("id") for figure in page.select(f"figure.ib-figure[id]{ON_SLIDES}")]
    assert [figure.attr("id") for figure in slides.select("figure.ib-figure[id]")] == expected
    headings = [heading.text for heading in slides.select("h2")]
    for title in page.select(f".statement{ON_SLIDES} > .admonition-title"):
        assert title.text in headings
    assert len(page.select(f".question{ON_SLIDES}")) == len(slides.select(".question"))
    assert "?" in slides.select_one(".title .body").text and slides.select(".takeaways li")
    for link in slides.select("a[href^='../']"):
        assert (site_dir / "slides" / link.attr("href").partition("#")[0]).is_file()


@pytest.mark.parametrize("name", CHAPTERS)
def test_every_display_is_shown_and_no_slide_starts_inside_a_sentence(site_dir, name):
    page, slides = (
        parse_html(site_dir / f"{directory}/{name}.html") for directory in ("chapters", "slides")
    )
    displays = page.select(f"article section > div.math{ON_SLIDES}")
    expected = [display.text.replace("#", "") for display in displays]  # the permalink
    assert [each.text for each in slides.select(".passage .body > div.math")] == expected
    for body in slides.select(":is(.passage, .idea, .takeaways) .body, .box"):
        first = body.select_one("*")
        assert first.tag != "div" and not re.match("[a-z]", first.text.strip()), body.text
    for body in slides.select(".passage .body"):
        assert len(body.select("li, div.math")) > 1, f"alone on its slide: {body.text}"


@pytest.mark.parametrize("name", CHAPTERS)
def test_slides_show_each_definition_no_later_than_its_first_use(site_dir, name):
    def get_indices(slide, attribute):
        return {
            index for tag in slide.select(f"[{attribute}]") for index in tag.attr(attribute).split()
        }

    shown = set()
    for slide in parse_html(site_dir / f"slides/{name}.html").select(".slides > section"):
        shown |= get_indices(slide, "data-defines")
        if "notation" not in slide.attr("class").split():
            assert get_indices(slide, "data-uses") <= shown, slide.select_one("h2").text
    assert shown


@pytest.mark.parametrize(
    ("tex", "definition"),
    [
        (r"\bar\theta", "exponent"),
        (r"\bar w(t)", "comparison path"),
        ("r(t)", "residual"),
    ],
)
def test_slides_of_chapter_2_define_a_symbol_where_it_first_appears(site_dir, tex, definition):
    slides = parse_html(site_dir / "slides/02-gd.html").select(".slides > section")
    assert definition in next(slide.text for slide in slides if tex in slide.text)


@pytest.fixture(scope="module")
def pages(site_dir):
    return {path.stem: path.read_text("utf-8") for path in site_dir.glob("chapters/*.html")}


@pytest.fixture(scope="module")
def equation_numbers(pages):
    return dict(re.findall(NUMBER, "".join(pages.values())))


def join_sources(notebook):
    return "\n".join(cell.source for cell in notebook.cells)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_copy_has_the_sites_equation_numbers_and_anchors(site_dir, pages, equation_numbers, path):
    built = join_sources(nbformat.read(site_dir / "notebooks/chapters" / path.name, as_version=4))
    on_page = [number for _, number in re.findall(NUMBER, pages[path.stem])]
    assert re.findall(r"\\qquad \(([\d.]+)\)\$\$", built) == on_page

    # The site under test may have been built with no address, and so with no links in its copies.
    page = Page(path.stem, "SITE", equation_numbers)
    linked = join_sources(convert_notebook(nbformat.read(path, as_version=4), page))
    links = re.findall(r"\(SITE/([\w-]+)\.html#([\w-]+)\)", linked)
    assert links
    assert [(name, anchor) for name, anchor in links if f'id="{anchor}"' not in pages[name]] == []
