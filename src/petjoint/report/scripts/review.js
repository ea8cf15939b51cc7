// The review is its list of edits. A change adds to the list or removes from it, and never rewrites an edit.

const GROWTH = 1.25;

class Review {
  #history = [];

  constructor(report, onChange) {
    this.onChange = onChange;
    this.adopt(report);
  }

  /** Starts from a report's own edits. */
  adopt(report) {
    this.report = report;
    this.edits = this.reported = report.edits.map(({ edit }) => edit);
    this.preview = new Preview(report, this.edits);
    this.keptMm = this.preview.keptMm;
  }

  get changed() {
    return JSON.stringify(this.edits) !== JSON.stringify(this.reported);
  }

  get changesOutlines() {
    const [now, before] = [this.edits, this.reported].map((edits) => edits.filter(({ action }) => ["add", "resize", ...DIVIDING].includes(action)));
    return JSON.stringify(now) !== JSON.stringify(before);
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  /** Typing one name is one edit. */
  name(row, name) {
    const edit = { action: "name", points_mm: [row.pieces[0].point_mm], name };
    if (this.typed === keyOf(edit) && this.typed === keyOf(this.edits.at(-1) ?? {})) this.#become([...this.edits.slice(0, -1), edit]);
    else this.change([...this.edits, edit]);
    this.typed = keyOf(edit);
  }

  /** It is said of each piece, and so outlasts their merge. */
  count(rows, counts) {
    const pieces = new Set(rows.filter((row) => row.counts !== counts).flatMap(({ group }) => group));
    const action = counts ? "count" : "exclude";
    if (pieces.size) this.#append(...[...pieces].map(({ point_mm }) => ({ action, points_mm: [point_mm] })));
  }

  merge(rows) {
    this.#append({ action: "merge", points_mm: rows.map(({ pieces }) => pieces[0].point_mm) });
  }

  mergesOf(row) {
    const ids = row.group.map(({ id }) => id);
    return this.preview.steps.filter((step) => step.edit.action === "merge" && ids.includes(step.ids[0]));
  }

  add(pointsMm) {
    this.#append({ action: "add", points_mm: pointsMm });
  }

  split(row, pointsMm) {
    this.#append({ action: "split", points_mm: pointsMm, whole_mm: row.point_mm });
  }

  cut(row, strokeMm, along) {
    this.#append({ action: "cut", points_mm: [row.point_mm, ...strokeMm], along });
  }

  /** By at least a voxel, from the size that was last asked for if the lesion is yet to take it. */
  resize(row, grows) {
    const last = this.preview.steps.findLast(({ edit, ids }) => edit.action === "resize" && ids[0] === row.id)?.edit;
    const [now, voxel] = [row.pieces[0].resized && last ? last.volume_ml : row.lesion.volume_ml, this.report.voxel_ml];
    const volume = grows ? Math.max(now * GROWTH, now + voxel) : Math.max(Math.min(now / GROWTH, now - voxel), voxel);
    const edit = { action: "resize", points_mm: [row.point_mm], volume_ml: +volume.toPrecision(4) };
    this.change([...(last && last === this.edits.at(-1) ? this.edits.slice(0, -1) : this.edits), edit]);
  }

  /** What was later done to the lesions that these steps made goes with them. */
  remove(steps) {
    const { preview } = this;
    const removed = new Set(steps);
    for (const step of removed) {
      const [time, { action }] = [preview.steps.indexOf(step), step.edit];
      if (!["add", "merge", ...DIVIDING].includes(action)) continue;
      const made = preview.wholeAt(time, step.ids, action === "merge").map(({ id }) => id);
      for (const later of preview.steps.slice(time + 1))
        if (later.ids.some((id) => made.includes(id)) && (action !== "merge" || later.edit.action === "name")) removed.add(later);
    }
    this.change(preview.steps.filter((step) => !removed.has(step)).map(({ edit }) => edit));
  }

  undo() {
    if (this.canUndo) this.#become(...this.#history.pop());
  }

  /** The file that `petjoint run --edits` reads. */
  toText(confirmed = true, edits = this.edits) {
    const entries = edits.map(({ whole_mm, ...edit }) => edit);
    const lines = (items) => `[${items.map((item) => "\n  " + JSON.stringify(item))}\n ]`;
    const state = confirmed ? "" : ',\n "confirmed": false';
    return `{\n "format_version": ${this.report.format_version},\n "edits": ${lines(entries)},\n "kept_mm": ${lines(this.keptMm)}${state}\n}\n`;
  }

  change(edits) {
    this.#history.push([this.edits, this.keptMm]);
    this.#become(edits);
  }

  #append(...edits) {
    this.change([...this.edits, ...edits]);
  }

  #become(edits, keptMm) {
    Object.assign(this, { edits, typed: null, preview: new Preview(this.report, edits) });
    this.keptMm = keptMm ?? this.preview.keptMm;
    this.onChange();
  }
}
