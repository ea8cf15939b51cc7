// Ties the table, the viewer and the review's buttons together.

const PROMPTS = {
  add: "Click the middle of the missed lesion.",
  mass: "Click the middle of the mass, then the farthest point of its edge.",
  split: "Click the middle of each part, then Done.",
  merge: "Click the lesion to merge with, here or in the table.",
};
const HINT = $("#next").textContent;

const data = JSON.parse($("#data").textContent);
const review = new Review(data, () => begin(null));
const table = new Table(review, (id) => choose(id, true));
let viewer = null;
let chosen = null;
// The edit that clicks are being collected for.
let task = null;
// The edits as they were last saved, and the file's name.
let saved = null;

function show() {
  const row = review.rows.find(({ id }) => id === chosen);
  if (!row) chosen = null;
  table.show(chosen);
  const editable = Boolean(row) && !review.isSplit(chosen) && !row.by_region;
  $("#add").disabled = $("#add-mass").disabled = !viewer;
  $("#split").disabled = !editable || !(review.isMerged(chosen) || (viewer && row.label));
  $("#split").textContent = review.isMerged(chosen) ? "Unmerge" : "Split";
  $("#merge").disabled = !editable || review.isExcluded(chosen);
  $("#undo").disabled = !review.canUndo;
  $("#prompt").hidden = !task;
  $("#prompt span").textContent = PROMPTS[task?.action] ?? "";
  Object.assign($("#finish"), { hidden: task?.action !== "split", disabled: !(task?.points.length > 1) });
  if (task && !viewer) $("#next").textContent = PROMPTS[task.action];
  else if (saved?.edits !== review.edits) $("#next").textContent = HINT;
  else $("#next").replaceChildren("Saved. For the reviewed result, repeat your run with ", element("code", {}, `--edits ${saved.name}`));
  $("#chosen").hidden = !row?.label;
  if (row?.label) showLesion(row);
  const unmade = review.rows.filter(({ label }) => !label).map(({ id, point_mm }) => ({ point_mm, text: id }));
  viewer?.setPins([...unmade, ...(task?.points ?? []).map((point_mm, part) => ({ point_mm, text: String.fromCharCode(97 + part) }))]);
}

function showLesion(lesion) {
  const name = review.nameOf(lesion.label);
  $("#chosen-title").textContent = `Lesion ${lesion.label}${name && ": " + name}`;
  $("#chosen .profiles").replaceChildren(...[0, 1, 2].map((axis) => profileChart(lesion, axis)));
  const volumes = lesion.thresholds.filter(([, ml]) => ml !== null).map(([title, ml]) => `${title}: ${number(ml)}`);
  $("#thresholds").textContent = `mL by threshold, on the original · ${volumes.join(" · ")}`;
}

function choose(id, go) {
  const mergeable = !review.isExcluded(id) && !review.isSplit(id) && !review.group(chosen).includes(id);
  const merging = task?.action === "merge" && mergeable;
  task = null;
  if (merging) review.merge([chosen, id]);
  chosen = id;
  show();
  table.reveal(id);
  const row = review.rows.find((each) => each.id === id);
  if (go) viewer?.goTo(row.point_mm, row.extent_mm);
}

function clickedImage(pointMm, label) {
  if (task?.action === "add" || task?.action === "mass") {
    if (label && !task.points.length) {
      $("#prompt span").textContent = `That is inside lesion ${label}. To give it an outline of its own, use Split.`;
      return;
    }
    task.points.push(pointMm);
    if (task.action === "add" || task.points.length > 1) choose(review.add(task.points), false);
    else show();
  } else if (task?.action === "split") {
    if (label === chosen && !task.points.some((point) => `${point}` === `${pointMm}`)) task.points.push(pointMm);
    show();
    if (label !== chosen) $("#prompt span").textContent = `Click inside the outline of lesion ${chosen}.`;
  } else if (label) choose(label, false);
}

function leaveOut(labels) {
  const ids = labels.filter((id) => !review.isExcluded(id) && !review.isSplit(id));
  if (!ids.length) return;
  review.exclude(ids, true);
  $("#next").textContent = `Left out ${ids.join(", ")}. Undo brings them back.`;
}

function begin(action) {
  task = action && { action, points: [] };
  show();
}

/** A browser renames a second edits.json, and the first would then be replayed in its place. */
function save() {
  const time = new Date().toLocaleString("sv").replace(/[-:]/g, "").replace(" ", "-");
  saved = { edits: review.edits, name: `edits-${time}.json` };
  const href = URL.createObjectURL(new Blob([review.toText()], { type: "application/json" }));
  element("a", { href, download: saved.name }).click();
  show();
}

const kindOf = (label) => (review.isExcluded(label) ? "excluded" : label === chosen ? "chosen" : "counted");

$("#add").onclick = () => begin("add");
$("#add-mass").onclick = () => begin("mass");
$("#merge").onclick = () => begin("merge");
$("#split").onclick = () => (review.isMerged(chosen) ? review.unmerge(chosen) : begin("split"));
$("#cancel").onclick = () => begin(null);
$("#finish").onclick = () => review.split(chosen, task.points);
$("#undo").onclick = () => review.undo();
$("#save").onclick = save;
addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (key === "Escape") begin(null);
  if (ctrlKey || metaKey || target.matches(".name, #top")) return;
  if (key.toLowerCase() === "x") $('.chosen [type="checkbox"]')?.click();
  else $$('[name="image"]')[key - 1]?.click();
});
addEventListener("beforeunload", (event) => review.edits === (saved?.edits ?? review.earlier) || event.preventDefault());

for (const card of $$("#gallery > div")) $(".profiles", card).append(profileChart(review.lesions.get(+card.dataset.label), 0));
$("#desk").style.setProperty("--above", `${Math.min($("#desk").offsetTop, 160)}px`);
show();

try {
  viewer = await Viewer.open(data, kindOf, clickedImage, leaveOut);
} catch (error) {
  console.warn(error);
  $("#viewer").hidden = true;
  $("#no-viewer").hidden = false;
}
const first = data.lesions.find(({ label }) => !review.isExcluded(label));
if (first) choose(first.label, false);
if (first) viewer?.goTo(first.point_mm);
show();
document.body.dataset.viewer = viewer ? "ready" : "absent";
