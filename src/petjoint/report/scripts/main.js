// Ties the table, the viewer and the review's buttons together.

const PROMPTS = {
  add: "Click the middle of the missed lesion.",
  mass: "Click the middle of the mass, then the farthest point of its edge.",
  split: "Click the middle of each part, then Done.",
  cut: "Draw a stroke across the lesion in any plane. It cuts through all slices.",
  merge: "Click the lesion to merge with, in the table or the images.",
};
const HINT = $("#next").textContent;

const data = JSON.parse($("#data").textContent);
// The folder may be named after the patient, so the page takes its name from the address and stores none.
if (!$("#cohort") && location.pathname.endsWith("/report.html")) {
  // Unlike decodeURIComponent, this takes a name that is not UTF-8.
  const folder = new URLSearchParams(location.pathname.split("/").at(-2).replace(/[+&=]/g, encodeURIComponent)).keys().next().value ?? "";
  $("h1").prepend(`${folder} · `);
  document.title = `${folder} · ${document.title}`;
}
const review = new Review(data, () => {
  tell(HINT);
  keeper.changed();
  begin(null);
});
const keeper = data.served ? new Server(review, tell, adopt) : new Downloads(review, tell);
const table = new Table(review, (id) => choose(id, true));
let viewer = null;
// The volumes that the server sent while the viewer was starting.
const early = {};
let chosen = null;
// The edit that clicks are being collected for.
let task = null;

const chosenRow = () => review.preview.row(chosen);

function tell(message, kind) {
  $("#next").replaceChildren(...[message].flat());
  $("#next").className = kind || "";
}

function prompt(text) {
  $("#prompt span").textContent = text;
}

function show() {
  const row = chosenRow();
  if (!row) chosen = null;
  if (!row && !["add", "mass"].includes(task?.action)) task = null;
  table.show(chosen);
  const isOpen = Boolean(row) && !row.fate;
  const isMerged = isOpen && review.mergesOf(row).length > 0;
  const isOutline = isOpen && Boolean(row.lesion) && row.group.length === 1;
  $("#add").disabled = $("#add-mass").disabled = !viewer;
  $("#split").disabled = !isMerged && !(isOutline && viewer);
  $("#split").textContent = isMerged ? "Unmerge" : "Split";
  $("#cut").disabled = !(isOutline && viewer);
  $("#grow").disabled = $("#shrink").disabled = !isOutline;
  $("#merge").disabled = !isOpen || !row.counts;
  $("#undo").disabled = !review.canUndo;
  $("#prompt").hidden = !task;
  $("#next").hidden = Boolean(task);
  prompt(PROMPTS[task?.action] ?? "");
  Object.assign($("#finish"), { hidden: task?.action !== "split", disabled: !(task?.points.length > 1) });
  $("#chosen").hidden = !row?.lesion;
  if (row?.lesion) showLesion(row);
  const unmade = review.preview.rows.filter(({ lesion }) => !lesion).map(({ id, point_mm }) => ({ point_mm, text: id }));
  viewer?.setTask([...unmade, ...(task?.points ?? []).map((point_mm, part) => ({ point_mm, text: letter(part) }))], task?.action === "cut");
}

function showLesion({ lesion, name }) {
  $("#chosen-title").textContent = `Lesion ${lesion.label}${name && ": " + name}`;
  $("#chosen .profiles").replaceChildren(...[0, 1, 2].map((axis) => profileChart(lesion, axis)));
  const volumes = lesion.thresholds.filter(([, ml]) => ml !== null).map(([title, ml]) => `${title}: ${number(ml)}`);
  $("#thresholds").textContent = volumes.length ? `mL by threshold, on the original · ${volumes.join(" · ")}` : "";
}

function showStills(html, { preview }) {
  if (html) $("#stills").innerHTML = html;
  for (const card of $$("#gallery > div")) $(".profiles", card).append(profileChart(preview.lesions.get(+card.dataset.label), 0));
}

/** Shows the server's answer. The chosen lesion is found again by where it lies. */
function adopt({ report, html }, packed, onAdopted) {
  const pointMm = chosenRow()?.point_mm;
  review.adopt(report);
  onAdopted();
  if (viewer && `${report.volumes.affine} ${report.volumes.shape}` !== `${data.volumes.affine} ${data.volumes.shape}`) return location.reload();
  const parts = element("template", { innerHTML: html }).content;
  $("#notes").replaceWith($("#notes", parts));
  table.adopt($("tbody", parts), $("#summary", parts));
  viewer?.update(packed);
  if (!viewer) Object.assign(early, packed);
  const away = ({ point_mm }) => Math.hypot(...point_mm.map((mm, axis) => mm - pointMm[axis]));
  if (pointMm) chosen = viewer?.labelAt(pointMm) || report.lesions.toSorted((a, b) => away(a) - away(b))[0]?.label;
  show();
}

