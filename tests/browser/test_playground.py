"""The playground's controls, as a reader uses them."""

import numpy as np
import pytest
from playwright.sync_api import expect

import implicit_bias as ib
from browser.helpers import PHONE, STABLE_OPTIONS, set_theme
from browser.playground_driver import SIGNED, PlaygroundDriver
from implicit_bias import plots
from implicit_bias.labs.playground import CONFIG, METHODS, START, make_optimizers, render_html

pytestmark = pytest.mark.firefox


@pytest.fixture(scope="module")
def url(site_url):
    return f"{site_url}/chapters/index.html"


@pytest.fixture(scope="module")
def standalone_url(tmp_path_factory):
    """The playground on a page of its own, which loads much faster than the book's."""
    file = tmp_path_factory.mktemp("playground") / "playground.html"
    file.write_text(f'<!doctype html><meta charset="utf-8">{render_html(b"")}', encoding="utf-8")
    return file.as_uri()


@pytest.fixture(scope="module")
def page(new_page):
    """One page serves every test, since the playground keeps its whole state in the URL."""
    with new_page() as page:
        yield page


@pytest.fixture
def fresh_page(new_page):
    with new_page() as page:
        yield page


@pytest.fixture
def playground(page, standalone_url):
    return PlaygroundDriver.open(page, standalone_url)


@pytest.fixture(scope="module")
def opening_page(new_page, site_dir):
    """Opened from disk, where a page may fetch nothing."""
    with new_page(**STABLE_OPTIONS) as page:
        yield PlaygroundDriver.open(page, (site_dir / "chapters/index.html").as_uri())


@pytest.fixture
def book_playground(opening_page):
    opening_page.page.bring_to_front()
    opening_page.press("Reset")
    return opening_page


def test_the_table_shows_the_librarys_numbers(book_playground):
    data = ib.Dataset.from_signed(SIGNED["Two margins"])
    for box in book_playground.lab.get_by_role("checkbox").all():
        box.check()
    for optimizer in make_optimizers(START["lr"], START["eps"], START["beta2"]):
        run = ib.train(data, optimizer, START["t"])
        shares = [100 * run.margin(p)[-1] / ib.max_margin(data, p).margin for p in (2, np.inf)]
        angle = np.degrees(np.arctan2(run.w[-1, 1], run.w[-1, 0]))
        assert book_playground.read_row(optimizer.name) == pytest.approx([angle, *shares], abs=0.06)
    book_playground.lab.get_by_label("Step t").press("End")
    assert (
        book_playground.read_row("Adam")[1] > 99.5 and book_playground.read_row("SignGD")[2] > 99.5
    )


def test_every_control_changes_the_picture_and_reset_undoes_it(playground):
    start = playground.get_markup()
    for control in playground.lab.locator("input, select").all():
        keys = {"range": "ArrowRight", "checkbox": "Space", None: "ArrowDown"}
        control.press(keys[control.get_attribute("type")])
        assert playground.get_markup() != start
        playground.press("Reset")
        assert playground.get_markup() == start


def test_run_cache_is_invalidated_by_each_setting(page, playground):
    for label in ["Step size η", "Adam’s ε", "Adam’s β₂", "Weight decay"]:
        playground.lab.get_by_label(label).press("End")
        playground.press("Copy link")
        moved = playground.get_markup()
        page.reload()
        assert playground.get_markup() == moved, label


def test_the_mouse_drags_adds_and_removes(book_playground):
    mouse = book_playground.page.mouse
    mouse.move(*book_playground.get_pixel(0.4, 0.1))
    mouse.down()
    mouse.move(*book_playground.get_pixel(0.3, 0), steps=3)
    mouse.up()
    expect(book_playground.points.first).to_have_accessible_name("Point 1, positive, at (0.3, 0)")
    expect(book_playground.status).to_contain_text("The ℓ2 optimum points at 0.0°")
    mouse.click(*book_playground.get_pixel(-0.5, 0.8))
    expect(book_playground.points.nth(6)).to_have_accessible_name(
        "Point 7, negative, at (−0.5, 0.8)"
    )
    book_playground.press("Remove")
    expect(book_playground.points).to_have_count(6)


def test_tries_keep_custom_points_and_the_menu_restores_them(playground):
    playground.press("Add")
    playground.press("Set ε to 0")
    expect(playground.lab.get_by_label("Adam’s ε")).to_have_attribute("aria-valuetext", "0")
    expect(playground.points).to_have_count(7)
    playground.press("Five points")
    expect(playground.points).to_have_count(5)
    playground.lab.get_by_label("Data").select_option(label="Your own")
    expect(playground.points).to_have_count(7)


