// Keeps a page up to date by fetching it again. Everything works without this, with a reload.

const QUICKEST_MS = 1000;
const PATIENCE_MS = 15000;
const NO_ANSWER = "The dashboard isn't answering. If it was restarted, open its new address.";

// Change only what differs, so that focus, selections and half-typed text stay where they are.
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh) || (shown.nodeName === "DETAILS" && shown.open)) return;
  if (shown.nodeName !== fresh.nodeName || !(shown instanceof Element)) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((child, n) => (before[n] ? morph(before[n], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

// A card is never rewritten or moved: its amount must not change between the look and the click.
// New ones join the end, and one that is out of date says so, or goes if it has no buttons.
function updateCards(page) {
  const byNeed = (root) =>
    new Map([...root.querySelectorAll("[data-need]")].map((card) => [card.dataset.need, card]));
  const [shown, fresh] = [byNeed(document), byNeed(page)];
  for (const [need, card] of shown) {
    const isCurrent = fresh.get(need)?.dataset.version === card.dataset.version;
    if (!isCurrent && !card.querySelector("form")) card.remove();
    card.querySelector(".stale").hidden = isCurrent;
    for (const button of card.querySelectorAll("button[name]")) button.disabled = !isCurrent;
    if (isCurrent) morph(card.querySelector("time"), fresh.get(need).querySelector("time"));
  }
  for (const [need, card] of fresh) {
    if (!shown.has(need)) document.getElementById("cards").append(card);
  }
}

const deciders = (root) => [...root.querySelectorAll("form[method=post] button")];
const arrivals = (button) => button.getAnimations();

// A button that an update has moved may now be under the pointer, so it arrives again: see frame.css.
function guardingButtons(update) {
  const top = (button) => button.getBoundingClientRect().top;
  const before = new Map(deciders(document).map((button) => [button, top(button)]));
  update();
  for (const [button, was] of before) {
    if (Math.abs(top(button) - was) > 2) arrivals(button).forEach((each) => each.play());
  }
}

// Returns what went wrong, if anything did.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return page.getElementById("problem").textContent;
  document.title = page.title;
  guardingButtons(() => {
    updateCards(page);
    for (const region of document.querySelectorAll("[data-live]")) {
      morph(region, page.getElementById(region.id));
    }
  });
}

// A refused form is answered with the page that it was on. Reloading that must not send it again.
const address = document.querySelector("link[rel=canonical]");
if (address) history.replaceState(null, "", address.href);

// Whoever types in a form has seen it.
document.addEventListener("input", ({ target: { form } }) => {
  if (form) deciders(form).flatMap(arrivals).forEach((each) => each.finish());
});

for (const all of document.querySelectorAll("[data-ticks-all]")) {
  all.hidden = false;
  all.addEventListener("change", ({ target }) => {
    for (const box of document.querySelectorAll("[name^=tick-]")) box.checked = target.checked;
  });
}

for (let pause = QUICKEST_MS; document.querySelector("main [data-live]"); ) {
  await new Promise((wake) => setTimeout(wake, pause));
  if (document.hidden) continue;
  const started = performance.now();
  const problem = await refresh().catch(() => NO_ANSWER);
  guardingButtons(() => {
    document.getElementById("offline").hidden = !problem;
    document.querySelector("#offline span").textContent = problem ?? "";
  });
  // A slow page asks less often, so that watching a large run doesn't hold it up.
  pause = Math.min(PATIENCE_MS, Math.max(QUICKEST_MS, 8 * (performance.now() - started)));
}
