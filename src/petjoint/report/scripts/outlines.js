// What is drawn over the slices and the projection alike.

const COLOURS = { counted: "#e6391e", excluded: "#1e88e5", chosen: "#00a651", cursor: "#e09a00" };
// Red is lost on a hot colour map.
const COLOURS_ON_COLOUR = { counted: "#22e0ff", excluded: "#9a9ab8", chosen: "#19e06e" };
// Any closer, two numbers read as one.
const NUMBER_GAP_PX = 12;

/** Outlines and numbers the labels of a grid. `place` takes a grid position to the canvas. */
function drawOutlines(context, [columns, rows], labelAt, place, frame, kindOf, colours = COLOURS) {
  const found = new Map();
  const at = (u, v) => (u < 0 || v < 0 || u >= columns || v >= rows ? 0 : labelAt(u, v));
  for (let v = 0; v < rows; v++)
    for (let u = 0; u < columns; u++) {
      const label = labelAt(u, v);
      if (!label) continue;
      if (!found.has(label)) found.set(label, { path: new Path2D() });
      const outline = found.get(label);
      for (const [du, dv] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
        if (at(u + du, v + dv) === label) continue;
        outline.path.moveTo(...place(u + (du + dv) / 2, v + (dv + du) / 2));
        outline.path.lineTo(...place(u + (du - dv) / 2, v + (dv - du) / 2));
      }
      if (outline.row !== v) Object.assign(outline, { row: v, corner: place(u - 0.5, v + 0.5) });
    }
  const voxelPx = Math.abs(place(1, 0)[0] - place(0, 0)[0]);
  Object.assign(context, { lineWidth: clamp(voxelPx / 3, 0.8, 1.6), lineCap: "round" });
  const rank = (label) => ["chosen", "counted", "excluded"].indexOf(kindOf(label));
  const ranked = [...found].sort(([a], [b]) => rank(a) - rank(b) || a - b);
  for (const [label, { path }] of ranked.toReversed()) {
    context.strokeStyle = colours[kindOf(label)];
    context.stroke(path);
  }
  // A number takes the first free place around its outline's corner, if there is one.
  const written = [];
  const isFree = ([x, y, width]) => written.every(([u, v, taken]) => x > u + taken + NUMBER_GAP_PX || u > x + width + NUMBER_GAP_PX || Math.abs(v - y) > 13);
  const isInside = ([x, y, width]) => x > frame[0] && x + width < frame[0] + frame[2] && y - 10 > frame[1] && y < frame[1] + frame[3];
  for (const [label, { corner: [x, y] }] of ranked) {
    const { width } = context.measureText(label);
    const box = [[x + 2, y - 3], [x - width - 8, y - 3], [x + 4, y + 11], [x - width - 8, y + 11]].map((at) => [...at, width]).find((each) => isInside(each) && isFree(each));
    if (!box) continue;
    written.push(box);
    drawTag(context, label, box.slice(0, 2), colours[kindOf(label)], colours === COLOURS ? "white" : "black");
  }
}

function drawStroke(context, places) {
  Object.assign(context, { strokeStyle: COLOURS.cursor, lineWidth: 2 });
  context.stroke(new Path2D(`M${places.join("L")}`));
}

/** A halo keeps the text legible over uptake and over outlines. */
function drawTag(context, text, position, colour, halo) {
  Object.assign(context, { fillStyle: colour, strokeStyle: halo, lineWidth: 3, lineJoin: "round", textAlign: "left" });
  context.strokeText(text, ...position);
  context.fillText(text, ...position);
}

/** The gap in the middle leaves the lesion clear. */
function drawCursor(context, [x, y]) {
  Object.assign(context, { strokeStyle: COLOURS.cursor, lineWidth: 1.2 });
  context.stroke(new Path2D(`M${x - 26} ${y}h16m20 0h16M${x} ${y - 26}v16m0 20v16`));
}

function drawPin(context, [x, y], text) {
  drawTag(context, text, [x + 6, y - 5], COLOURS.chosen, "white");
  context.fill(new Path2D(`M${x - 4} ${y}a4 4 0 1 0 8 0a4 4 0 1 0 -8 0`));
}

/** Names a pane, and the directions at its left and right. */
function drawCaption(context, [left, top, width, height], title, sides, colour) {
  Object.assign(context, { fillStyle: colour, textAlign: "left" });
  context.fillText(title, left + 6, top + 16);
  context.fillText(sides[0] ?? "", left + 6, top + height / 2);
  context.textAlign = "right";
  context.fillText(sides[1] ?? "", left + width - 6, top + height / 2);
}
