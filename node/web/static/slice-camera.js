// Which part of a slice fills the canvas.

const MOST_ZOOM = 8;

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export class SliceCamera {
  zoom = 1;

  /** `point` is the place of interest in the patient. The view is centred on it, as far as the slice reaches. */
  constructor(canvas, point) {
    Object.assign(this, { canvas, point });
  }

  /** From the slice's pixels, which need not be square, to the canvas's. */
  placement({ plane, index }) {
    const { rows, columns, pixel_mm: [downMm, acrossMm] } = plane;
    const { clientWidth, clientHeight } = this.canvas;
    const perMm = this.zoom * Math.min(clientWidth / (columns * acrossMm), clientHeight / (rows * downMm));
    const within = (wanted, size, seen) => (seen >= size ? size / 2 : clamp(wanted, seen / 2, size - seen / 2));
    const wanted = plane.pixelAt(index, this.point);
    const x = within(wanted.x, columns, clientWidth / (perMm * acrossMm));
    const y = within(wanted.y, rows, clientHeight / (perMm * downMm));
    return new DOMMatrix().translate(clientWidth / 2, clientHeight / 2).scale(perMm * acrossMm, perMm * downMm).translate(-x, -y);
  }

  /** The slice's pixel at a point of the canvas. */
  pixelAt(slice, onCanvas) {
    return this.placement(slice).inverse().transformPoint(onCanvas);
  }

  /** Moves the picture by this many of the canvas's pixels. */
  pan(slice, right, down) {
    const centre = { x: this.canvas.clientWidth / 2 - right, y: this.canvas.clientHeight / 2 - down };
    this.point = slice.plane.pointAt(slice.index, this.pixelAt(slice, centre));
  }

  /** If `fixed` is a point of the canvas, what lies there stays there. */
  magnify(slice, factor, fixed) {
    const pixel = fixed && this.pixelAt(slice, fixed);
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    if (!fixed) return;
    const moved = this.placement(slice).transformPoint(pixel);
    this.pan(slice, fixed.x - moved.x, fixed.y - moved.y);
  }
}
