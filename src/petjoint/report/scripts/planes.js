// The three planes. NiiVue draws the slices, in millimetres from the first voxel; outlines go on a canvas above.

// In NiiVue's order, with the axes that run across and up, the one looked along, and the share of the canvas.
const PLANES = [
  { title: "Axial", axes: [0, 1, 2], sides: "RL", position: [0, 0, 1, 0.5] },
  { title: "Coronal", axes: [0, 2, 1], sides: "RL", position: [0, 0.5, 0.5, 0.5] },
  { title: "Sagittal", axes: [1, 2, 0], sides: "AP", position: [0.5, 0.5, 0.5, 0.5] },
];
const NIFTI_UINT8 = 2;
const NIFTI_FLOAT32 = 16;

class Planes {
  constructor(volumes, view) {
    Object.assign(this, { volumes, view });
    this.niivue = new niivue.Niivue({
      isRadiologicalConvention: true,
      sagittalNoseLeft: true,
      isOrientationTextVisible: false,
      crosshairWidth: 0,
      dragAndDropEnabled: false,
      viewModeHotKey: "",
      clipPlaneHotKey: "",
      loadingText: "",
      logLevel: "error",
    });
    // NiiVue would fit the whole volume in each tile. These two make it fill the tile with our field of view.
    this.niivue.calculateWidthHeight = (type, scale, width, height) => [width, height];
    const wholeField = this.niivue.screenFieldOfViewExtendedVox.bind(this.niivue);
    this.niivue.screenFieldOfViewExtendedVox = (type) => {
      const field = wholeField(type);
      const { centreMm, sizeMm } = this.#field(PLANES[type]);
      for (const side of [0, 1]) {
        const middle = (field.mnMM[side] + field.mxMM[side] - this.#extentMm(PLANES[type].axes[side])) / 2 + centreMm[side];
        [field.mnMM[side], field.mxMM[side], field.fovMM[side]] = [middle - sizeMm[side] / 2, middle + sizeMm[side] / 2, sizeMm[side]];
      }
      return field;
    };
  }

  async attach(underlay) {
    const viewer = this.niivue;
    await viewer.attachToCanvas($("#slices"), false);
    viewer.addColormap("inverted", { R: [255, 0], G: [255, 0], B: [255, 0], A: [255, 255], I: [0, 255] });
    viewer.setCustomLayout(PLANES.map(({ position }, sliceType) => ({ sliceType, position })));
    if (underlay) {
      const anatomy = await this.#layer(underlay.shape, NIFTI_UINT8, await unpackUnderlay(underlay));
      viewer.addVolume(Object.assign(anatomy, { cal_min: 0, cal_max: 255 }));
    }
    this.pet = await this.#layer(this.volumes.shape, NIFTI_FLOAT32, this.volumes.images.original);
    viewer.addVolume(this.pet);
  }

  #layer(shape, type, values) {
    const [x, y, z] = shape.map((count, axis) => this.#extentMm(axis) / count);
    const affine = [x, 0, 0, x / 2, 0, y, 0, y / 2, 0, 0, z, z / 2, 0, 0, 0, 1];
    const file = niivue.NVImage.createNiftiArray(shape, [x, y, z], affine, type, values);
    return niivue.NVImage.loadFromUrl({ url: file.buffer, name: "layer.nii" });
  }

  #extentMm(axis) {
    return this.volumes.shape[axis] * this.volumes.spacing_mm[axis];
  }

