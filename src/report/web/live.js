// Keeps the live page current. The choice of route, endpoint and window is in the address, so that it can be shared.
/* global draw, sortTables */

/**
 * @typedef {object} View
 * @property {string} upstream
 * @property {string} title
 * @property {string[]} routes
 * @property {string[]} windows
 * @property {string} window
 * @property {string[]} state
 * @property {Record<string, string>} fragments HTML in which the proxy has escaped all text.
 * @property {Record<string, Chart | null>} charts
 */

const REFRESH_MS = 2000;
const HIDDEN_REFRESH_MS = 15_000;
const FETCH_TIMEOUT_MS = 5000;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const routeMenu = /** @type {HTMLSelectElement} */ (element("route"));
const choice = () => new URLSearchParams(location.hash.slice(1));

/** What each place shows, so that one which has not changed keeps its selection and its focus. */
const shown = /** @type {Map<string, string>} */ (new Map());

/** @type {(place: string, content: unknown, update: () => void) => void} */
function ifChanged(place, content, update) {
  const text = JSON.stringify(content);
  if (shown.get(place) !== text) update();
  shown.set(place, text);
}

/** @type {(label: string) => void} */
function chooseWindow(label) {
  const chosen = choice();
  chosen.set("window", label);
  location.hash = chosen.toString();
}

/**
 * Changes only the nodes that differ, so that the others keep their scroll position and their focus.
 * @type {(old: Node, fresh: Node) => void}
 */
function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
  wanted.forEach((child, index) => {
    const present = old.childNodes[index];
    if (!present) old.appendChild(child);
    else if (present.isEqualNode(child)) return;
    else if (present instanceof Element && child instanceof Element && present.tagName === child.tagName) {
      present.getAttributeNames().filter((name) => !child.hasAttribute(name)).forEach((name) => present.removeAttribute(name));
      for (const { name, value } of child.attributes) present.setAttribute(name, value);
      patchChildren(present, child);
    } else present.replaceWith(child);
  });
}

/**
 * What a control is known by, wherever its row has moved.
 * @type {(control: Element) => string}
 */
const identify = (control) => `${control.tagName} ${control.getAttribute("href") ?? control.textContent}`;

/**
 * Gives whether the place was held still.
 * @type {(place: HTMLElement, html: string, isNewChoice: boolean) => boolean}
 */
function update(place, html, isNewChoice) {
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  // Text that is being copied holds still, but a verdict that has turned must not wait for that.
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(place, true);
  const hasTurned = place.querySelector(".verdict")?.className !== content.querySelector(".verdict")?.className;
  if (isSelected && !isNewChoice && !hasTurned) return true;
  const active = place.contains(document.activeElement) ? document.activeElement : null;
  const controls = () => /** @type {HTMLElement[]} */ ([...place.querySelectorAll("a, button")]);
  const focused = active && { name: identify(active), rank: controls().findIndex((control) => control === active) };
  sortTables(content, place);
  patchChildren(place, content);
  // The focus follows its row to a new rank. If that row has gone, it stays where the row was.
  if (focused && !(active?.isConnected && identify(active) === focused.name)) {
    const all = controls();
    (all.find((control) => identify(control) === focused.name) ?? all[focused.rank] ?? all.at(-1))?.focus({ preventScroll: true });
  }
  return false;
}

let shownChoice = location.hash;

/** @type {(view: View) => void} */
function show(view) {
  document.body.dataset.state = view.state.join(" ");
  const isNewChoice = shownChoice !== location.hash;
  shownChoice = location.hash;
  element("upstream").textContent = `in front of ${view.upstream}`;
  element("since").textContent = `What is shown is from ${new Date().toISOString().slice(11, 19)} UTC.`;
  const route = choice().get("route") ?? "";
  ifChanged("menu", [view.routes, route], () => {
    routeMenu.replaceChildren(new Option("All routes", ""), ...view.routes.map((name) => new Option(name, name)));
    routeMenu.value = view.routes.includes(route) ? route : "";
  });
  ifChanged("windows", view.windows, () => {
    const buttons = view.windows.map((label) => {
      const button = Object.assign(document.createElement("button"), { textContent: label });
      button.addEventListener("click", () => chooseWindow(label));
      return button;
    });
    element("windows").replaceChildren(...buttons);
  });
  for (const button of element("windows").children) button.ariaPressed = `${button.textContent === view.window}`;
  const held = Object.entries(view.fragments).map(([place, html]) => update(element(place), html, isNewChoice));
  element("held").hidden = !held.includes(true);
  for (const [place, chart] of Object.entries(view.charts)) draw(element(place), chart);
}

/**
 * The admin token stays in this tab, and never in the address.
 * @type {(path: string) => Promise<Response>}
 */
function ask(path) {
  const token = sessionStorage.getItem("token");
  return fetch(path, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
}

let latest = 0;

async function refresh() {
  const number = ++latest;
  /** @type {View | undefined} */
  const view = await ask(`page/view?${choice()}`)
    .then((reply) => reply.json())
    .catch(() => undefined);
  if (number !== latest) return;
  document.body.classList.toggle("unreachable", !view);
  document.title = `${view?.title ?? "Unreachable"} · truetail`;
  // A hidden tab goes on, though seldom, since its title shows the state.
  setTimeout(() => number === latest && refresh(), document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  if (view) show(view);
}

routeMenu.addEventListener("change", () => {
  const chosen = choice();
  chosen.delete("endpoint");
  if (routeMenu.value) chosen.set("route", routeMenu.value);
  else chosen.delete("route");
  location.hash = chosen.toString();
});
element("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header cannot hold every sign that may be pasted, and no token has any but these.
  sessionStorage.setItem("token", /** @type {HTMLInputElement} */ (element("token")).value.replace(/[^!-~]/g, ""));
  refresh();
});
// A plain link could not send the token.
element("snapshot").addEventListener("click", async (event) => {
  if (!sessionStorage.getItem("token")) return;
  event.preventDefault();
  const href = URL.createObjectURL(await (await ask("api/v1/snapshot")).blob());
  Object.assign(document.createElement("a"), { href, download: "snapshot.json" }).click();
  URL.revokeObjectURL(href);
});
// A click anywhere in a row opens its view, unless it ends a selection.
addEventListener("click", ({ target }) => {
  const clicked = /** @type {Element} */ (target);
  const link = clicked.closest(".listing tbody tr")?.querySelector("a");
  if (!link || clicked.closest(".copy") || !getSelection()?.isCollapsed) return;
  if (!clicked.closest("a")) location.hash = link.hash;
  scrollTo(0, 0);
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
