// Unpacks what report/volumes.py and report/underlay.py packed. Arrays run fastest along x, as in NIfTI.

class Volumes {
  static async unpack(header) {
    const volumes = Object.assign(new Volumes(), header, { images: {} });
    volumes.update(await Volumes.inflate(Object.fromEntries($$("[data-packed]").map((part) => [part.dataset.packed, part.textContent]))));
    return volumes;
  }

  static async inflate(texts) {
    const inflate = async ([name, text]) => {
      const packed = await fetch("data:;base64," + text);
      const inflated = new Response(packed.body.pipeThrough(new DecompressionStream("deflate")));
      return [name, new Uint8Array(await inflated.arrayBuffer())];
    };
    return Object.fromEntries(await Promise.all(Object.entries(texts).map(inflate)));
  }

  /** Takes whichever volumes are given. The corrected one is packed as a change to the denoised. */
  update(packed) {
    const [original, denoised, change, labels] = ["original", "denoised", "corrected", "labels"].map((name) => packed[name] && this.#codes(packed[name]));
    const valueOf = Float32Array.from({ length: 1 << 16 }, (_, code) => Math.sinh(((code << 16) >> 16) * this.step) * this.level);
    const values = (codes, changes) => {
      const decoded = new Float32Array(codes.length);
      for (let index = 0; index < codes.length; index++) decoded[index] = valueOf[(codes[index] + (changes ? changes[index] : 0)) & 0xffff];
      return decoded;
    };
    if (original) this.images.original = values(original);
    if (denoised) Object.assign(this.images, { denoised: values(denoised), corrected: values(denoised, change) });
    this.labels = labels ?? this.labels;
  }

  #codes(bytes) {
    const [nx, ny, nz] = this.shape;
    const codes = new Uint16Array(nx * ny * nz);
    for (let x = 0, from = 0, code = 0; x < nx; x++)
      for (let y = 0; y < ny; y++)
        for (let z = 0; z < nz; z++, from++) {
          const folded = bytes[from] | (bytes[from + codes.length] << 8);
          codes[x + nx * (y + ny * z)] = code = (code + ((folded >> 1) ^ -(folded & 1))) & 0xffff;
        }
    return codes;
  }

  index([x, y, z]) {
    return x + this.shape[0] * (y + this.shape[1] * z);
  }

  labelAt(position) {
    return this.labels[this.index(this.nearest(position))];
  }

  toWorld(voxel) {
    return this.affine.slice(0, 3).map((row) => +(row[0] * voxel[0] + row[1] * voxel[1] + row[2] * voxel[2] + row[3]).toFixed(3));
  }

  toVoxel([x, y, z]) {
    const toWorld = new DOMMatrix([0, 1, 2, 3].flatMap((column) => this.affine.map((row) => row[column])));
    const point = toWorld.inverse().transformPoint({ x, y, z });
    return this.nearest([point.x, point.y, point.z]);
  }

  nearest(position) {
    return position.map((value, axis) => clamp(Math.round(value), 0, this.shape[axis] - 1));
  }
}

async function unpackUnderlay({ shape: [nx, ny, nz], uri }) {
  const sheet = element("img", { src: uri });
  await sheet.decode();
  const context = element("canvas", { width: sheet.width, height: sheet.height }).getContext("2d", { willReadFrequently: true });
  context.drawImage(sheet, 0, 0);
  const columns = sheet.width / nx;
  const greys = new Uint8Array(nx * ny * nz);
  for (let z = 0; z < nz; z++) {
    const pixels = context.getImageData((z % columns) * nx, Math.floor(z / columns) * ny, nx, ny).data;
    for (let pixel = 0; pixel < nx * ny; pixel++) greys[z * nx * ny + pixel] = pixels[4 * pixel];
  }
  return greys;
}