function choose(id, go) {
  const [before, row] = [chosenRow(), review.preview.row(id)];
  if (!row) return;
  if (task?.action === "merge") {
    if (before.group.includes(row.pieces[0])) return prompt(`That is lesion ${chosen} itself. Click another, or Cancel.`);
    if (row.fate) return prompt(`Lesion ${id} is ${row.fate}. Click another, or Cancel.`);
    if (!row.counts) return prompt(`Lesion ${id} is not counted. Tick it first, or click another.`);
    review.merge([before, row]);
  }
  chosen = id;
  begin(null);
  table.reveal(id);
  if (go) viewer?.goTo(row.point_mm, row.lesion?.extent_mm);
}

function clickedImage(pointMm, label, isAir) {
  if (task?.action === "add" || task?.action === "mass") {
    if (!task.points.length && label && !review.preview.lesions.get(label)?.is_background) return prompt(`That is inside lesion ${label}. To give it an outline of its own, use Split or Cut.`);
    if (!task.points.length && isAir && task.action === "add") return prompt("There is no uptake there. Click the middle of the missed lesion.");
    task.points.push(pointMm);
    if (task.action === "mass" && task.points.length < 2) return show();
    review.add(task.points);
    choose(review.preview.steps.at(-1).ids[0], false);
  } else if (task?.action === "split") {
    if (label !== chosen) return prompt(`Click inside the outline of lesion ${chosen}.`);
    if (!task.points.some((point) => `${point}` === `${pointMm}`)) task.points.push(pointMm);
    show();
  } else if (label && task?.action !== "cut") choose(label, false);
}

function stroked(strokeMm, along, labels) {
  if (labels.includes(chosen)) review.cut(chosenRow(), strokeMm, along);
  else prompt(`The stroke must cross the outline of lesion ${chosen}.`);
}

function leaveOut(labels) {
  const rows = review.preview.rows.filter(({ id, counts, fate }) => labels.includes(id) && counts && !fate);
  review.count(rows, false);
  if (rows.length) tell(`Left out ${rows.map(({ id }) => id).join(", ")}. Undo brings them back.`);
}

function begin(action) {
  task = action && { action, points: [] };
  show();
  if (action && action !== "merge") $("#viewer").scrollIntoView({ block: "nearest" });
}

const kindOf = (label) => (!review.preview.row(label)?.counts ? "excluded" : label === chosen ? "chosen" : "counted");

$("#add").onclick = () => begin("add");
$("#add-mass").onclick = () => begin("mass");
$("#merge").onclick = () => begin("merge");
$("#cut").onclick = () => begin("cut");
$("#split").onclick = () => (review.mergesOf(chosenRow()).length ? review.remove(review.mergesOf(chosenRow())) : begin("split"));
$("#grow").onclick = () => review.resize(chosenRow(), true);
$("#shrink").onclick = () => review.resize(chosenRow(), false);
$("#cancel").onclick = () => begin(null);
$("#finish").onclick = () => review.split(chosenRow(), task.points);
$("#undo").onclick = () => review.undo();
$("#save").onclick = () => {
  if (task?.points.length) return prompt("Finish or cancel this edit first.");
  begin(null);
  keeper.finish();
};
const KEYS = { x: '.chosen [type="checkbox"]', "+": "#grow", "-": "#shrink", c: data.served && "#save" };
addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (key === "escape") {
    $("#edits").open = false;
    begin(null);
  }
  if (event.target.matches(".name, #top, select") || event.altKey) return;
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" || event.shiftKey) return;
    event.preventDefault();
    if (task?.points.pop()) show();
    else review.undo();
  } else if (!event.repeat) (KEYS[key] ? $(KEYS[key]) : $$('[name="image"]')[key - 1])?.click();
});
addEventListener("beforeunload", (event) => (keeper.isSafe && !task?.points.length) || event.preventDefault());

showStills(null, review);
$("#desk").style.setProperty("--above", `${Math.min($("#desk").offsetTop, 190)}px`);
show();
keeper.restore();

try {
  viewer = await Viewer.open(data, { kindOf, onClick: clickedImage, onBox: leaveOut, onStroke: stroked });
  viewer.update(early);
} catch (error) {
  console.warn(error);
  $("#viewer").hidden = true;
  $("#no-viewer").hidden = false;
}
const [largest] = review.preview.rows.filter(({ lesion, counts }) => lesion && counts).sort((a, b) => b.lesion.volume_ml - a.lesion.volume_ml);
if (largest && !chosen) choose(largest.id, false);
if (chosen) viewer?.goTo(chosenRow().point_mm);
show();
document.body.dataset.viewer = viewer ? "ready" : "absent";
