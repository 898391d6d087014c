"""Every chapter's slides fit, respond and print. test_html.py checks their content."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser.helpers import TEX_ERRORS, wait_until_stable

CHAPTERS = sorted(path.stem for path in Path(__file__).parents[2].glob("chapters/[0-9]*.ipynb"))
PROJECTOR = {"viewport": {"width": 1280, "height": 720}}
# The headings of the slides on which something reaches past the edge.
OVERFLOWING = """async () => {
  const frames = async () => { for (const _ of [0, 1]) await new Promise(requestAnimationFrame); };
  const found = new Set();
  const look = () => {
    for (const slide of document.querySelectorAll(".slides section")) {
      const edge = slide.getBoundingClientRect(), heading = slide.firstElementChild;
      const parts = [...slide.querySelectorAll(".body, mjx-math, .ib-canvas")];
      const boxes = parts.filter(p => p.checkVisibility()).map(p => p.getBoundingClientRect());
      const outside = b => b.bottom > edge.bottom || b.right > edge.right || b.left < edge.left;
      if (!edge.height || boxes.some(outside) || heading.scrollWidth > heading.clientWidth) {
        found.add(`${heading.textContent}: ${parts[0].textContent.slice(0, 60)}`);
      }
    }
  };
  for (let choice = 0; choice < 5; choice++) {
    await frames();
    look();
    for (const each of document.querySelectorAll(".question")) {
      each.querySelectorAll("details")[choice]?.setAttribute("open", "");
    }
  }
  return [...found];
}"""

# A panel's size is set before it is drawn, and test_pages.py draws every figure.
SKIP_DRAWING = 'addEventListener("load", () => { ImplicitBiasPanel.prototype.draw = () => {}; })'


def open_deck(page, url):
    page.goto(url)
    page.wait_for_selector("html[data-fitted] .reveal.ready", state="attached")
    wait_until_stable(page)


@pytest.mark.parametrize("name", CHAPTERS)
def test_no_slide_overflows_even_from_disk(new_page, site_dir, name):
    with new_page(**PROJECTOR) as page:
        page.add_init_script(SKIP_DRAWING)
        open_deck(page, (site_dir / f"slides/{name}.html").as_uri())
        assert page.locator(TEX_ERRORS).count() == 0
        assert page.evaluate(OVERFLOWING) == []


def test_a_short_statement_is_enlarged_and_has_its_reason_beside_it(new_page, site_url):
    with new_page(**PROJECTOR) as page:
        open_deck(page, f"{site_url}/slides/01-margins.html")

        def find_slide(title):
            return page.locator(".statement", has=page.locator("h2", has_text=title))

        expect(find_slide("Definition 1.1").locator(".box")).to_have_css("font-size", "30px")
        expect(find_slide("Proposition 1.4").locator(".reason")).to_contain_text("Scaling up a")
        expect(find_slide("Lemma 1.9").locator(".reason")).to_contain_text("triangle inequality")
        expect(find_slide("Theorem 1.8")).to_have_count(1)


def test_deck_responds_to_keys_and_detects_overflow(new_page, site_url):
    with new_page(viewport={"width": 640, "height": 360}) as page:
        open_deck(page, f"{site_url}/slides/14-steepest-descent.html")
        present = page.locator("section.present")

        def advance_until(selector):
            while not present.locator(selector).count():
                page.keyboard.press("ArrowRight")

        advance_until("figure")
        expect(present.locator("figcaption")).to_contain_text("Figure 14.1")
        box = present.locator(".ib-canvas").first
        canvas_width = box.locator("canvas").first.bounding_box()["width"]
        assert canvas_width == pytest.approx(box.bounding_box()["width"], rel=0.02)

        advance_until("summary")
        present.locator("summary").first.click()
        expect(present.locator("details[open] > p").first).to_be_visible()

        advance_until("[data-lab]")
        slider = present.get_by_label("Step t")
        slider.press("ArrowLeft")
        expect(present.locator(".ib-readout")).to_contain_text("step 6,310")
        lab_index = page.evaluate("Reveal.getIndices().h")
        for set_slider, key in [(slider.focus, "PageDown"), (slider.click, "ArrowRight")]:
            set_slider()
            value = slider.input_value()
            page.keyboard.press(key)
            assert page.evaluate("Reveal.getIndices().h") == lab_index + 1
            page.keyboard.press("PageUp")
            assert slider.input_value() == value
        slider.press("Escape")
        expect(slider).not_to_be_focused()

        last_slide = page.locator(".takeaways .body").last
        last_slide.evaluate("body => body.innerHTML += '<p>More.</p>'.repeat(20)")
        assert [text.partition(":")[0] for text in page.evaluate(OVERFLOWING)] == ["Takeaways"]


def test_each_slide_prints_on_one_page(new_page, site_url):
    with new_page(**PROJECTOR) as page:
        page.goto(f"{site_url}/slides/14-steepest-descent.html?print-pdf")
        page.wait_for_selector("html[data-fitted] .pdf-page", state="attached")
        wait_until_stable(page)
        assert page.evaluate(OVERFLOWING) == []
        pages = re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))
        assert len(pages) == page.locator(".slides section").count()
