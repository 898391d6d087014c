"""What must hold on every page of the built site, in a browser. Each page is loaded once."""

import gzip
import re
from functools import cache
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from browser.helpers import (
    DESKTOP,
    PHONE,
    TEX_ERRORS,
    find_axe_violations,
    parse_html,
    set_theme,
    wait_until_stable,
)

# The playground draws itself, and has its own tests.
FIGURES = ".ib-figure:has(.ib-view)"
LABS = f"{FIGURES}[data-lab]"
MEASURE_LAYOUT = """() => {
  const select = selector => [...document.querySelectorAll(`.bd-article :is(${selector})`)];
  const describe = element => element.outerHTML.slice(0, 200);
  const article = document.querySelector("article.bd-article");
  const scrollers = select("div:not(.ib-tries), .math, pre, table, .MathJax")
    .filter(box => box.scrollWidth > box.clientWidth + 1)
    .filter(box => ["auto", "scroll"].includes(getComputedStyle(box).overflowX));
  return {
    pageWidth: document.documentElement.scrollWidth,
    articleOverflow: article.scrollWidth - article.clientWidth,
    unreachableScrollers: scrollers.filter(box => !box.matches("[tabindex='0']")).map(describe),
    inlineFormulaTabStops: select("span.math[tabindex='0']").length,
    symbolTabStops: select("span.math [tabindex='0']").length,
    panels: select(".ib-canvas").map(panel => panel.getBoundingClientRect().toJSON()),
  };
}"""
# For each lab panel, scrolled to the bottom of the screen: its bounds, the toolbar's, the header's.
MEASURE_TOOLBARS = """() => [...document.querySelectorAll("[data-lab] .ib-canvas")].map(panel => {
  panel.scrollIntoView({ block: "end", behavior: "instant" });
  const toolbar = panel.closest("figure").querySelector(".ib-toolbar");
  const header = document.querySelector(".bd-header-article");
  const bounds = [panel, toolbar, header].map(element => element.getBoundingClientRect().toJSON());
  scrollTo({ top: 0, behavior: "instant" });
  return bounds;
})"""
# Runs before the page's own scripts. A short formula in running text cannot overflow its line, so
# it is only parsed. Most of a chapter's formulas are that short.
PREPARE_PAGE = """addEventListener("load", () => {
  document.querySelectorAll("article details").forEach(fold => fold.open = true);
  window.shortFormulas = new Set();
  for (const formula of document.querySelectorAll("article span.math:not(table *)")) {
    const tex = formula.textContent.slice(2, -2);
    if (tex.length > 30) continue;
    shortFormulas.add(tex);
    formula.replaceWith("x");
  }
})"""
FIND_INVALID_SHORT_FORMULAS = """() => [...shortFormulas]
  .filter(tex => MathJax.tex2mml(tex, { display: false }).includes("merror"))"""
REMOVE_FORMULAS = """() => {
  document.querySelectorAll("article .math").forEach(formula => formula.textContent = "x");
  document.querySelectorAll("article span.math").forEach(formula => formula.replaceWith("x"));
  document.querySelector("article").normalize();
}"""
# axe-core takes a long time over each element, so a part is removed if earlier parts already
# have every kind of element in it. A kind is the markup from its section down, without the text.
REMOVE_REPEATED_MARKUP = """() => {
  const describeAttribute = ({ name, value }) =>
    ["class", "role", "tabindex"].includes(name) ? `${name}=${value}` : `${name}=${!value.trim()}`;
  // A copy, so that no script of the page sees the removals.
  const article = document.querySelector("article"), copy = article.cloneNode(true);
  const kinds = new Map();
  for (const element of copy.querySelectorAll("*")) {
    const { parentElement, tagName, attributes, textContent, style } = element;
    const own = [tagName, !textContent.trim(), style.color, style.background];
    own.push(...[...attributes].map(describeAttribute));
    kinds.set(element, tagName === "SECTION" ? `${own}` : `${kinds.get(parentElement)} > ${own}`);
  }
  const parts = `section > :not(h1, h2, h3, h4), .cell > *, .ib-view *, svg *, p, div.math, li,
    tbody > tr, pre > span, option, dl.py, .sig-param, .unbroken, .headerlink, .copybtn`;
  const seen = new Set(), isSeen = element => seen.has(kinds.get(element));
  const visit = element => {
    const tree = [element, ...element.querySelectorAll("*")];
    if (element.matches(parts) && tree.every(isSeen)) return element.remove();
    [...element.children].forEach(visit);
    seen.add(kinds.get(element));
  };
  visit(copy);
  article.replaceWith(copy);
}"""
# For each panel, its canvas's digest and whether it is painted, once the figure is drawn.
READ_PANELS = """async figure => {
  figure.scrollIntoView({ behavior: "instant", block: "nearest" });
  while (!figure.dataset.frame) await new Promise(resolve => setTimeout(resolve, 10));
  const findCanvases = node => [...node.children, ...(node.shadowRoot?.children ?? [])]
    .flatMap(child => child.tagName === "CANVAS" ? [child] : findCanvases(child));
  return Promise.all([...figure.querySelectorAll(".ib-canvas")].map(async panel => {
    const [canvas] = findCanvases(panel);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const pixels = new Uint32Array(data.buffer);
    let paintedCount = 0;
    for (let k = 0; k < pixels.length && paintedCount <= 500; k++) paintedCount += pixels[k] !== 0;
    const digest = new Uint32Array(await crypto.subtle.digest("SHA-1", data)).join();
    return { digest, isPainted: paintedCount > 500 };
  }));
}"""
READ_LAB = """lab => ({
  values: [...lab.querySelectorAll("input, select")].map(field => field.value),
  readout: lab.querySelector(".ib-readout").textContent,
  frame: lab.dataset.frame,
  top: Math.round(lab.querySelector(".ib-canvas").getBoundingClientRect().top
    - lab.getBoundingClientRect().top),
})"""
# The pointer visits an 8 × 8 grid in a scattered order, until it has seen three tooltips.
HOVER_PANELS = """panels => panels.flatMap(panel => {
  const box = panel.getBoundingClientRect(), tooltip = panel.querySelector(".ib-tooltip");
  const texts = [];
  for (let k = 0; k < 64 && texts.length < 3; k++) {
    const cell = (27 * k) % 64;
    const clientX = box.left + (box.width * (cell % 8 + 0.5)) / 8;
    const clientY = box.top + (box.height * (Math.floor(cell / 8) + 0.5)) / 8;
    panel.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
    if (!tooltip.hidden) texts.push(tooltip.textContent);
  }
  panel.dispatchEvent(new PointerEvent("pointercancel"));
  return texts;
})"""


