// Typesetting, scrolling, folds and printing, on every page of the site.
"use strict";

// Formulas make up most of a chapter's elements. Typeset after the theme and the figures have
// started, and with the usual fonts loaded, they are laid out once instead of four times.
MathJax.startup = {
  async pageReady() {
    if (document.readyState !== "complete") await new Promise((resolve) => addEventListener("load", resolve));
    if (document.querySelector(".math")) {
      document.head.append(MathJax.chtmlStylesheet());
      const families = ["MJXZERO", "MJXTEX", ...["I", "A", "C", "S1", "S2", "S3", "S4"].map((suffix) => `MJXTEX-${suffix}`)];
      await Promise.allSettled(families.map((family) => document.fonts.load(`1em ${family}`)));
    }
    return MathJax.startup.defaultPageReady();
  },
};

async function waitForTypesetting() {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
}

// Makes a tab stop of each box that scrolls sideways, so that the arrow keys can move it.
// The theme does so for code, but not for formulas, nor when a fold opens.
addEventListener("load", async () => {
  await waitForTypesetting();
  const selector = "div.math > mjx-container, span.math, pre, .cell_output > .output, table.docutils";
  const isScrollable = (box) => box.scrollWidth > box.clientWidth && ["auto", "scroll"].includes(getComputedStyle(box).overflowX);
  const observer = new ResizeObserver((changes) => {
    // All are measured first, since measuring after a change would lay the page out again.
    for (const [box, scrollable] of changes.map(({ target }) => [target, isScrollable(target)])) {
      if (scrollable) box.tabIndex = 0;
      else box.removeAttribute("tabindex");
    }
  });
  for (const box of document.querySelectorAll(`.bd-article :is(${selector})`)) observer.observe(box);
});

// Opens the folds around a link's target, and restores the folds and the position after Back.
(() => {
  const getFolds = () => [...document.querySelectorAll(".bd-article section details")];
  const getBlocks = () => [...document.querySelectorAll(".bd-article section :is(p, div.math, pre, figure)")];

  // Browsers differ on opening folds, and none opens a fold that is itself the target.
  function revealTarget() {
    const target = document.getElementById(location.hash.slice(1));
    for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    return target;
  }

  // The position is relative to a block, since formulas and figures change the page's height as it loads.
  function saveView() {
    const blocks = getBlocks();
    const blockIndex = blocks.findIndex((block) => block.checkVisibility() && block.getBoundingClientRect().top > 0);
    const view = { openFolds: getFolds().map((fold) => fold.open), blockIndex, top: blocks[blockIndex]?.getBoundingClientRect().top };
    history.replaceState({ view }, "");
  }

  const navigationType = performance.getEntriesByType("navigation")[0]?.type;
  const savedView = navigationType === "back_forward" ? history.state?.view : undefined;

  function restorePosition() {
    const block = getBlocks()[savedView?.blockIndex];
    if (block) scrollBy({ top: block.getBoundingClientRect().top - savedView.top, behavior: "instant" });
    else if (navigationType === "navigate") revealTarget()?.scrollIntoView({ behavior: "instant" });
  }

  addEventListener("hashchange", () => history.state?.view || revealTarget()?.scrollIntoView());
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (link) saveView();
    if (link?.href === location.href) revealTarget(); // such a link changes no hash
  });
  addEventListener("DOMContentLoaded", () => {
    if (savedView) getFolds().forEach((fold, index) => (fold.open = savedView.openFolds[index]));
    else revealTarget();
  });

  let hasReaderMoved = false;
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => (hasReaderMoved = true), { once: true, passive: true });
  addEventListener("load", async () => {
    await waitForTypesetting();
    if (!hasReaderMoved) restorePosition();
  });
})();

// Paper is white, so print takes the light theme's colours.
(() => {
  const { dataset } = document.documentElement;
  let screenTheme;
  addEventListener("beforeprint", () => {
    screenTheme = dataset.theme;
    dataset.theme = "light";
  });
  addEventListener("afterprint", () => (dataset.theme = screenTheme));
})();
