// Draws one slice, which the node has already turned the right way, with the outline of each part.

const HU_BITS = 13;
const AIR_HU = -1024;
const TINT_OPACITY = 0.22;
const REMOVED_COLOUR = "rgb(200, 208, 218)";
export const DOUBT_COLOUR = "rgb(255, 214, 90)";

// For each way that a square's four corners can be inside or out, the pairs of its sides that the outline joins.
const [TOP, RIGHT, BOTTOM, LEFT] = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];
const CROSSINGS = [[], [LEFT, TOP], [TOP, RIGHT], [LEFT, RIGHT], [RIGHT, BOTTOM], [LEFT, TOP, RIGHT, BOTTOM], [TOP, BOTTOM], [LEFT, BOTTOM]];

export const huOf = (pixel) => (pixel % 2 ** HU_BITS) + AIR_HU;
export const colourOf = (segment) => `rgb(${segment.rgb})`;

export class SlicePainter {
  #traced = {};

  /** `parts` maps a part's number to the part, which has its `segment`. */
  constructor(canvas, { segments, doubts }, parts) {
    Object.assign(this, { canvas, segments, doubts, parts });
  }

  /** `removed` is a set of parts, and `marked` a list of those that get a bold outline. */
  paint(slice, placement, { level, width, overlay, removed, marked }) {
    const { canvas } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    const onScreen = new DOMMatrix().scale(devicePixelRatio).multiply(placement);
    context.setTransform(onScreen);
    context.drawImage(this.#shade(slice, this.#palette(level, width, overlay), removed), 0, 0);
    context.resetTransform();
    if (!overlay) return;

    const stroke = (outline, colour, widthPx, dashes = []) => {
      const path = new Path2D();
      path.addPath(outline, onScreen);
      Object.assign(context, { strokeStyle: colour, lineCap: "round", lineWidth: widthPx * devicePixelRatio });
      context.setLineDash(dashes.map((length) => length * devicePixelRatio));
      context.stroke(path);
    };
    if (this.#traced.slice !== slice) this.#traced = { slice, outlines: trace(slice) };
    for (const part of this.parts.values()) {
      const [outline, isMarked] = [this.#traced.outlines.get(part.number), marked.includes(part)];
      if (!outline) continue;
      if (removed.has(part)) stroke(outline, REMOVED_COLOUR, isMarked ? 1.5 : 0.6);
      else stroke(outline, colourOf(part.segment), isMarked ? 3 : 1.5);
    }
    for (const doubt of this.doubts) stroke(ring(slice, doubt), DOUBT_COLOUR, 1.5, [6]);
  }

  #shade({ plane: { rows, columns }, pixels, parts }, palette, removed) {
    if (this.image?.width !== columns || this.image.height !== rows) {
      Object.assign(this, { image: new ImageData(columns, rows), source: new OffscreenCanvas(columns, rows) });
    }
    const keptBits = new Uint16Array(256).fill(2 ** 16 - 1);
    for (const { number } of removed) keptBits[number] = 2 ** HU_BITS - 1;
    const shades = new Uint32Array(this.image.data.buffer);
    for (let at = 0; at < pixels.length; at++) shades[at] = palette[pixels[at] & keptBits[parts[at]]];
    this.source.getContext("2d").putImageData(this.image, 0, 0);
    return this.source;
  }

  /** The colour of each of the 65,536 values that a pixel can have. */
  #palette(level, width, overlay) {
    const key = [level, width, overlay].join();
    if (key === this.paletteKey) return this.palette;
    const colours = new Uint8ClampedArray(4 * 2 ** 16).fill(255);
    const tints = new Map(this.segments.filter((each) => overlay && each.slice_ml).map((each) => [each.label, each.rgb]));
    for (let pixel = 0; pixel < 2 ** 16; pixel++) {
      const grey = 255 * Math.min(1, Math.max(0, (huOf(pixel) - level) / width + 0.5));
      const tint = tints.get(pixel >> HU_BITS);
      for (let channel = 0; channel < 3; channel++) {
        colours[4 * pixel + channel] = tint ? grey + TINT_OPACITY * (tint[channel] - grey) : grey;
      }
    }
    Object.assign(this, { paletteKey: key, palette: new Uint32Array(colours.buffer) });
    return this.palette;
  }
}

/** The circle in which a slice cuts the sphere around a doubtful place. It is empty if the slice misses the sphere. */
function ring({ plane, index }, { at_mm: centre, radius_mm: sphereMm }) {
  const circle = new Path2D();
  const radiusMm = Math.sqrt(sphereMm ** 2 - plane.distanceMm(index, centre) ** 2);
  const [{ x, y }, [downMm, acrossMm]] = [plane.pixelAt(index, centre), plane.pixel_mm];
  if (radiusMm > 0) circle.ellipse(x, y, radiusMm / acrossMm, radiusMm / downMm, 0, 0, 2 * Math.PI);
  return circle;
}

/** Marching squares between the pixels' centres. Gives a path for each part's number. */
function trace({ plane: { rows, columns }, parts }) {
  const paths = new Map();
  const partAt = (x, y) => (x < 0 || y < 0 || x >= columns || y >= rows ? 0 : parts[y * columns + x]);
  for (let y = -1; y < rows; y++) {
    for (let x = -1; x < columns; x++) {
      const a = partAt(x, y), b = partAt(x + 1, y), c = partAt(x + 1, y + 1), d = partAt(x, y + 1);
      if (a === b && b === c && c === d) continue;
      for (const part of new Set([a, b, c, d])) {
        if (!paths.has(part)) paths.set(part, new Path2D());
        const inside = (a === part) + 2 * (b === part) + 4 * (c === part) + 8 * (d === part);
        CROSSINGS[Math.min(inside, 15 - inside)].forEach(([dx, dy], end) =>
          paths.get(part)[end % 2 ? "lineTo" : "moveTo"](x + 0.5 + dx, y + 0.5 + dy),
        );
      }
    }
  }
  return paths;
}
