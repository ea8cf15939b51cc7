// The review is its list of edits. Each has the ids of the rows at its points: a lesion's label, or for a lesion
// that an addition or a split is yet to make, a new id.

const isAddition = (id) => `${id}`.startsWith("+");

class Review {
  #history = [];
  #newIds = 0;

  constructor(data, onChange) {
    Object.assign(this, { data, onChange });
    this.lesions = new Map(data.lesions.map((lesion) => [lesion.label, lesion]));
    this.edits = this.earlier = data.edits.map(({ edit, labels }) => ({ ...edit, ids: labels }));
  }

  get changed() {
    return this.edits !== this.earlier;
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  /** The lesions, then those still to be made. */
  get rows() {
    const parts = (edit) => edit.ids.map((id, part) => ({ id, point_mm: edit.points_mm[part] }));
    const made = this.edits.filter((edit) => edit.makesRows).flatMap(parts);
    return [...this.data.lesions.map((lesion) => ({ id: lesion.label, ...lesion })), ...made];
  }

  /** The rows that the reviewer decides on: not those that regions exclude or that are to be split. */
  get openRows() {
    return this.rows.filter((row) => !row.by_region && !this.isSplit(row.id));
  }

  get countedRows() {
    return this.openRows.filter(({ id }) => !this.isExcluded(id));
  }

  /** The row and those that it is to be merged with. */
  group(id) {
    const ids = new Set([id]);
    for (const member of ids) for (const edit of this.#on([member], "merge")) edit.ids.forEach((other) => ids.add(other));
    return [...ids];
  }

  isSplit(id) {
    return this.edits.some((edit) => edit.whole === id);
  }

  /** Whether the row is, or is to be, one of several merged lesions. */
  isMerged(id) {
    return this.#on([id], "merge").length > 0;
  }

  isExcluded(id) {
    const group = this.group(id);
    if (this.lesions.get(id)?.by_region || this.#on(group, "exclude").length) return true;
    return group.every((member) => this.#isLeftOut(member)) && !this.#on(group, "count").length;
  }

  nameOf(id) {
    return this.#on(this.group(id), "name").at(-1)?.name ?? (this.#isLeftOut(id) ? this.lesions.get(id).name : "");
  }

  name(id, name) {
    this.#replace(this.#on(this.group(id), "name"), name ? [{ ...this.#edit("name", [id]), name }] : []);
  }

  exclude(ids, excluded) {
    const members = ids.flatMap((id) => this.group(id));
    const said = [...this.#on(members, "exclude"), ...this.#on(members, "count")];
    const differing = ids.filter((id) => this.group(id).every((member) => this.#isLeftOut(member)) !== excluded);
    this.#replace(said, differing.map((id) => this.#edit(excluded ? "exclude" : "count", [id])));
  }

  merge(ids) {
    this.#replace([], [this.#edit("merge", ids)]);
  }

  unmerge(id) {
    this.#replace(this.#on(this.group(id), "merge"), []);
  }

  add(pointsMm) {
    const id = `+${++this.#newIds}`;
    this.#replace([], [{ action: "add", points_mm: pointsMm, ids: [id], makesRows: true }]);
    return id;
  }

  /** What was said of the whole would otherwise pass to whichever part held its point. */
  split(id, pointsMm) {
    const ids = pointsMm.map((_, part) => `${id}${String.fromCharCode(97 + part)}`);
    const said = [...this.#on([id], "name"), ...this.#on([id], "exclude")];
    this.#replace(said, [{ action: "split", points_mm: pointsMm, ids, whole: id, makesRows: true }]);
  }

  /** Edits of the rows that it would have made go with it. */
  remove(edit) {
    const dependent = edit.makesRows ? this.edits.filter((other) => other.ids.some((id) => edit.ids.includes(id))) : [];
    this.#replace([edit, ...dependent], []);
  }

  undo() {
    this.#become(this.#history.pop());
  }

  /** The file that `petjoint run --edits` reads. */
  toText() {
    const kept = this.countedRows;
    const keptIds = kept.map(({ id }) => id);
    // An earlier merge that has been removed leaves parts that were seen all the same.
    const parts = this.earlier.filter((edit) => edit.action === "merge" && keptIds.includes(edit.ids[0]));
    const keptMm = [...kept.map((row) => row.point_mm), ...parts.flatMap((edit) => edit.points_mm)];
    const edits = this.edits.map(({ action, points_mm, name }) => ({ action, points_mm, name: name || undefined }));
    const lines = (items) => `[${items.map((item) => "\n  " + JSON.stringify(item))}\n ]`;
    return `{\n "format_version": ${this.data.format_version},\n "edits": ${lines(edits)},\n "kept_mm": ${lines(keptMm)}\n}\n`;
  }

  #isLeftOut(id) {
    return Boolean(this.lesions.get(id)?.left_out) || this.earlier.some((edit) => edit.action === "count" && edit.ids[0] === id);
  }

  #on(ids, action) {
    return this.edits.filter((edit) => edit.action === action && edit.ids.some((id) => ids.includes(id)));
  }

  #edit(action, ids) {
    const rows = this.rows;
    return { action, ids, points_mm: ids.map((id) => rows.find((row) => row.id === id).point_mm) };
  }

  #replace(removed, added) {
    this.#history.push(this.edits);
    this.#become([...this.edits.filter((edit) => !removed.includes(edit)), ...added]);
  }

  #become(edits) {
    this.edits = edits;
    this.onChange();
  }
}
