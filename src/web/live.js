// Keeps the live page current. The choice of route and window is in the address, so that it can be shared.
/* global draw */

/**
 * @typedef {object} View
 * @property {string} upstream
 * @property {string[]} routes
 * @property {string[]} windows
 * @property {string} window
 * @property {boolean} has_news
 * @property {Record<string, string>} fragments HTML in which the proxy has escaped all text.
 * @property {Record<string, Chart | null>} charts
 */

const REFRESH_MS = 2000;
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

/** @type {(key: string, value: string) => void} */
function choose(key, value) {
  const chosen = choice();
  if (value) chosen.set(key, value);
  else chosen.delete(key);
  location.hash = chosen.toString();
}

/** @type {(view: View) => void} */
function show(view) {
  document.body.dataset.state = view.has_news ? "live" : "empty";
  element("upstream").textContent = `in front of ${view.upstream}`;
  element("since").textContent = `What is shown is from ${new Date().toLocaleTimeString()}.`;
  const route = choice().get("route") ?? "";
  ifChanged("menu", [view.routes, route], () => {
    routeMenu.replaceChildren(new Option("All routes", ""), ...view.routes.map((name) => new Option(name, name)));
    routeMenu.value = route;
  });
  ifChanged("windows", [view.windows, view.window], () => {
    const buttons = view.windows.map((label) => {
      const button = Object.assign(document.createElement("button"), { textContent: label, ariaPressed: `${label === view.window}` });
      button.addEventListener("click", () => choose("window", label));
      return button;
    });
    element("windows").replaceChildren(...buttons);
  });
  for (const [place, html] of Object.entries(view.fragments)) ifChanged(place, html, () => (element(place).innerHTML = html));
  for (const [place, chart] of Object.entries(view.charts)) draw(element(place), chart);
}

let latest = 0;

async function refresh() {
  const number = ++latest;
  /** @type {View | undefined} */
  const view = await fetch(`page/view?${choice()}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) })
    .then((reply) => reply.json())
    .catch(() => undefined);
  if (number !== latest) return;
  document.body.classList.toggle("unreachable", !view);
  setTimeout(() => number === latest && !document.hidden && refresh(), REFRESH_MS);
  if (view) show(view);
}

routeMenu.addEventListener("change", () => choose("route", routeMenu.value));
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
