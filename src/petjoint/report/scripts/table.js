// The lesion table, the totals and the list of edits, as the review has them.

const NAME_COLUMN = 2;

class Table {
  /** Lines go by a point in their lesion, which outlasts a new number, and so do a click or a name under way. */
  #lines = new Map();

  constructor(review, onChoose) {
    Object.assign(this, { review, onChoose, body: $("#rows tbody") });
    this.adopt(this.body, $("#summary"));
    $("#count-all").onchange = ({ target }) => review.count(review.preview.rows.filter(({ fate }) => !fate), target.checked);
    for (const button of $$(".sort")) button.onclick = () => this.#sortBy(button.parentElement);
    const print = matchMedia("print");
    print.onchange = () => this.#orderForPrint(print.matches);
    addEventListener("beforeprint", () => this.#orderForPrint(true));
    addEventListener("afterprint", () => this.#orderForPrint(false));
  }

  /** Takes the rows and the summary of the review's report. */
  adopt(body, summary) {
    this.summary = summary.cloneNode(true);
    const fresh = [...body.rows].map((line) => [`${this.review.preview.lesions.get(+line.dataset.label).point_mm}`, line]);
    const isNew = fresh.some(([key]) => !this.#lines.has(key));
    for (const [key, line] of fresh) {
      const kept = this.#lines.get(key);
      if (!kept) this.#listen(key, line);
      else {
        kept.dataset.label = line.dataset.label;
        const parts = $$(".remarks, .figure", line);
        $$(".remarks, .figure", kept).forEach((old, index) => old.isEqualNode(parts[index]) || old.replaceWith(parts[index]));
      }
    }
    if (isNew) this.#arrange(fresh.map(([key]) => this.#lines.get(key)));
    if (isNew && $("[aria-sort]")) this.#sort($("[aria-sort]"));
  }

  #listen(key, line) {
    const row = () => this.review.preview.row(line.rowId);
    this.#lines.set(key, line);
    line.addEventListener("click", ({ target }) => target.type !== "checkbox" && this.onChoose(line.rowId));
    line.onkeydown = (event) => {
      const next = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling, Enter: line }[event.key];
      if (!next || event.isComposing) return;
      event.preventDefault();
      next.focus();
      next.click();
    };
    $('[type="checkbox"]', line).onchange = ({ target }) => this.review.count([row()], target.checked);
    $(".name", line).oninput = ({ target }) => this.review.name(row(), target.value.trim().replace(/\s+/g, " "));
  }

  /** Moving a line takes the focus from it. */
  #arrange(lines) {
    const focused = document.activeElement;
    this.body.append(...lines);
    focused.focus({ preventScroll: true });
  }

  #sortBy(heading) {
    const before = heading.ariaSort ?? (heading.cellIndex === NAME_COLUMN ? "descending" : "ascending");
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = before === "ascending" ? "descending" : "ascending";
    this.#sort(heading);
  }

  #sort({ cellIndex, ariaSort }) {
    const name = (line) => $(".name", line).value || "\uffff";
    const value = (line) => +(line.cells[cellIndex]?.dataset.value ?? -Number.MAX_VALUE);
    const lines = [...this.body.rows].sort(cellIndex === NAME_COLUMN ? (a, b) => name(a).localeCompare(name(b)) : (a, b) => value(a) - value(b));
    this.#arrange(ariaSort === "ascending" ? lines : lines.reverse());
  }

  /** On paper, what counts comes first. */
  #orderForPrint(isPrinted) {
    const lines = (this.onScreen ??= [...this.body.rows]);
    this.#arrange(isPrinted ? lines.toSorted((a, b) => a.matches(".excluded") - b.matches(".excluded")) : lines);
    if (!isPrinted) this.onScreen = null;
  }

  reveal(id) {
    const [line, frame] = [[...this.body.rows].find(({ rowId }) => rowId === id), $("#rows")];
    const top = line.offsetTop - $("#rows thead").offsetHeight;
    frame.scrollTop = clamp(frame.scrollTop, line.offsetTop + line.offsetHeight - frame.clientHeight, top);
  }

  show(chosen) {
    const { rows } = this.review.preview;
    const keys = rows.map((row) => (row.lesion ? `${row.point_mm}` : row.id));
    for (const [key, line] of this.#lines) if (!keys.includes(key) && this.#lines.delete(key)) line.remove();
    rows.forEach((row, index) => {
      if (!this.#lines.has(keys[index])) this.#insert(row.id, row.pieces[0].row && this.#lines.get(keys[index - 1]));
      this.#showRow(row, this.#lines.get(keys[index]), chosen);
    });
    const open = rows.filter(({ fate }) => !fate);
    const counted = open.filter(({ counts }) => counts).length;
    Object.assign($("#count-all"), { checked: counted === open.length, indeterminate: counted > 0 && counted < open.length, disabled: !open.length });
    this.#showTotals();
    this.#showEdits();
  }

  #insert(id, after) {
    const line = $("#new-row").content.firstElementChild.cloneNode(true);
    $("b", line).textContent = id;
    this.body.insertBefore(line, after?.nextSibling ?? null);
    this.#listen(id, line);
  }

  #showRow(row, line, chosen) {
    const others = new Set(row.group.filter((piece) => !row.pieces.includes(piece)).map((piece) => (Number.isInteger(piece.id) ? piece.row : piece.id)));
    line.rowId = row.id;
    line.classList.toggle("excluded", !row.counts);
    line.classList.toggle("chosen", row.id === chosen);
    Object.assign($('[type="checkbox"]', line), { checked: row.counts, disabled: Boolean(row.fate), ariaLabel: `Count lesion ${row.id}` });
    const name = Object.assign($(".name", line), { disabled: Boolean(row.fate), ariaLabel: `Name of lesion ${row.id}` });
    if (name !== document.activeElement) name.value = row.name;
    name.parentElement.dataset.text = name.value;
    const joining = others.size ? `to be one with ${[...others].join(", ")}` : "";
    $(".pending", line).textContent = row.fate || joining || (row.pieces[0].resized ? "to be resized" : "");
  }

  #showTotals() {
    const { preview, changed } = this.review;
    $("#summary").replaceWith(this.summary.cloneNode(true));
    if (!changed) return;
    Object.assign($("#status"), { className: "badge caution", textContent: $("#status").dataset.preview });
    $("#volume-title").textContent = "Outlined volume";
    $("#count").textContent = preview.count;
    for (const figure of $$("#summary [data-column]")) figure.textContent = number(preview.total(figure.dataset.column), 4);
    $("#dmax b").textContent = "–";
  }

  #showEdits() {
    const { review } = this;
    const item = (step) => {
      const { action, name, volume_ml } = step.edit;
      const numbers = new Set(step.ids.map((id) => (Number.isInteger(id) ? review.preview.pieces.get(id).row : id)));
      // The second click of a double one would land on the edit that has moved up.
      const remove = element("button", { onclick: ({ detail }) => detail < 2 && review.remove([step]) }, "Remove");
      return element("li", {}, remove, `${action} ${[...numbers].join(", ")}${name ? `: ${name}` : ""}${volume_ml ? ` to ${number(volume_ml)} mL` : ""}`);
    };
    $("#edit-list").replaceChildren(...review.preview.steps.map(item));
    $("#edit-count").textContent = review.edits.length;
  }
}
