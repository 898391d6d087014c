"""The PDF that Chromium makes of a chapter, from a wide dark window and from a phone."""

import re
import unicodedata

import pypdfium2 as pdfium
import pytest
from playwright.sync_api import expect
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

from browser.helpers import DESKTOP, PHONE, parse_html, wait_until_stable

MARGINS = dict.fromkeys(["top", "right", "bottom", "left"], "1cm")


def keep_letters(text):
    """Drop what differs between a PDF's text and its source: ligatures, spaces and hyphens."""
    return re.sub(r"[^a-zA-Z0-9]", "", unicodedata.normalize("NFKD", text))


@pytest.mark.parametrize(
    ("name", "viewport", "theme"),
    [("09-signgd", DESKTOP, "dark"), ("16-batch-size", PHONE, "light")],
)
def test_chapter_prints_whole(new_page, site_url, site_dir, name, viewport, theme):
    with new_page(viewport=viewport, color_scheme=theme) as page:
        page.goto(f"{site_url}/chapters/{name}.html")
        wait_until_stable(page)
        page.locator(".ib-canvas").first.hover()
        pdf = pdfium.PdfDocument(page.pdf(format="A4", margin=MARGINS))
        expect(page.locator("html")).to_have_attribute("data-theme", theme)
    article = parse_html(site_dir / f"chapters/{name}.html").select_one("article")
    text = keep_letters("".join(sheet.get_textpage().get_text_range() for sheet in pdf))
    assert text.startswith(keep_letters(article.select_one("h1").text))
    for paragraph in article.select("details.fold > p"):
        longest = max(paragraph.xpath("text()"), key=len, default="")
        letters = keep_letters(longest)
        # At a page break, the text of that page's formulas comes between the two halves.
        splits = range(len(letters) + 1)
        assert any(letters[:k] in text and letters[k:] in text for k in splits), longest

    images = [(sheet, image) for sheet in pdf for image in sheet.get_objects([FPDF_PAGEOBJ_IMAGE])]
    assert len(images) == len(article.select(".ib-figure"))
    for sheet, image in images:
        left, bottom, right, top = image.get_bounds()
        assert 0 <= left < right <= sheet.get_width() and 0 <= bottom < top <= sheet.get_height()

    # The top of the first sheet has only the title and prose.
    pixels = pdf[0].render(scale=2, grayscale=True).to_numpy()[:300]
    assert pixels.min() < 60 and pixels.mean() > 200