@cache
def get_compressed_size(path):
    return len(gzip.compress(path.read_bytes(), 6))


def find_serious_violations(page, **options):
    violations = find_axe_violations(page, "article.bd-article", **options)
    return [text for impact, text in violations if impact in ("serious", "critical")]


def make_link_parameters(path):
    """Return URL parameters that give each control of each lab a value other than its default."""
    parameters = {}
    for lab in parse_html(path).select(LABS):
        for control in lab.select(".ib-control"):
            name = control.select_one("input, select").attr("name")
            option = control.select("option:not([selected])")[-1]
            parameters[f"{lab.attr('data-lab')}.{name}"] = option.attr("value")
    return parameters


@pytest.fixture(scope="module")
def loaded_page(new_page, site_url, site_dir, page_path):
    """The page, and what was measured while it had its formulas and the settings of a link.

    Typesetting is the main cost, and a page without formulas then redraws far faster.
    """
    parameters = make_link_parameters(site_dir / page_path)
    with new_page(viewport=PHONE, reduced_motion="reduce") as page:
        page.add_init_script(PREPARE_PAGE)
        page.goto(f"{site_url}/{page_path}?{urlencode(parameters)}")
        wait_until_stable(page)
        measured = {
            "parameters": parameters,
            "share_links": page.locator(".ib-share").evaluate_all("all => all.map(a => a.href)"),
            "selected": page.locator(".ib-control").evaluate_all(
                """all => all.map(control => {
                  const { value, type } = control.querySelector("input, select");
                  return type === "range" ? control.querySelectorAll("option")[value].value : value;
                })"""
            ),
            "tex_errors": page.locator(TEX_ERRORS).all_text_contents()
            + page.evaluate(FIND_INVALID_SHORT_FORMULAS),
            "urls": page.evaluate("performance.getEntries().map(entry => entry.name)"),
            "phone": page.evaluate(MEASURE_LAYOUT),
            "toolbars": page.evaluate(MEASURE_TOOLBARS),
        }
        page.set_viewport_size(DESKTOP)
        page.wait_for_function("width => innerWidth === width", arg=DESKTOP["width"])
        wait_until_stable(page)
        measured["desktop"] = page.evaluate(MEASURE_LAYOUT)
        page.evaluate(REMOVE_FORMULAS)
        page.locator(".ib-controls").evaluate_all("forms => forms.forEach(form => form.reset())")
        wait_until_stable(page)
        yield page, measured


@pytest.fixture
def page(loaded_page):
    return loaded_page[0]


@pytest.fixture
def measured(loaded_page):
    return loaded_page[1]


def test_typesets_and_weighs_under_3_mb(measured, site_url, site_dir, page_path):
    assert measured["tex_errors"] == []
    urls = [url.removeprefix(f"{site_url}/") for url in measured["urls"] if site_url in url]
    paths = {urlsplit(url).path for url in urls}
    assert page_path in paths and any(path.endswith(".js") for path in paths)
    assert sum(get_compressed_size(site_dir / path) for path in paths) < 3e6


