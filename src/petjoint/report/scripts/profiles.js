// Uptake along a line through a lesion, before and after. The band is its outline.

const PROFILE_AXES = ["right to left", "back to front", "feet to head"];

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function profileChart({ profiles }, axis) {
  const series = ["original", "denoised", "corrected"];
  const profile = profiles[axis];
  const highest = Math.max(...series.flatMap((name) => profile[name]), Number.MIN_VALUE);
  const [left, right, top, bottom] = [32, 176, 6, 96];
  const count = profile.original.length;
  // As in the pictures, the patient's right is on the left.
  const x = (sample) => left + ((right - left) * (axis ? sample + 0.5 : count - sample - 0.5)) / count;
  const y = (value) => bottom - ((bottom - top) * Math.max(value, 0)) / highest;
  const band = profile.inside.map((sample) => `M${x(sample - 0.5)} ${top}H${x(sample + 0.5)}V${bottom}H${x(sample - 0.5)}z`);
  const distance = (sample) => svg("text", { x: x(sample), y: bottom + 11 }, +(profile.start_mm + sample * profile.step_mm).toPrecision(2));
  return svg(
    "svg",
    { class: "chart", viewBox: "0 0 184 122", role: "img", "aria-label": `Profile from ${PROFILE_AXES[axis]}` },
    svg("path", { class: "band", d: band.join("") }),
    svg("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }),
    ...series.map((name) => svg("polyline", { class: name, points: profile[name].map((value, sample) => [x(sample), y(value)]).join(" ") })),
    ...[0, highest / 2, highest].map((value) => svg("text", { class: "end", x: left - 3, y: y(value) + 3 }, number(value, 2))),
    distance(0),
    distance(count - 1),
    svg("text", { x: (left + right) / 2, y: bottom + 23 }, `mm, ${PROFILE_AXES[axis]}`),
  );
}
