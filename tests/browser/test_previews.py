"""Previews of references, and definitions of symbols."""

import re

import pytest
from playwright.sync_api import expect

from browser.helpers import (
    DESKTOP,
    PHONE,
    RAW_TEX,
    find_axe_violations,
    open_typeset_page,
    parse_html,
)


@pytest.fixture(scope="module")
def chapter(new_page, site_dir):
    """Opened from disk, where a page may fetch nothing."""
    with new_page(viewport=DESKTOP, reduced_motion="reduce") as page:
        open_typeset_page(page, (site_dir / "chapters/02-gd.html").as_uri())
        yield page


def test_text_uses_the_bundled_font_at_a_readable_line_length(chapter):
    loaded = "[...document.fonts].filter(f => f.status === 'loaded').map(f => f.family)"
    assert {"Source Serif Pro", "Source Sans Pro"} <= set(chapter.evaluate(loaded))
    opening = chapter.locator("article section > p").first
    expect(opening).to_have_css("font-family", re.compile('^"Source Serif Pro"'))
    lines = opening.evaluate("p => p.offsetHeight / parseFloat(getComputedStyle(p).lineHeight)")
    assert 55 < len(opening.inner_text()) / (round(lines) - 0.5) < 85
    text, figure = opening.bounding_box(), chapter.locator(".ib-figure").first.bounding_box()
    assert figure["width"] > text["width"] + 100
    middles = [box["x"] + box["width"] / 2 for box in (text, figure)]
    assert middles[0] == pytest.approx(middles[1], abs=1)


@pytest.mark.parametrize(
    ("target", "text", "selector"),
    [
        ("#thm-gd", "Theorem 2.3 (The limit of gradient descent)", "div.math mjx-container"),
        ("01-margins.html#def-exponential-tail", "convex and differentiable", "mjx-container"),
        ("#equation-", "(2.", "div.math mjx-container"),
        ("#fig-gd-tracks", "Figure 2.1", "img"),
        ("#lab-gd-offset", "Lab 2.1", "img"),
        ("bibliography.html#soudry2018", "Elad Hoffer", "a[href^='https://arxiv.org']"),
    ],
)
def test_the_pointer_previews_a_reference(chapter, target, text, selector):
    card = chapter.locator("#preview")
    chapter.locator(f"article section a[href*='{target}']:visible").first.hover()
    expect(card).to_contain_text(text)
    expect(card.locator(selector).first).to_be_visible()
    for image in card.locator("img").all():
        expect(image).not_to_have_js_property("naturalWidth", 0)
    expect(card).to_be_in_viewport(ratio=0.99)
    assert not RAW_TEX.search(card.inner_text())
    card.hover()
    chapter.wait_for_timeout(400)  # longer than a card outlives the pointer
    expect(card).to_be_visible()
    chapter.mouse.move(0, 0)
    expect(card).to_be_hidden()


@pytest.mark.parametrize(
    ("tex", "definition"),
    [(r"\hat w", "shortest vector"), (r"\bar\theta", "exponential tail means")],
)
def test_click_on_a_formula_in_a_proof_shows_its_definitions(chapter, site_dir, tex, definition):
    formulas = parse_html(site_dir / "chapters/02-gd.html").select("article .math")
    index = next(
        index
        for index, formula in enumerate(formulas)
        if tex in formula.text and formula.closest("div.proof")
    )
    chapter.locator("article .math").nth(index).click()
    card = chapter.locator("#preview")
    expect(card).to_contain_text(definition)
    expect(card.locator("mjx-container").first).to_be_visible()
    chapter.mouse.move(0, 0)
    expect(card).to_be_hidden()


def test_focus_previews_escape_dismisses_and_enter_follows(chapter):
    card = chapter.locator("#preview")
    link = chapter.locator("article section a[href$='#thm-gd']:visible").last
    link.focus()
    chapter.keyboard.press("Shift+Tab")
    chapter.keyboard.press("Tab")
    expect(card).to_contain_text("Theorem 2.3")
    expect(link).to_have_attribute("aria-describedby", "preview")
    chapter.keyboard.press("Escape")
    expect(card).to_be_hidden()
    chapter.keyboard.press("Enter")
    expect(chapter.locator("#thm-gd")).to_be_in_viewport()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_preview_and_search_results_are_accessible(new_page, site_url, theme):
    with new_page(typeset=False, color_scheme=theme, reduced_motion="reduce") as page:
        page.goto(f"{site_url}/chapters/results.html")
        page.locator("article a[href$='#thm-gd']").hover()
        expect(page.locator("#preview")).to_be_visible()
        assert find_axe_violations(page, "#preview") == []
        page.goto(f"{site_url}/search.html?q=offset")
        expect(page.locator("#search-results mark").first).to_be_visible()
        assert find_axe_violations(page, "#search-results") == []


@pytest.mark.chromium
def test_a_first_tap_previews_and_a_second_follows(new_page, site_url):
    with new_page(viewport=PHONE, has_touch=True, reduced_motion="reduce") as page:
        open_typeset_page(page, f"{site_url}/chapters/glossary.html")
        card, link = page.locator("#preview"), page.locator("#term-support-vector > a")
        link.tap()
        expect(card.locator("mjx-container").first).to_be_visible()
        expect(card).to_be_in_viewport(ratio=0.99)
        assert page.url.endswith("glossary.html")
        line = link.bounding_box()  # the card may cover all that is above or below this line
        page.touchscreen.tap(PHONE["width"] - 5, line["y"] + line["height"] / 2)
        expect(card).to_be_hidden()
        link.tap()
        expect(card).to_be_visible()
        link.tap()
        page.wait_for_url("**/01-margins.html#*")
