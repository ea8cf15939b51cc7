// The lesion table, the totals and the list of edits, as the review has them.

class Table {
  #reported = $$("#status, .total").map((part) => [part, part.cloneNode(true)]);

  constructor(review, onChoose) {
    Object.assign(this, { review, onChoose, body: $("#rows tbody"), lines: new Map() });
    for (const line of this.body.rows) this.#adopt(+line.dataset.label, line);
    $("#count-all").onchange = ({ target }) => review.exclude(review.openRows.map(({ id }) => id), !target.checked);
    for (const button of $$(".sort")) button.onclick = () => this.#sort(button.parentElement);
  }

  #adopt(id, line) {
    this.lines.set(id, line);
    line.addEventListener("click", ({ target }) => target.type !== "checkbox" && this.onChoose(id));
    line.onkeydown = (event) => {
      const next = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling, Enter: line }[event.key];
      if (!next) return;
      event.preventDefault();
      next.focus();
      next.click();
    };
    $('[type="checkbox"]', line).onchange = ({ target }) => this.review.exclude([id], !target.checked);
    $(".name", line).onchange = ({ target }) => this.review.name(id, target.value.trim());
  }

  #sort(heading) {
    const column = heading.cellIndex;
    const before = heading.ariaSort ?? (column === 2 ? "descending" : "ascending");
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = before === "ascending" ? "descending" : "ascending";
    const name = (line) => $(".name", line).value || "\uffff";
    const value = (line) => +(line.cells[column]?.dataset.value ?? -Number.MAX_VALUE);
    const order = column === 2 ? (a, b) => name(a).localeCompare(name(b)) : (a, b) => value(a) - value(b);
    const lines = [...this.body.rows].sort(order);
    this.body.append(...(heading.ariaSort === "ascending" ? lines : lines.reverse()));
  }

  reveal(id) {
    const [line, frame] = [this.lines.get(id), $("#rows")];
    const top = line.offsetTop - $("#rows thead").offsetHeight;
    frame.scrollTop = clamp(frame.scrollTop, line.offsetTop + line.offsetHeight - frame.clientHeight, top);
  }

  show(chosen) {
    const { review } = this;
    const rows = review.rows;
    for (const [id, line] of this.lines) {
      if (rows.some((row) => row.id === id)) continue;
      line.remove();
      this.lines.delete(id);
    }
    for (const { id, by_region } of rows) {
      if (!this.lines.has(id)) this.#insert(id);
      const line = this.lines.get(id);
      const [split, excluded] = [review.isSplit(id), review.isExcluded(id)];
      const others = review.group(id).slice(1);
      line.classList.toggle("excluded", excluded);
      line.classList.toggle("chosen", id === chosen);
      Object.assign($('[type="checkbox"]', line), { checked: !excluded, disabled: split || Boolean(by_region) });
      const name = Object.assign($(".name", line), { disabled: split });
      if (name !== document.activeElement) name.value = review.nameOf(id);
      $(".pending", line).textContent = split ? "to be split" : others.length ? `to be merged with ${others.join(", ")}` : "";
    }
    const [counted, open] = [review.countedRows.length, review.openRows.length];
    Object.assign($("#count-all"), { checked: counted === open, indeterminate: counted > 0 && counted < open, disabled: !open });
    this.#showTotals();
    this.#showEdits();
  }

  #insert(id) {
    const line = $("#new-row").content.firstElementChild.cloneNode(true);
    $("b", line).textContent = id;
    const siblings = [...this.lines].filter(([other]) => !isAddition(id) && !isAddition(other) && parseInt(other) === parseInt(id));
    this.body.insertBefore(line, siblings.at(-1)?.[1].nextSibling ?? null);
    this.#adopt(id, line);
  }

  #showTotals() {
    const { review } = this;
    for (const [part, reported] of this.#reported) {
      part.replaceChildren(...reported.cloneNode(true).childNodes);
      Object.assign(part, { className: reported.className, hidden: false });
    }
    if (!review.changed) return;
    const counted = review.data.lesions.filter(({ label }) => !review.isExcluded(label));
    // A split leaves the sums much as they are, but an addition or a part on its own has no figures yet.
    const unknown = review.rows.some(({ id, label }) => !label && isAddition(id) !== review.isExcluded(id));
    const sum = (key) => number(unknown ? NaN : counted.reduce((total, lesion) => total + lesion[key], 0), 4);
    const groups = review.countedRows.map(({ id }) => review.group(id).sort().join());
    Object.assign($("#status"), { className: "badge caution", textContent: "Preview: replay the edits for final figures" });
    $("#volume-title").textContent = "Outlined volume";
    $("#count").textContent = new Set(groups).size;
    $("#total-volume").textContent = sum("volume_ml");
    $("#total-tlg").textContent = sum("tlg");
    $("#total-corrected").textContent = sum("total_corrected");
    $("#dmax").hidden = true;
  }

  #showEdits() {
    const { review } = this;
    const item = (edit) => {
      const remove = element("button", { onclick: () => review.remove(edit) }, "Remove");
      return element("li", {}, `${edit.action} ${[...new Set(edit.ids)].join(", ")}${edit.name ? `: ${edit.name}` : ""}`, remove);
    };
    $("#edit-list").replaceChildren(...review.edits.map(item));
    $("#edit-count").textContent = review.edits.length;
  }
}