def test_url_keeps_the_points_after_back(page, playground):
    page.evaluate("location.hash = 'elsewhere'")
    playground.press("Add")
    page.evaluate("history.back()")
    page.wait_for_function("!location.hash && location.search.includes('playground.points')")
    page.reload()
    expect(playground.points).to_have_count(7)


def test_status_shows_the_best_margins(page, standalone_url):
    data = ib.Dataset.from_signed(SIGNED["Two margins"])
    l2, linf = (ib.max_margin(data, norm).margin for norm in (2, np.inf))
    status = PlaygroundDriver.open(page, standalone_url).status
    expect(status).to_contain_text(f"γ₂ = {l2:.3f} and γ∞ = {linf:.3f}")


@pytest.mark.chromium
def test_chart_shares_a_phone_screen_with_each_setting(new_page, url):
    with new_page(viewport=PHONE, **STABLE_OPTIONS) as page:
        lab = PlaygroundDriver.open(page, url).lab
        for control in lab.locator("input[type=range], select, .pg-tries button").all():
            control.evaluate("e => e.scrollIntoView({behavior: 'instant', block: 'end'})")
            expect(lab.locator(".pg-chart")).to_be_in_viewport(ratio=0.99)


def test_the_keyboard_alone_edits_points(book_playground):
    keyboard = book_playground.page.keyboard
    book_playground.lab.get_by_role("checkbox").last.focus()
    for key in ["Tab", "Shift+ArrowUp", "ArrowLeft", "c"]:
        keyboard.press(key)
    expect(book_playground.points.first).to_have_accessible_name(
        "Point 1, negative, at (0.39, 0.2)"
    )
    expect(book_playground.lab.get_by_text("Arrow keys move the point")).to_be_visible()
    for _ in range(6):
        keyboard.press("Delete")
    expect(book_playground.status).to_contain_text("There are no points")
    book_playground.get_markup()
    keyboard.press("Enter")
    expect(book_playground.points).to_be_focused()
    assert book_playground.read_row("GD")[1] == 100


def test_nothing_moves_when_the_hint_on_keys_comes_and_goes(playground):
    top = playground.status.bounding_box()["y"]
    playground.points.first.press("ArrowUp")
    expect(playground.lab.get_by_text("Arrow keys move the point")).to_be_visible()
    assert playground.status.bounding_box()["y"] == top
    playground.press("Reset")
    expect(playground.points.first).to_have_accessible_name("Point 1, positive, at (0.4, 0.1)")


