"""The site's layout, folds, code switch and keyboard access, on sample pages."""

import re

import pytest
from playwright.sync_api import expect

from browser.helpers import (
    DESKTOP,
    PHONE,
    STABLE_OPTIONS,
    TEX_ERRORS,
    open_folds,
    open_typeset_page,
    wait_until_stable,
)

FOLDS = ("details.proof", "details.solution", "details.code:not(.shown)")
CHAPTER = "chapters/02-gd.html"


@pytest.fixture
def page(new_page):
    with new_page(**STABLE_OPTIONS) as page:
        yield page


def test_displays_are_centred_on_the_text_and_square_panels_line_up(page, site_url):
    page.goto(f"{site_url}/chapters/01-margins.html")
    wait_until_stable(page)
    boxes = [
        page.locator(f"#signed-points > {part}").first.bounding_box() for part in ("p", "div.math")
    ]
    text, display = (box["x"] + box["width"] / 2 for box in boxes)
    assert display == pytest.approx(text, abs=1)
    first, second = (
        each.bounding_box() for each in page.locator("#lab-margins-norm .ib-canvas").all()
    )
    assert first["height"] == second["height"]


def test_a_table_cuts_no_formula_short_on_a_phone(new_page, site_url):
    with new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto(f"{site_url}/chapters/13-which-margin.html")
        wait_until_stable(page)
        formulas = page.locator("table.docutils span.math")
        hidden = formulas.evaluate_all(
            "all => all.map(f => f.querySelector('mjx-math').offsetWidth - f.clientWidth)"
        )
        assert max(hidden) <= 0


def test_a_check_is_a_line_that_opens_to_show_its_assertion(page, site_url):
    page.goto(f"{site_url}/{CHAPTER}")
    check = page.locator("details.check").first
    expect(check.locator("summary")).to_have_text(re.compile(r"After 10⁶ steps GD is at \(\d"))
    expect(check.locator("pre")).to_be_hidden()
    check.locator("summary").press("Enter")
    expect(check.locator("pre")).to_be_visible()
    expect(check.locator("pre")).to_contain_text("assert")


def test_code_switch_preserves_scroll_position_and_persists(page, site_url):
    page.goto(f"{site_url}/{CHAPTER}")
    switch = page.get_by_label("Code to show")
    code = page.locator("article .cell pre:not(.solution *, .stream *)")
    visible = code.locator("visible=true")
    assert 0 < visible.count() < code.count()
    heading = page.locator("#where-it-breaks > h2")
    heading.evaluate(
        "e => scrollBy({top: e.getBoundingClientRect().top - 70, behavior: 'instant'})"
    )
    for choice, count in [("All code", code.count()), ("No code", 0)]:
        switch.select_option(label=choice)
        expect(visible).to_have_count(count)
        expect(heading).to_be_in_viewport()
    wait_until_stable(page)  # leaving sooner would abort a request for a font
    page.goto(f"{site_url}/chapters/index.html")
    expect(switch).to_have_value("none")
    expect(visible).to_have_count(0)
    page.locator("details.shown > summary").first.click()
    expect(visible).to_have_count(1)


def test_unknown_tex_command_is_detected_in_a_dark_page_opened_from_disk(new_page, site_dir):
    with new_page(color_scheme="dark") as page:
        open_typeset_page(page, (site_dir / "chapters/index.html").as_uri())
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        assert page.locator(TEX_ERRORS).all_text_contents() == []
        formula = page.evaluate("tex => MathJax.tex2chtml(tex).outerHTML", r"\nosuchcommand")
        assert "mjx-merror" in formula


def test_tab_skips_plots(page, site_url):
    page.goto(f"{site_url}/chapters/index.html")
    wait_until_stable(page)
    page.locator("#lab-two-margins .ib-tries button").last.press("Tab")
    assert page.evaluate("document.activeElement.closest('.ib-figure')") is None


def test_back_reopens_a_solution_at_the_same_position(page, site_url):
    page.goto(f"{site_url}/chapters/03-gdm.html")
    link = page.locator("details.solution p a[href^='0']").first
    link.evaluate("link => link.closest('details').open = true")
    wait_until_stable(page)
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    page.wait_for_url(lambda url: "03-gdm" not in url)
    wait_until_stable(page)  # leaving sooner would abort a request for a font
    page.go_back()
    wait_until_stable(page)
    expect(link).to_be_in_viewport()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=5)


