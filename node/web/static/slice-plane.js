// The geometry of one plane's slices. Points are in the patient, in millimetres. In a slice, pixel 0 spans 0 to 1.

const dot = (one, other) => one.reduce((sum, value, axis) => sum + value * other[axis], 0);
const cross = ([a, b, c], [d, e, f]) => [b * f - c * e, c * d - a * f, a * e - b * d];

export class SlicePlane {
  /** `guide` is one of the `planes` that the node describes. */
  constructor(name, guide) {
    Object.assign(this, guide, { name });
    const normal = cross(guide.right_mm, guide.down_mm);
    this.normal = normal.map((value) => value / Math.hypot(...normal));
  }

  distanceMm(index, point) {
    return Math.abs(dot(this.#fromOrigin(index, point), this.normal));
  }

  nearestSlice(point) {
    const distancesMm = this.origins_mm.map((_, index) => this.distanceMm(index, point));
    return distancesMm.indexOf(Math.min(...distancesMm));
  }

  pixelAt(index, point) {
    const along = (step) => dot(this.#fromOrigin(index, point), step) / dot(step, step) + 0.5;
    return { x: along(this.right_mm), y: along(this.down_mm) };
  }

  pointAt(index, { x, y }) {
    return this.origins_mm[index].map((origin, axis) => origin + (x - 0.5) * this.right_mm[axis] + (y - 0.5) * this.down_mm[axis]);
  }

  #fromOrigin(index, point) {
    return point.map((value, axis) => value - this.origins_mm[index][axis]);
  }
}