def test_fits_the_screen_and_only_scrolling_boxes_are_tab_stops(measured):
    for layout, screen in [(measured["phone"], PHONE), (measured["desktop"], DESKTOP)]:
        assert layout["pageWidth"] <= screen["width"]
        # The theme clips what overflows the article, so the page's width alone could hide it.
        assert layout["articleOverflow"] <= 1
        assert layout["unreachableScrollers"] == []
        assert layout["symbolTabStops"] == 0
        for panel in layout["panels"]:
            assert panel["left"] >= 0 and panel["right"] <= screen["width"] and panel["width"] >= 80
    assert measured["desktop"]["inlineFormulaTabStops"] == 0


def test_each_lab_panel_shares_a_phone_screen_with_its_controls(measured):
    for panel, toolbar, header in measured["toolbars"]:
        assert header["bottom"] - 1 <= toolbar["top"] < toolbar["bottom"] <= panel["top"]
        assert panel["bottom"] <= PHONE["height"] + 1


def test_link_restores_settings_and_share_link_repeats_them(measured):
    assert measured["selected"] == list(measured["parameters"].values())
    for link in measured["share_links"]:
        assert dict(parse_qsl(urlsplit(link).query)) == measured["parameters"]


def test_table_headers_align_with_cells(page):
    for table in page.locator("table.dataframe").all():
        cells = table.locator("thead th, td")
        alignments = cells.evaluate_all("all => all.map(c => getComputedStyle(c).textAlign)")
        assert len(set(alignments)) == 1


def test_every_control_changes_the_image_and_reset_restores_it(page):
    for lab in page.locator(LABS).all():
        default_panels = lab.evaluate(READ_PANELS)
        default_state = lab.evaluate(READ_LAB)
        for label in lab.locator("label").all_inner_texts():
            control = lab.get_by_label(label, exact=True)
            before = control.input_value()
            control.press("End")
            if control.input_value() == before:
                control.press("Home")
            assert lab.evaluate(READ_PANELS) != default_panels, f"{label} changes nothing"
            top = lab.evaluate(READ_LAB)["top"]
            assert top == pytest.approx(default_state["top"], abs=1), f"{label} shifts the plots"
            lab.locator("[type=reset]").press("Enter")
            assert lab.evaluate(READ_PANELS) == default_panels
            assert lab.evaluate(READ_LAB) == default_state


def test_hovering_shows_finite_values(page):
    panels = page.locator(".ib-canvas")
    tooltips = panels.evaluate_all(HOVER_PANELS)
    assert bool(tooltips) == bool(panels.count())
    assert not [text for text in tooltips if re.search("NaN|undefined|Infinity", text)]


def test_figures_are_drawn_and_accessible_in_both_themes(page):
    figures = page.locator(FIGURES).all()
    for figure in figures:
        light_panels = figure.evaluate(READ_PANELS)
        assert light_panels and all(panel["isPainted"] for panel in light_panels)
    set_theme(page, "dark")
    if figures:  # The last is on screen. The others are redrawn by the same code once they are.
        pairs = zip(figures[-1].evaluate(READ_PANELS), light_panels, strict=True)
        assert all(dark != light for dark, light in pairs)
    page.evaluate(REMOVE_REPEATED_MARKUP)
    wait_until_stable(page)
    violations = find_serious_violations(page)
    set_theme(page, "light")
    wait_until_stable(page)
    # The themes differ only in colour.
    violations += find_serious_violations(page, runOnly=["color-contrast", "link-in-text-block"])
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize(
    ("valid", "invalid", "rule"),
    [
        ('<b style="color: #222">Dark</b>', '<b style="color: #ddd">Faint</b>', "color-contrast"),
        ('<a href="#x">Link</a>', '<a href="#x"> </a>', "link-name"),
        ('<img alt="Dot" width="9" height="9">', '<img width="9" height="9">', "image-alt"),
    ],
)
def test_a_violation_among_repeated_markup_is_detected(new_page, valid, invalid, rule):
    paragraphs = "".join(f"<p>{html}</p>" for html in (valid, valid, invalid, valid))
    with new_page() as page:
        page.set_content(f'<article class="bd-article"><section>{paragraphs}</section></article>')
        page.evaluate(REMOVE_REPEATED_MARKUP)
        assert page.locator("p").count() == 2
        assert [text.partition(":")[0] for text in find_serious_violations(page)] == [rule]


def test_an_invalid_short_formula_is_detected(new_page, site_url, site_dir):
    html = (site_dir / "chapters/bibliography.html").read_text(encoding="utf-8")
    html = html.replace("</h1>", r'</h1><span class="math">\(\nosuchcommand\)</span>')
    with new_page() as page:
        page.add_init_script(PREPARE_PAGE)
        page.route("**/*.html", lambda route: route.fulfill(body=html, content_type="text/html"))
        page.goto(f"{site_url}/chapters/bibliography.html")
        wait_until_stable(page)
        assert page.evaluate(FIND_INVALID_SHORT_FORMULAS) == [r"\nosuchcommand"]
