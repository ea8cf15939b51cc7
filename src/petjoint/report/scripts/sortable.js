// A button in a heading sorts the table by its cells' data-value. Rows without one come last.
for (const button of document.querySelectorAll("table.sortable th button")) {
  button.onclick = () => {
    const heading = button.closest("th"), [body] = heading.closest("table").tBodies;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const value = (row) => row.cells[heading.cellIndex].dataset.value ?? "";
    const order = (a, b) => !a - !b || sign * (a - b || a.localeCompare(b));
    body.append(...[...body.rows].sort((a, b) => order(value(a), value(b))));
  };
}