@pytest.mark.chromium
def test_touch_drags_a_point_on_a_phone(new_page, url):
    with new_page(viewport={"width": 390, "height": 800}, has_touch=True, **STABLE_OPTIONS) as page:
        playground = PlaygroundDriver.open(page, url)
        session = page.context.new_cdp_session(page)
        path = [playground.get_pixel(0.4, b) for b in (0.1, 0.3, 0.6)]
        for kind, (x, y) in zip(["touchStart", "touchMove", "touchMove"], path, strict=True):
            touch = {"type": kind, "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(playground.points.first).to_have_accessible_name("Point 1, positive, at (0.4, 0.6)")
        for part in playground.lab.locator("svg, table, button, input, select").all():
            box = part.bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= 390


def make_link(url, points, lr=1):
    """In the first release's form, which has no decay."""
    fields = {"lr": lr, "eps": 0, "beta2": 0.9, "t": 1000, "methods": "_".join(METHODS)}
    fields["points"] = points
    return url + "?" + "&".join(f"playground.{key}={value}" for key, value in fields.items())


@pytest.mark.parametrize(
    "points, message",
    [
        ("", "There are no points"),
        ("0_0_1", "A point at the origin"),
        ("0_0_1_0.5_0.5_-1", "A point at the origin"),
        ("0.5_0.2_1_0.5_0.2_-1", "different classes coincide"),
        ("0.5_0.5_1_0.5_0.5_1", "optima agree"),
        ("0.5_0_1_-0.2_0_1", "No line through the origin separates"),
        ("-0.5_0_1", "every direction from 135.0° to 225.0° ties"),
    ],
)
def test_degenerate_data_shows_a_message(page, standalone_url, points, message):
    expect(PlaygroundDriver.open(page, make_link(standalone_url, points)).status).to_contain_text(
        message
    )


def test_a_link_restores_everything(playground, fresh_page):
    playground.points.nth(1).press("Shift+ArrowUp")
    playground.lab.get_by_label("Adam’s ε").press("ArrowRight")
    playground.lab.get_by_label("Step t").press("End")
    playground.lab.get_by_role("checkbox", name="Momentum").uncheck()
    playground.press("Copy link")
    other = PlaygroundDriver.open(fresh_page, playground.page.evaluate("location.href"))
    assert other.get_markup() == playground.get_markup()
    other.press("Reset")
    fresh_page.wait_for_function("!location.search")


def test_url_tracks_each_change_and_keeps_other_parameters(page, standalone_url):
    initial_url = f"{standalone_url}?other.step=3#elsewhere"
    playground = PlaygroundDriver.open(page, initial_url)
    changes = [
        lambda: playground.points.nth(1).press("Shift+ArrowUp"),
        lambda: playground.lab.get_by_label("Adam’s ε").press("ArrowRight"),
        lambda: playground.lab.get_by_label("Step t").press("End"),
        lambda: playground.lab.get_by_role("checkbox", name="Momentum").uncheck(),
        lambda: playground.press(next(iter(CONFIG["tries"]))),
    ]
    entries = page.evaluate("history.length")
    for change in changes:
        before = page.evaluate("location.href")
        change()
        moved = playground.get_markup()
        page.wait_for_function("before => location.href !== before", arg=before)
        page.reload()
        assert playground.get_markup() == moved
    playground.press("Reset")
    page.wait_for_function("arrival => location.href === arrival", arg=initial_url)
    assert page.evaluate("history.length") == entries


def test_a_lab_s_link_keeps_what_the_playground_was_given_since(book_playground):
    book_playground.lab.get_by_label("Step t").press("End")
    book_playground.page.wait_for_function("location.search.includes('playground.t=')")
    book_playground.page.locator(".ib-share").first.click()
    assert "playground.t=" in book_playground.page.evaluate("location.search")


@pytest.mark.parametrize("points, lr", [("0.5_0.5", 1), ("a_0_1", 1), ("9_0_1", 1), ("1_0_1", -1)])
def test_invalid_link_shows_a_message(page, standalone_url, points, lr):
    playground = PlaygroundDriver.open(page, make_link(standalone_url, points, lr))
    expect(playground.lab.get_by_text("The link is invalid")).to_be_visible()
    expect(playground.points).to_have_count(6)


def test_the_number_of_points_is_limited(page, standalone_url):
    playground = PlaygroundDriver.open(
        page, make_link(standalone_url, "_".join(["0.5_0.5_1"] * 24))
    )
    playground.press("Add")
    expect(playground.status).to_contain_text("holds 24 points")
    expect(playground.points).to_have_count(24)


@pytest.mark.parametrize(
    "motion, is_continuous",
    [pytest.param("no-preference", True, marks=pytest.mark.chromium), ("reduce", False)],
)
def test_playback_is_continuous_unless_motion_is_reduced(
    fresh_page, standalone_url, motion, is_continuous
):
    page = fresh_page  # a clock cannot be uninstalled
    page.emulate_media(reduced_motion=motion)
    page.clock.install(time=0)
    playground = PlaygroundDriver.open(page, standalone_url)
    page.clock.pause_at(86_400)
    playground.press("Play")
    slider, seen = playground.lab.get_by_label("Step t"), set()
    for _ in range(10):
        page.clock.fast_forward(290)
        seen.add(slider.get_attribute("aria-valuetext"))
    assert len(seen) > 6 if is_continuous else seen == {"1", "10", "100"}
    page.clock.fast_forward(10_000)
    expect(slider).to_have_attribute("aria-valuetext", "10³⁰⁰")
    expect(playground.lab.get_by_role("button", name="Play")).to_be_visible()


def test_colours_are_the_books(book_playground):
    curve = book_playground.lab.locator("[data-method=Adam] .pg-curve").first
    for theme in "light", "dark":
        set_theme(book_playground.page, theme)
        channels = tuple(bytes.fromhex(getattr(plots.STYLES["Adam"], theme)[1:]))
        expect(curve).to_have_css("stroke", f"rgb{channels}")


@pytest.mark.chromium
def test_without_scripts_there_is_a_static_image(browser, url):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(url)
        expect(page.locator("[data-lab=playground] img")).to_be_visible()
