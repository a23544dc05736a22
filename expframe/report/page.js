"use strict";

const collator = new Intl.Collator(undefined, { numeric: true });

// Numbers come before text, and empty cells last, whichever way a column is sorted.
function compare(a, b, sign) {
  const kind = (cell) => ("number" in cell ? 0 : "text" in cell ? 1 : 2);
  if (kind(a) !== kind(b) || kind(a) === 2) return kind(a) - kind(b);
  return sign * (kind(a) === 0 ? a.number - b.number : collator.compare(a.text, b.text));
}

function sort(heading) {
  const before = heading.getAttribute("aria-sort");
  const way = { ascending: "descending", descending: "ascending" }[before] ?? heading.dataset.first ?? "ascending";
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", way);
  const body = heading.closest("table").tBodies[0];
  const cell = (row) => row.cells[heading.cellIndex].dataset;
  body.append(...[...body.rows].sort((a, b) => compare(cell(a), cell(b), way === "ascending" ? 1 : -1)));
}

// Picks out the lines and rows of one run, or of all the seeds of one setting.
function pick(chosen) {
  document.body.classList.toggle("picking", Boolean(chosen));
  for (const element of document.querySelectorAll("[data-group]")) {
    const by = chosen && "run" in chosen && "run" in element.dataset ? "run" : "group";
    element.classList.toggle("picked", element.dataset[by] === chosen?.[by]);
  }
}

function unfold(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable th:has(button)");
  if (heading) sort(heading);
  const link = target.closest("a");
  if (link) unfold(link.getAttribute("href"));
});
document.addEventListener("pointerover", ({ target }) => pick(target.closest("[data-group]")?.dataset));
unfold(location.hash);