  /** A plane's rectangle on the canvas and the part of the volume in it.
   * At zoom 1 the body's width fits, and from 2 all planes have one scale. */
  #field({ axes, position }) {
    const { clientWidth, clientHeight } = $("#slices");
    const rectangle = position.map((share, side) => share * (side % 2 ? clientHeight : clientWidth));
    const axial = Math.max(this.#extentMm(0) / clientWidth, (2 * this.#extentMm(1)) / clientHeight) / this.view.zoom;
    const mmPerPixel = Math.max(axial, this.#extentMm(0) / rectangle[2] / this.view.zoom ** 2);
    const sizeMm = [rectangle[2] * mmPerPixel, rectangle[3] * mmPerPixel];
    const centreMm = sizeMm.map((size, side) => {
      const [axis, extent] = [axes[side], this.#extentMm(axes[side])];
      const wanted = (this.view.centre[axis] + 0.5) * this.volumes.spacing_mm[axis];
      return size >= extent ? extent / 2 : clamp(wanted, size / 2, extent - size / 2);
    });
    return { rectangle, mmPerPixel, sizeMm, centreMm };
  }

  #place(field, axes, position) {
    return position.map((value, side) => {
      const offsetMm = (value + 0.5) * this.volumes.spacing_mm[axes[side]] - field.centreMm[side];
      return field.rectangle[side] + field.rectangle[side + 2] / 2 - offsetMm / field.mmPerPixel;
    });
  }

  planeAt([x, y]) {
    const { clientWidth, clientHeight } = $("#slices");
    return PLANES[y < clientHeight / 2 ? 0 : x < clientWidth / 2 ? 1 : 2];
  }

  /** The position in voxels of a place on the canvas, in a plane's slice. */
  positionAt(plane, place) {
    const { rectangle, mmPerPixel, centreMm } = this.#field(plane);
    const position = [...this.view.cursor];
    place.forEach((pixel, side) => {
      const mm = centreMm[side] + (rectangle[side] + rectangle[side + 2] / 2 - pixel) * mmPerPixel;
      position[plane.axes[side]] = mm / this.volumes.spacing_mm[plane.axes[side]] - 0.5;
    });
    return position;
  }

  /** Whether every plane has the cursor in sight. */
  showsCursor() {
    return PLANES.every((plane) => {
      const { centreMm, sizeMm } = this.#field(plane);
      const cursorMm = (side) => (this.view.cursor[plane.axes[side]] + 0.5) * this.volumes.spacing_mm[plane.axes[side]];
      return [0, 1].every((side) => Math.abs(cursorMm(side) - centreMm[side]) <= sizeMm[side] / 2);
    });
  }

  /** Sends the image, its window and its colours to the graphics card. */
  recolour() {
    const { image, top, colours, anatomy } = this.view;
    Object.assign(this.pet, { img: this.volumes.images[image], colormap: colours, opacity: 1 - anatomy });
    // A new colour map resets the window, so that comes second. NiiVue cannot draw a very narrow one.
    this.pet.hdr.scl_slope = 1 / top;
    Object.assign(this.pet, { cal_min: 0, cal_max: 1 });
    this.niivue.opts.backColor = this.view.light ? [1, 1, 1, 1] : [0, 0, 0, 1];
    this.niivue.updateGLVolume();
    this.slices = null;
  }

  draw() {
    const { volumes, view } = this;
    this.niivue.scene.crosshairPos = Float32Array.from(view.cursor, (voxel, axis) => (voxel + 0.5) / volumes.shape[axis]);
    // Most redraws change only the outlines, and without a graphics card the slices are slow.
    const slices = [view.cursor, view.centre, view.zoom, $("#slices").clientWidth, $("#slices").clientHeight].join();
    if (slices !== this.slices) this.niivue.drawScene();
    this.slices = slices;
    const context = freshContext($("#marks"));
    const strides = [1, volumes.shape[0], volumes.shape[0] * volumes.shape[1]];
    for (const plane of PLANES) {
      const [across, up, depth] = plane.axes;
      const field = this.#field(plane);
      const place = (u, v) => this.#place(field, plane.axes, [u, v]);
      const frame = new Path2D();
      frame.rect(...field.rectangle);
      context.save();
      context.clip(frame);
      const labelAt = (u, v) => volumes.labels[u * strides[across] + v * strides[up] + view.cursor[depth] * strides[depth]];
      if (view.outlines) drawOutlines(context, [volumes.shape[across], volumes.shape[up]], labelAt, place, field.rectangle, view.kindOf, view.grey ? COLOURS : COLOURS_ON_COLOUR);
      for (const { voxel, text } of view.pins)
        if (Math.abs(voxel[depth] - view.cursor[depth]) <= 1) drawPin(context, place(voxel[across], voxel[up]), text);
      if (view.stroke?.plane === plane) drawStroke(context, view.stroke.places);
      drawCursor(context, place(view.cursor[across], view.cursor[up]));
      drawCaption(context, field.rectangle, plane.title, plane.sides, view.light ? "#14629e" : "#9fd0f7");
      Object.assign(context, { strokeStyle: "#8888", lineWidth: 1 });
      context.stroke(frame);
      context.restore();
    }
  }
}
