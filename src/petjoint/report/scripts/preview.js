// What a list of edits makes of the reported lesions, by the rules of lesions/edits/decisions.py. It is worked out
// afresh from the list, which may lack edits that the report was made with and have others.

const DIVIDING = ["split", "cut"];
const keyOf = ({ action, points_mm }) => `${action} ${points_mm}`;
const letter = (index) => String.fromCharCode(97 + index);

class Preview {
  /** Lesions as they are before merges. One that an edit is yet to make has a text as its id. */
  pieces = new Map();
  /** Each edit with the ids of the pieces that it points at or makes. */
  steps = [];
  #ties = [];
  #additions = 0;

  constructor(report, edits) {
    this.lesions = new Map(report.lesions.map((lesion) => [lesion.label, lesion]));
    const owners = this.#readReport(report);
    const reported = new Map(report.edits.map((each) => [keyOf(each.edit), each.pieces.map(({ label }) => label)]));
    for (const edit of edits) {
      const isMade = ["add", ...DIVIDING].includes(edit.action) && reported.has(keyOf(edit));
      const ids = isMade ? reported.get(keyOf(edit)) : this.#follow(edit, owners);
      const isMerge = edit.action === "merge";
      if (isMerge || DIVIDING.includes(edit.action)) this.#ties.push({ ids, time: this.steps.length, isMerge });
      this.steps.push({ edit, ids });
    }
    this.#takeBack(report, edits);
    this.steps.forEach(({ edit, ids }, time) => {
      for (const piece of this.wholeAt(time, ids)) {
        if (edit.action === "name") piece.given = edit.name ?? "";
        if (["exclude", "count"].includes(edit.action)) piece.counts = edit.action === "count";
      }
    });
    this.rows = this.#rows();
  }

