// Sorts the tables of report/listing.rs by the heading that was clicked, and copies their ids.
/* exported sortTables */

/** Each order is kept by its table's place, so that it outlasts a refresh. */
const orders = /** @type {WeakMap<Element, {column: number, direction: number}>} */ (new WeakMap());

const placeOf = (/** @type {Element} */ table) => table.closest("[id]") ?? table;

/** @type {(table: HTMLTableElement, place: Element) => void} */
function sortTable(table, place) {
  const order = orders.get(place);
  if (!order) return;
  const { column, direction } = order;
  [...table.rows[0].cells].forEach((heading, index) => {
    heading.ariaSort = index !== column ? null : direction > 0 ? "ascending" : "descending";
  });
  /** @type {(a: HTMLElement, b: HTMLElement) => number} */
  const compare = (a, b) => Number(a.dataset.value) - Number(b.dataset.value) || (a.textContent ?? "").localeCompare(b.textContent ?? "");
  const [body] = table.tBodies;
  body.append(...[...body.rows].sort((a, b) => direction * compare(a.cells[column], b.cells[column])));
}

/**
 * Gives new content the order that was chosen for `place`.
 * @type {(content: ParentNode, place: Element) => void}
 */
function sortTables(content, place) {
  content.querySelectorAll(".listing table").forEach((table) => sortTable(/** @type {HTMLTableElement} */ (table), place));
}

addEventListener("click", ({ target }) => {
  const heading = /** @type {HTMLTableCellElement | null} */ (/** @type {Element} */ (target).closest(".listing th"));
  const table = heading?.closest("table");
  if (!heading || !table) return;
  const place = placeOf(table);
  const column = heading.cellIndex;
  const before = orders.get(place);
  // Numbers begin with the largest, and names with A.
  const first = table.rows[1]?.cells[column].dataset.value ? -1 : 1;
  orders.set(place, { column, direction: before?.column === column ? -before.direction : first });
  sortTable(table, place);
});

// Only a secure origin has the clipboard. Elsewhere the id is selected, and copied as any selection is.
addEventListener("click", async ({ target }) => {
  const id = /** @type {Element} */ (target).closest(".copy");
  if (!id) return;
  try {
    await navigator.clipboard.writeText(id.textContent ?? "");
  } catch {
    getSelection()?.selectAllChildren(id);
    if (!document.execCommand("copy")) return;
    getSelection()?.removeAllRanges();
  }
  id.classList.add("copied");
  setTimeout(() => id.classList.remove("copied"), 1500);
});
