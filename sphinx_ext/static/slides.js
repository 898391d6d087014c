// Starts a deck, enlarges text that has room, and shrinks any slide that is a little too full.
// One that is much too full overflows, and fails a test.
"use strict";

const MIN_SCALE = 0.7;
const LARGER_FONT_SIZES = ["30px", "28px", "26px"];

// reveal.js magnifies each slide to fill the screen, and the figures' canvases should stay sharp.
Object.defineProperty(window, "devicePixelRatio", { value: 2 });

// Bokeh sizes its canvases by their boxes on the screen, and so must not see that magnification.
const getNativeRect = Element.prototype.getBoundingClientRect;
Element.prototype.getBoundingClientRect = function () {
  let host = this;
  while (host.getRootNode().host) host = host.getRootNode().host;
  const [box, canvas] = [getNativeRect.call(this), host.parentElement?.closest(".ib-canvas")];
  const scale = (canvas && getNativeRect.call(canvas).width / canvas.offsetWidth) || 1;
  return new DOMRect(box.x / scale, box.y / scale, box.width / scale, box.height / scale);
};

const isPrinting = location.search.includes("print-pdf");
const revealReady = new Promise((resolve) => Reveal.on(isPrinting ? "pdf-ready" : "ready", resolve));
Reveal.initialize({
  width: 960, height: 540, margin: 0.03, maxScale: 5, center: false, hash: true, slideNumber: "c/t", transition: "none",
  controlsTutorial: false,
  // Every slide is laid out from the start, so that its figure and its fit are ready.
  viewDistance: Infinity, mobileViewDistance: Infinity, scrollActivationWidth: null, pdfMaxPagesPerSlide: 1,
  keyboardCondition: (event) => !event.target.closest?.("select") && !(event.key === " " && event.target.closest?.("button, summary")),
});

// A clicker sends these keys, which must reach the deck even while a lab's control has the focus.
addEventListener("keydown", (event) => {
  if (!["PageDown", "PageUp", "Escape"].includes(event.key) || !event.target.matches?.("input, select")) return;
  event.preventDefault();
  event.stopPropagation();
  event.target.blur();
  if (event.key === "PageDown") Reveal.next();
  if (event.key === "PageUp") Reveal.prev();
}, true);

// Other clickers send arrow keys, so a control gives up the focus once a pointer has set it.
let isUsingPointer = false;
addEventListener("pointerdown", () => (isUsingPointer = true), true);
addEventListener("keydown", () => (isUsingPointer = false), true);
addEventListener("change", (event) => isUsingPointer && event.target.blur());
addEventListener("click", (event) => isUsingPointer && event.target.matches("input") && event.target.blur());

// A question must have space for each of its explanations.
function fitsSlide(body) {
  return [null, ...body.querySelectorAll("details")].every((choice) => {
    if (choice) choice.open = true;
    const fitsWidth = [body, ...body.querySelectorAll("div.math")].every((box) => box.scrollWidth <= box.clientWidth);
    const fits = fitsWidth && body.offsetHeight <= body.parentElement.clientHeight - 20;
    if (choice) choice.open = false;
    return fits;
  });
}

// All slides try a size together, since each measurement after a change lays the deck out again.
function enlargeText(bodies) {
  for (const size of LARGER_FONT_SIZES) {
    for (const body of bodies) body.style.fontSize = size;
    bodies = bodies.filter((body) => !fitsSlide(body));
  }
  for (const body of bodies) body.style.fontSize = "";
}

function shrinkToFit(body) {
  const container = body.parentElement;
  const scale = Math.min(1, container.clientHeight / body.offsetHeight, container.clientWidth / body.scrollWidth);
  body.style.scale = Math.max(scale, MIN_SCALE);
  body.style.transformOrigin = body.scrollWidth > container.clientWidth ? "top left" : "top";
}

addEventListener("load", async () => {
  await Promise.all([revealReady, MathJax.startup.promise]);
  await document.fonts.ready;
  enlargeText([...document.querySelectorAll("section:not(.title, .figure) .body")]);
  // Only now, since reveal.js takes the slides out of the page while it arranges them for print.
  const viewer = Object.assign(document.createElement("script"), { src: "../_static/implicit-bias/viewer.js" });
  await new Promise((onload) => document.head.append(Object.assign(viewer, { onload })));
  const observer = new ResizeObserver((changes) => changes.forEach(({ target }) => shrinkToFit(target)));
  for (const body of document.querySelectorAll(".body")) observer.observe(body);
  document.documentElement.dataset.fitted = true;
});