@pytest.mark.parametrize("served", [True, False], ids=["http", "file"])
def test_the_root_leads_to_the_opening_page(page, site_url, site_dir, served):
    page.goto(f"{site_url}/" if served else (site_dir / "index.html").as_uri())
    page.wait_for_url("**/chapters/index.html")
    expect(page.locator("article h1")).to_be_visible()


def test_the_phone_menu_opens(page, site_url):
    page.set_viewport_size(PHONE)
    page.goto(f"{site_url}/chapters/bibliography.html")
    wait_until_stable(page)
    chapter = page.locator(".bd-docs-nav a[href^='01-']")
    expect(chapter).not_to_be_in_viewport()
    page.locator("button.primary-toggle:visible").click()
    expect(chapter).to_be_in_viewport()


def test_tab_visits_every_fold_and_arrows_scroll_what_is_wide(new_page, site_url):
    with new_page(viewport=PHONE, reduced_motion="reduce") as page:
        page.goto(f"{site_url}/chapters/02-gd.html")
        wait_until_stable(page)
        for kind in FOLDS:
            fold = page.locator(f"{kind}:visible").first
            content = fold.locator("> summary + *")
            expect(content).to_be_hidden()
            focus_with_tab(fold.locator("> summary"))
            page.keyboard.press("Enter")
            expect(content).to_be_visible()
            wait_until_stable(page)  # what scrolls in the fold becomes a tab stop
        open_folds(page)
        wait_until_stable(page)
        for kind in ("details div.math > mjx-container", "details pre"):
            boxes = page.locator(kind)
            hidden = boxes.evaluate_all("all => all.map(box => box.scrollWidth - box.clientWidth)")
            box = boxes.nth(hidden.index(max(hidden)))
            expect(box).to_have_attribute("tabindex", "0")
            focus_with_tab(box)
            page.keyboard.press("ArrowRight")
            page.wait_for_function("box => box.scrollLeft > 0", arg=box.element_handle())


def focus_with_tab(target):
    """Arrive by the Tab key, which skips an element that only a script can focus."""
    target.focus()
    target.page.keyboard.press("Shift+Tab")
    expect(target).not_to_be_focused()
    target.page.keyboard.press("Tab")
    expect(target).to_be_focused()


def test_tap_opens_each_kind_of_fold(new_page, site_url):
    with new_page(typeset=False, viewport=PHONE, has_touch=True, reduced_motion="reduce") as page:
        page.goto(f"{site_url}/chapters/02-gd.html")
        for kind in FOLDS:
            fold = page.locator(f"{kind}:visible").first
            wait_until_stable(page)
            fold.locator("> summary").tap()
            expect(fold.locator("> summary + *")).to_be_visible()


def test_a_link_into_a_fold_opens_it(new_page, site_url, site_dir):
    html = (site_dir / "chapters/04-sgdm.html").read_text(encoding="utf-8")
    fold = re.search(r'<details class="[^"]*proof.*?</summary>\s*<p', html, re.DOTALL)
    labelled = f'{html[: fold.end()]} id="folded"{html[fold.end() :]}'
    with new_page(reduced_motion="reduce") as page:
        page.route("**/04-sgdm.html", lambda r: r.fulfill(body=labelled, content_type="text/html"))
        open_typeset_page(page, f"{site_url}/chapters/04-sgdm.html#folded")
        expect(page.locator("#folded")).to_be_in_viewport()
        # No browser opens a fold that is itself the target.
        solution = page.locator("details.solution").last
        solution.evaluate("fold => { fold.id = 'labelled'; location.hash = fold.id; }")
        expect(solution.locator("> summary + *")).to_be_in_viewport()


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_maps_arcs_meet_their_rows(new_page, site_url, screen):
    centres = "all => all.map(e => e.getBoundingClientRect()).map(box => box.y + box.height / 2)"
    with new_page(typeset=False, viewport=screen) as page:
        page.goto(f"{site_url}/chapters/map.html")
        page.evaluate("document.fonts.ready.then(() => 0)")
        rows = page.locator(".chapter-map tbody tr").evaluate_all(centres)
        stops = page.locator(".chapter-map .stop").evaluate_all(centres)
        assert rows and stops == pytest.approx(rows, abs=4)
