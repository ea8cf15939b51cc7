// A click in a coronal slice gives the option for PERCIST's reference, unless compare would refuse it.
{
  const { slices, radii_mm, scans } = JSON.parse(document.getElementById("picker").textContent);
  const [slice, depth, organ, point, chosen, option, refusal] =
    ["slice", "depth", "organ", "point", "chosen", "option", "refusal"].map((id) => document.getElementById(id));
  let shown, place;

  function holds(across, front, up) {
    const [radius, half] = radii_mm[organ.value];
    if (organ.value === "liver") return Math.hypot(across, front, up) <= radius;
    return Math.hypot(across, front) <= radius && Math.abs(up) <= half;
  }

  function faultIn(scan, mm) {
    const centre = scan.to_voxels.map(([x, y, z, offset]) => x * mm[0] + y * mm[1] + z * mm[2] + offset);
    const reaches = (voxel) => holds(...voxel.map((index, axis) => (index - centre[axis]) * scan.spacing_mm[axis]));
    const nearest = centre.map(Math.round);
    const leaves = scan.shape.some((length, axis) =>
      [Math.min(nearest[axis], -1), Math.max(nearest[axis], length)].some((index) => reaches(nearest.with(axis, index))));
    if (leaves) return `It is not wholly inside the ${scan.title} scan.`;
    const touched = scan.columns.find(([x, y, first, last]) => reaches([x, y, Math.min(Math.max(nearest[2], first), last)]));
    return touched && `It touches lesion ${scan.numbers[touched[4]]} in the ${scan.title} scan.`;
  }

  // Everything follows from the controls, which the browser may set back without an event.
  function draw() {
    if (shown !== slices[depth.value]) place = undefined;
    shown = slices[depth.value];
    slice.src = shown.uri;
    point.hidden = chosen.hidden = refusal.hidden = true;
    if (!place) return;
    const mm = shown.to_mm.map(([x, y, offset]) => Math.round(x * place[0] + y * place[1] + offset));
    const fault = scans.map((scan) => faultIn(scan, mm)).find(Boolean);
    const [width, height] = radii_mm[organ.value].map((radius, axis) => `${(200 * radius) / shown.size_mm[axis]}%`);
    Object.assign(point.style, { left: `${100 * place[0]}%`, top: `${100 * place[1]}%`, width, height });
    point.className = `${organ.value} ${fault ? "refused" : ""}`;
    option.textContent = `--${organ.value} ${mm.join(",")}`;
    refusal.textContent = `${fault} Choose another point.`;
    point.hidden = (fault ? refusal : chosen).hidden = false;
  }

  slice.onclick = (click) => {
    place = [click.offsetX / slice.width, click.offsetY / slice.height];
    draw();
  };
  depth.oninput = organ.onchange = window.onpageshow = draw;
  draw();
}
