// Mouse, pen, finger and wheel over the planes.

const WHEEL_STEP_PX = 60;
const STROKE_STEP_PX = 4;

/** A finger's drag scrolls the page, unless it is to cut. */
function watchPlanes(planes, view, { move, click, draw, stroke }) {
  const [canvas, { volumes }] = [$("#marks"), planes];
  const placeOf = ({ offsetX, offsetY }) => [offsetX, offsetY];
  const moveTo = (plane, event) => move(volumes.nearest(planes.positionAt(plane, placeOf(event))), true);
  let held = null;
  let wheeled = 0;

  canvas.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    held = { plane: planes.planeAt(placeOf(event)), places: [placeOf(event)] };
    if (view.isCutting) view.stroke = held;
    else if (event.pointerType !== "touch") moveTo(held.plane, event);
  };
  canvas.onpointermove = (event) => {
    if (!held || !event.isPrimary) return;
    const [x, y] = held.places.at(-1);
    if (Math.hypot(event.offsetX - x, event.offsetY - y) >= STROKE_STEP_PX) held.places.push(placeOf(event));
    if (view.stroke) draw();
    else if (event.pointerType !== "touch") moveTo(held.plane, event);
  };
  canvas.onpointerup = (event) => {
    if (!held || !event.isPrimary) return;
    const { plane, places } = held;
    if (view.stroke && places.length > 1) return stroke(places.map((place) => planes.positionAt(plane, place)), plane.axes[2]);
    moveTo(plane, event);
    click();
  };
  canvas.onlostpointercapture = () => {
    held = view.stroke = null;
    draw();
  };
  // A wheel's notch is one slice, and a trackpad's many small steps add up to one.
  canvas.onwheel = (event) => {
    if (event.ctrlKey) return;
    event.preventDefault();
    wheeled += event.deltaMode ? event.deltaY * WHEEL_STEP_PX : event.deltaY;
    if (held || Math.abs(wheeled) < WHEEL_STEP_PX) return;
    const depth = planes.planeAt(placeOf(event)).axes[2];
    move(volumes.nearest(view.cursor.map((voxel, axis) => voxel + (axis === depth ? Math.sign(wheeled) : 0))));
    wheeled = 0;
  };
}

/** The labels under a stroke, between its points too. */
function labelsAlong(volumes, positions) {
  return positions.slice(1).flatMap((to, index) => {
    const from = positions[index];
    const steps = Math.ceil(2 * Math.hypot(...to.map((end, axis) => end - from[axis]))) + 1;
    return Array.from({ length: steps }, (_, step) => volumes.labelAt(from.map((start, axis) => start + ((to[axis] - start) * step) / steps)));
  });
}
