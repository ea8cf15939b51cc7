// The viewer as a whole: its controls, its cursor and the values there.

class Viewer {
  /** `kindOf` says how to draw a label. `onClick` is given a click's RAS point, its label and whether it is in air,
   * `onBox` the labels in a dragged box, and `onStroke` a stroke's points, the direction of view and the labels crossed. */
  static async open(data, handlers) {
    $("#viewer").hidden = false;
    const viewer = new Viewer(data, await Volumes.unpack(data.volumes), handlers);
    await viewer.planes.attach(data.underlay);
    viewer.#listen();
    viewer.#readControls();
    return viewer;
  }

  constructor(data, volumes, { kindOf, onClick, onBox, onStroke }) {
    const middle = volumes.shape.map((count) => count >> 1);
    const view = { cursor: middle, centre: middle, zoom: 1, pins: [], kindOf };
    Object.assign(this, { data, volumes, view, onClick });
    this.planes = new Planes(volumes, view);
    watchPlanes(this.planes, view, {
      move: (voxel, isDragging) => {
        view.cursor = voxel;
        if (!isDragging && !this.planes.showsCursor()) view.centre = voxel;
        this.draw();
      },
      click: () => this.#clicked(),
      draw: () => this.draw(),
      stroke: (positions, depth) => {
        const along = volumes.affine.slice(0, 3).map((row) => +(row[depth] / volumes.spacing_mm[depth]).toFixed(6));
        onStroke(positions.map((position) => volumes.toWorld(position)), along, labelsAlong(volumes, positions));
      },
    });
    const pick = (voxel) => {
      view.cursor = view.centre = voxel;
      this.#clicked();
    };
    this.projection = new Projection(volumes, view, pick, onBox);
  }

  #listen() {
    if (this.data.underlay) $("#colours").value = "hot";
    $("#viewer").oninput = ({ target }) => {
      if (target.id === "top-slider") $("#top").value = +(this.data.top * 2 ** target.value).toPrecision(2);
      if (target.id === "top" && target.value > 0) $("#top-slider").value = Math.log2(target.value / this.data.top);
      if (target.id === "zoom") this.view.centre = this.view.cursor;
      this.#readControls();
    };
    new ResizeObserver(() => this.draw()).observe($("#panes"));
  }

  #clicked() {
    const { cursor } = this.view;
    if (!this.planes.showsCursor()) this.view.centre = cursor;
    const { volumes } = this;
    this.onClick(volumes.toWorld(cursor), volumes.labelAt(cursor), volumes.images.denoised[volumes.index(cursor)] < volumes.air);
    this.draw();
  }

  #readControls() {
    const colours = $("#colours").value;
    const anatomy = +($("#anatomy")?.value ?? 0);
    Object.assign(this.view, {
      image: $('[name="image"]:checked').value,
      top: $("#top").value > 0 ? +$("#top").value : this.data.top,
      zoom: 2 ** $("#zoom").value,
      angle: +$("#angle").value,
      outlines: $("#outlines").checked,
      light: colours === "inverted" && !this.data.underlay,
      grey: colours === "inverted" || colours === "gray",
      colours,
      anatomy,
    });
    this.draw();
  }

  /** Centres on a RAS point and, if its size is given, zooms so that a lesion of that size is easy to judge. */
  goTo(pointMm, extentMm) {
    this.view.cursor = this.view.centre = this.volumes.toVoxel(pointMm);
    const widthMm = this.volumes.shape[0] * this.volumes.spacing_mm[0];
    if (extentMm) $("#zoom").value = Math.log2(widthMm / (2 * extentMm + 25 * this.data.fwhm_mm));
    this.#readControls();
  }

  labelAt(pointMm) {
    return this.volumes.labelAt(this.volumes.toVoxel(pointMm));
  }

  update(packed) {
    this.volumes.update(packed);
    if (packed.denoised && this.view.image !== "original") this.colouring = null;
    if (packed.labels) this.projecting = null;
    this.draw();
  }

  setTask(pins, isCutting) {
    this.view.isCutting = isCutting;
    $("#marks").classList.toggle("cutting", isCutting);
    this.view.pins = pins.map(({ point_mm, text }) => ({ voxel: this.volumes.toVoxel(point_mm), text }));
    this.draw();
  }

  /** Draws at the next frame, and redoes only the work that the changes call for. */
  draw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { image, top, colours, anatomy, angle } = this.view;
      const [colouring, projecting] = [[image, top, colours, anatomy].join(), [image, top, angle].join()];
      if (colouring !== this.colouring) this.planes.recolour();
      if (projecting !== this.projecting) this.projection.project();
      Object.assign(this, { colouring, projecting });
      this.planes.draw();
      this.projection.draw();
      this.#writeReadout();
    });
  }

  #writeReadout() {
    const { volumes, view } = this;
    const index = volumes.index(view.cursor);
    const values = Object.entries(volumes.images).map(([name, image]) =>
      element("span", {}, `${name} `, element("b", { id: `value-${name}` }, number(image[index]))),
    );
    const averaged = Math.max(...volumes.factors) > 1 ? `, mean of ${volumes.factors.join("×")} voxels` : "";
    $("#readout").replaceChildren(
      element("span", {}, `Cursor (${this.data.unit}${averaged}):`),
      ...values,
      element("span", { id: "position" }, `RAS ${volumes.toWorld(view.cursor).map((mm) => (+mm.toFixed(1)).toFixed(1)).join(", ")} mm`),
    );
  }
}
