// The maximum intensity projection, which turns about the body's long axis.
// A click picks the hottest voxel under it, and a drag picks the lesions in a box. A finger's drag scrolls the page.

const TURNED_SIDES = { 0: "RL", 90: "AP", 180: "LR", "-180": "LR", "-90": "PA" };
const LEAST_DRAG_PX = 6;

class Projection {
  constructor(volumes, view, onPick, onBox) {
    Object.assign(this, { volumes, view, canvas: $("#projection canvas"), stepMm: Math.max(...volumes.spacing_mm.slice(0, 2)) });
    this.canvas.onpointerdown = ({ button, pointerId, pointerType, offsetX, offsetY }) => {
      if (button) return;
      this.canvas.setPointerCapture(pointerId);
      this.drag = { from: [offsetX, offsetY], isTouch: pointerType === "touch" };
    };
    this.canvas.onpointermove = ({ offsetX, offsetY }) => {
      if (!this.drag) return;
      const [x, y] = this.drag.from;
      this.drag.to = Math.hypot(offsetX - x, offsetY - y) > LEAST_DRAG_PX ? [offsetX, offsetY] : null;
      if (this.drag.to && this.drag.isTouch) this.drag = null;
      this.draw();
    };
    this.canvas.onpointerup = () => {
      if (!this.drag) return;
      if (this.drag.to) return onBox(this.#labelsBetween(this.#gridAt(this.drag.from), this.#gridAt(this.drag.to)));
      const [u, z] = this.#gridAt(this.drag.from);
      const source = u >= 0 && u < this.columns ? this.sources[u + z * this.columns] : -1;
      if (source >= 0) onPick([source % volumes.shape[0], Math.floor(source / volumes.shape[0]), z]);
    };
    this.canvas.onlostpointercapture = () => {
      this.drag = null;
      this.draw();
    };
  }

  /** The column and the slice at a place on the canvas. */
  #gridAt([x, y]) {
    const { left, top, width, height } = this.frame;
    return [(1 - (x - left) / width) * this.columns, (1 - (y - top) / height) * this.volumes.shape[2]].map(Math.floor);
  }

  /** The lesions with most of their voxels between two corners, at any depth. */
  #labelsBetween([u1, z1], [u2, z2]) {
    const { columnOf, volumes } = this;
    const surplus = [];
    volumes.labels.forEach((label, index) => {
      if (!label) return;
      const [u, z] = [columnOf[index % columnOf.length], Math.floor(index / columnOf.length)];
      surplus[label] = (surplus[label] ?? 0) + ((u - u1) * (u - u2) <= 0 && (z - z1) * (z - z2) <= 0 ? 1 : -1);
    });
    return surplus.flatMap((count, label) => (count > 0 ? [label] : []));
  }

  /** The position across the projection, in its columns from the middle. */
  #across(x, y) {
    const { shape, spacing_mm } = this.volumes;
    const angle = (this.view.angle * Math.PI) / 180;
    const [xMm, yMm] = [x, y].map((voxel, axis) => (voxel - (shape[axis] - 1) / 2) * spacing_mm[axis]);
    return (xMm * Math.cos(angle) + yMm * Math.sin(angle)) / this.stepMm;
  }

  project() {
    const [nx, ny, nz] = this.volumes.shape;
    const [values, labels] = [this.volumes.images[this.view.image], this.volumes.labels];
    const columns = (this.columns = Math.round(2 * Math.max(Math.abs(this.#across(0, 0)), Math.abs(this.#across(nx - 1, 0)))) + 1);
    const columnOf = (this.columnOf = Int32Array.from({ length: nx * ny }, (_, at) =>
      clamp(Math.round(this.#across(at % nx, Math.floor(at / nx)) + (columns - 1) / 2), 0, columns - 1),
    ));
    const highest = new Float32Array(columns * nz).fill(-Infinity);
    const sources = (this.sources = new Int32Array(columns * nz).fill(-1));
    const labelled = (this.labelled = []);
    for (let z = 0, index = 0; z < nz; z++)
      for (let at = 0; at < nx * ny; at++, index++) {
        const pixel = z * columns + columnOf[at];
        if (values[index] > highest[pixel]) {
          highest[pixel] = values[index];
          sources[pixel] = at;
        }
        if (labels[index]) labelled.push([pixel, labels[index]]);
      }
    const pixels = new ImageData(columns, nz);
    highest.forEach((value, pixel) => {
      const grey = 255 * (1 - value / this.view.top);
      pixels.data.set([grey, grey, grey, 255], 4 * (highest.length - 1 - pixel));
    });
    this.picture = element("canvas", { width: columns, height: nz });
    this.picture.getContext("2d").putImageData(pixels, 0, 0);
  }

  /** The label at each pixel. What counts is never hidden behind what does not, and higher labels are the smaller. */
  #flatLabels() {
    const ranks = new Int32Array(this.sources.length);
    const lifts = [];
    for (const [pixel, label] of this.labelled) {
      lifts[label] ??= this.view.kindOf(label) === "excluded" ? 0 : 1 << 16;
      ranks[pixel] = Math.max(ranks[pixel], lifts[label] + label);
    }
    return Uint16Array.from(ranks);
  }

  draw() {
    const { canvas, columns, view } = this;
    const [rows, rowMm] = [this.volumes.shape[2], this.volumes.spacing_mm[2]];
    const scale = Math.min(canvas.clientWidth / (columns * this.stepMm), (canvas.clientHeight - 50) / (rows * rowMm));
    const [width, height] = [columns * this.stepMm * scale, rows * rowMm * scale];
    const [left, top] = [(canvas.clientWidth - width) / 2, (canvas.clientHeight - height) / 2];
    this.frame = { left, top, width, height };
    const place = (u, z) => [left + width * (1 - (u + 0.5) / columns), top + height * (1 - (z + 0.5) / rows)];
    const placeVoxel = ([x, y, z]) => place(this.#across(x, y) + (columns - 1) / 2, z);
    const context = freshContext(canvas);
    context.imageSmoothingQuality = "high";
    context.drawImage(this.picture, left, top, width, height);
    const labels = this.#flatLabels();
    if (view.outlines) drawOutlines(context, [columns, rows], (u, z) => labels[u + z * columns], place, [0, 0, canvas.clientWidth, canvas.clientHeight], view.kindOf);
    for (const { voxel, text } of view.pins) drawPin(context, placeVoxel(voxel), text);
    drawCursor(context, placeVoxel(view.cursor));
    if (this.drag?.to) {
      const { from, to } = this.drag;
      context.fillStyle = `${COLOURS.excluded}44`;
      context.fillRect(...from, to[0] - from[0], to[1] - from[1]);
    }
    drawCaption(context, [0, 0, canvas.clientWidth, canvas.clientHeight], "Projection", TURNED_SIDES[view.angle] ?? "", "#14629e");
  }
}