  /** Gives the id of the piece at each point that the report knows. */
  #readReport(report) {
    const owners = new Map();
    for (const { edit, pieces } of report.edits)
      pieces.forEach(({ label, row, name, reason }, index) => {
        if (edit.action !== "cut") owners.set(`${edit.points_mm[index]}`, label);
        if (edit.action === "merge" || !this.pieces.has(label)) this.pieces.set(label, { id: label, row, name, reason, point_mm: edit.points_mm[index] });
      });
    const merged = new Set([...this.pieces.values()].filter(({ id, row }) => id !== row).map(({ row }) => row));
    for (const { label, name, reason, point_mm } of report.lesions.filter(({ label }) => !merged.has(label))) {
      this.pieces.set(label, { id: label, row: label, name, reason, ...this.pieces.get(label), point_mm });
      owners.set(`${point_mm}`, label);
    }
    return owners;
  }

  /** The ids that an edit points at, and of the pieces that it is to make. */
  #follow({ action, points_mm, whole_mm }, owners) {
    const make = (id, point_mm, parent) => {
      this.pieces.set(id, { ...parent, id, point_mm, fate: "" });
      owners.set(`${point_mm}`, id);
      return id;
    };
    if (action === "add") return [make(`+${++this.#additions}`, points_mm[0], { name: "", reason: "" })];
    const ids = (action === "merge" ? points_mm : [whole_mm ?? points_mm[0]]).map((point) => owners.get(`${point}`));
    // After an undo, an edit may point where this report has nothing to go by. The server settles that.
    if (ids.includes(undefined)) return [];
    const whole = this.pieces.get(ids[0]);
    if (DIVIDING.includes(action)) whole.fate = action === "cut" ? "to be cut" : "to be split";
    return action === "split" ? [...ids, ...points_mm.map((point, part) => make(whole.id + letter(part), point, whole))] : ids;
  }

  /** Undoes the report's changes of outlines that the list no longer has, and marks the figures that change. */
  #takeBack(report, edits) {
    const full = (edit) => `${keyOf(edit)} ${edit.volume_ml}`;
    const [before, now] = [report.edits.map(({ edit }) => edit), edits].map((list) => new Set(list.map(full)));
    const removed = report.edits.filter(({ edit }) => !now.has(full(edit))).map(({ edit, pieces }) => ({ edit, ids: pieces.map(({ label }) => label) }));
    for (const { edit, ids } of removed) if (DIVIDING.includes(edit.action)) this.#ties.push({ ids, time: Infinity });
    for (const { edit, ids } of [...removed, ...this.steps.filter(({ edit }) => !before.has(full(edit)))])
      for (const piece of this.wholeAt(edits.length, ids.slice(0, 1), false)) {
        if (edit.action === "resize") piece.resized = true;
        if (edit.action === "add" && this.lesions.get(piece.row)?.added) piece.fate = "to be removed";
      }
  }

  /** The pieces that were one lesion with these at that time. */
  wholeAt(now, start, withMerges = true) {
    const holding = this.#ties.filter(({ time, isMerge }) => (isMerge ? withMerges && time < now : time > now));
    const found = new Set(start);
    for (const id of found) for (const { ids } of holding) if (ids.includes(id)) ids.forEach((other) => found.add(other));
    return [...found].map((id) => this.pieces.get(id));
  }

  /** The table's rows: the reported ones, each followed by what is to be made of it, and then additions. */
  #rows() {
    const byRow = new Map([...this.lesions.keys(), undefined].map((label) => [label, []]));
    for (const piece of this.pieces.values()) byRow.get(piece.row).push(piece);
    const rowOf = (id, pieces, lesion) => {
      const group = this.wholeAt(this.steps.length, [pieces[0].id]).sort((a, b) => `${a.id}`.localeCompare(b.id, "en", { numeric: true }));
      const said = group.map(({ counts }) => counts);
      const counts = !said.includes(false) && (said.includes(true) || group.some(({ reason }) => !reason));
      const name = group.find(({ given }) => given !== undefined)?.given ?? group[0].name;
      const { fate, point_mm } = pieces[0];
      return { id, lesion, pieces, group, name, fate, point_mm: lesion?.point_mm ?? point_mm, counts: counts && fate !== "to be removed" };
    };
    return [...byRow].flatMap(([label, pieces]) => {
      const own = pieces.filter(({ id }) => Number.isInteger(id));
      const made = pieces.filter((piece) => !own.includes(piece)).map((piece) => rowOf(piece.id, [piece]));
      if (!own.length) return made;
      const whole = rowOf(label, own, this.lesions.get(label));
      if (own.every((piece) => whole.group.includes(piece))) return [whole, ...made];
      const parts = Map.groupBy(own, (piece) => rowOf(0, [piece]).group[0]);
      const apart = [...parts.values()].map((part, index) => rowOf(`${label}.${index + 1}`, part));
      return [{ ...whole, fate: "to be unmerged" }, ...apart, ...made];
    });
  }

  row(id) {
    return this.rows.find((row) => row.id === id);
  }

  /** The rows that stand for a lesion of the replay. */
  get liveRows() {
    return this.rows.filter(({ fate }) => !fate || fate === "to be cut");
  }

  get keptMm() {
    return this.liveRows.filter(({ counts }) => counts).flatMap(({ pieces }) => pieces.map(({ point_mm }) => point_mm));
  }

  get count() {
    const counted = this.liveRows.filter(({ counts }) => counts);
    return new Set(counted.map(({ group }) => group[0])).size + counted.filter(({ fate }) => fate).length;
  }

  /** A split leaves a sum much as it is, but an addition, a new size or a part on its own has no figures yet. */
  total(column) {
    const changing = new Set([...this.pieces.values()].filter(({ resized, fate }) => resized || fate === "to be removed").map(({ row }) => row));
    let sum = 0;
    for (const [label, rows] of Map.groupBy(this.liveRows, ({ pieces }) => pieces[0].row)) {
      const isKnown = label && !changing.has(label) && rows.every(({ counts }) => counts);
      if (rows.some(({ counts }) => counts)) sum += isKnown ? this.lesions.get(label)[column] : NaN;
    }
    return sum;
  }
}
