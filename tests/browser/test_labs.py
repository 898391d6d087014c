"""A lab's Play button, tries and touch input, on sample pages. test_pages.py covers every lab."""

import re

import pytest
from playwright.sync_api import expect

from browser.helpers import PHONE, STABLE_OPTIONS, wait_until_stable

CHAPTER = "chapters/02-gd.html"
PLAYGROUND_SETTINGS = """lab => [...lab.querySelectorAll("input, select")]
  .map(field => [field.value, field.checked])"""


def wait_until_drawn(lab):
    lab.scroll_into_view_if_needed()
    expect(lab).to_have_attribute("data-frame", re.compile(r"\d"))
    return lab


@pytest.fixture
def page(new_page):
    with new_page(**STABLE_OPTIONS) as page:
        yield page


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (390, "dark")])
def test_first_screen_shows_title_and_lab(new_page, site_url, width, theme):
    with new_page(
        viewport={"width": width, "height": 800}, color_scheme=theme, **STABLE_OPTIONS
    ) as page:
        page.goto(f"{site_url}/chapters/index.html")
        wait_until_stable(page)
        lab = page.locator(".ib-figure[data-frame]").first
        # On a phone the panels stack, and the second is a swipe away.
        panels = lab.locator(".ib-canvas").all()[: 2 if width == 1280 else 1]
        for part in (page.locator("article h1"), lab.get_by_label("Step t"), *panels):
            expect(part).to_be_in_viewport(ratio=0.99)


def test_a_plot_is_ready_again_after_the_page_was_busy_between_two_paints(page, site_url):
    page.goto(f"{site_url}/chapters/index.html")
    wait_until_drawn(page.locator("#lab-two-margins"))
    assert page.evaluate(
        """async () => {
          const [view] = Bokeh.index.roots;
          view.request_paint();
          await view.ready;
          view.request_paint();
          for (const until = Date.now() + 50; Date.now() < until; );
          view.request_paint();
          const never = new Promise(resolve => setTimeout(resolve, 20_000, false));
          return Promise.race([view.ready.then(() => true), never]);
        }"""
    )


def test_playing_takes_adam_to_one_margin_and_then_the_other(page, site_url):
    page.goto(f"{site_url}/chapters/index.html")
    lab = wait_until_drawn(page.locator("#lab-two-margins"))
    lab.locator(".ib-readout").evaluate(
        """line => {
          window.seen = [];
          new MutationObserver(() => seen.push(line.textContent))
            .observe(line, { characterData: true, subtree: true });
        }"""
    )
    lab.get_by_role("button", name="Play").click()
    expect(lab.locator(".ib-value")).to_have_text("10¹⁰⁰")
    expect(lab.get_by_role("button", name="Play")).to_be_visible()
    shares = [[*map(float, re.findall(r"([\d.]+)%", line))] for line in page.evaluate("seen")]
    linf, l2 = max(shares)
    assert linf > 97 > 90 > l2
    assert shares[-1][1] > 99 > 90 > shares[-1][0]


def test_playing_starts_again_from_the_end_and_stops_when_asked(page, site_url):
    page.goto(f"{site_url}/chapters/index.html?two-margins.step=10¹⁰⁰")
    lab = wait_until_drawn(page.locator("#lab-two-margins"))
    # In one task, so that no frame can pass between the two presses.
    labels = lab.locator(".ib-play").evaluate(
        "button => [1, 2].map(() => (button.click(), button.textContent))"
    )
    assert labels == ["Pause", "Play"]
    page.wait_for_url(lambda url: "two-margins" not in url)  # the last thing that playing does
    expect(lab.locator(".ib-value")).to_have_text("1")


def test_try_sets_controls_and_url_persists_them(page, site_url):
    page.goto(f"{site_url}/{CHAPTER}")
    lab = wait_until_drawn(page.locator("#lab-gd-offset"))
    lab.get_by_role("button", name="Go past the limit").click()
    expect(lab.locator(".ib-value")).to_have_text("64")
    lab.get_by_role("button", name="Degenerate").press("Enter")
    expect(lab.locator(".ib-value")).to_have_text("1")
    expect(lab.locator(".ib-readout")).to_contain_text("has no offset")
    expect(lab.get_by_role("button", pressed=True)).to_have_text("Degenerate")
    lab.get_by_label("Step size η").press("End")
    expect(lab.get_by_role("button", pressed=True)).to_have_count(0)
    wait_until_stable(page)  # leaving sooner would abort a request for a font
    page.reload()
    expect(lab.locator(".ib-value")).to_have_text("64")
    expect(lab.get_by_label("Data")).to_have_value("degenerate")


def test_a_try_sets_the_playground(page, site_url):
    page.goto(f"{site_url}/chapters/index.html")
    lab = page.locator("#lab-playground")
    lab.get_by_role("button", name="The tie, with a long memory").click()
    expect(lab.get_by_label("Data")).to_have_value("A tie in ℓ∞")
    expect(lab.get_by_label("Adam’s β₂")).to_have_attribute("aria-valuetext", "0.999")
    for button in lab.locator(".pg-tries button").all():
        lab.get_by_role("button", name="Reset").click()
        start = lab.evaluate(PLAYGROUND_SETTINGS)
        button.click()
        assert lab.evaluate(PLAYGROUND_SETTINGS) != start


@pytest.fixture
def file_url(site_dir):
    return (site_dir / "chapters/01-margins.html").as_uri()


def test_without_scripts_a_figure_is_a_captioned_image(browser, file_url):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(file_url)
        figures = page.locator(".ib-figure:not(details *)").all()
        assert figures
        for figure in figures:
            expect(figure.get_by_role("img")).to_have_count(1)
            assert figure.locator("img").evaluate("image => image.naturalWidth") > 500
            expect(figure.locator("figcaption")).to_be_visible()
            expect(figure.locator(".ib-controls")).to_be_hidden()


def test_slider_responds_to_touch_in_a_page_opened_from_disk(new_page, file_url):
    with new_page(has_touch=True, viewport=PHONE, **STABLE_OPTIONS) as page:
        page.goto(file_url)
        wait_until_stable(page)
        lab = wait_until_drawn(page.locator("[data-lab]:has(input)").first)
        slider = lab.locator("input").first
        frame, value = lab.get_attribute("data-frame"), slider.input_value()
        x = slider.bounding_box()["width"] - 3 if value == "0" else 3
        slider.tap(position={"x": x, "y": 15})
        expect(slider).not_to_have_value(value)
        assert wait_until_drawn(lab).get_attribute("data-frame") != frame
