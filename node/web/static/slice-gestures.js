// Turns the wheel, the pointer and the arrow keys into what they mean for the slices.

const STEPS = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, PageUp: -10, PageDown: 10 };
const PANS = { ArrowUp: [0, 40], ArrowDown: [0, -40], ArrowLeft: [40, 0], ArrowRight: [-40, 0] };
const WHEEL_NOTCH_PX = 40;
const DOUBLING_PX = 200;
const DRAG_PX = 4;

export function listenToGestures(viewer, canvas, signal, { step, pan, magnify, point, pick }) {
  const onCanvas = ({ offsetX: x, offsetY: y }) => ({ x, y });
  let [wheelPx, held, isDrag] = [0, null, false];

  /** Keys work while the viewer has the focus or the pointer, and otherwise scroll the page as ever. */
  function press(event) {
    const { key, target, shiftKey } = event;
    if (event.altKey || event.ctrlKey || event.metaKey || target.closest("dialog")) return;
    if (!viewer.matches(":hover, :focus-within")) return;
    const choosesOption = target.type === "radio" && key in PANS && !canvas.matches(":hover");
    if (choosesOption || !(key in (shiftKey ? PANS : STEPS))) return;
    event.preventDefault();
    if (shiftKey) pan(...PANS[key]);
    else step(STEPS[key]);
  }

  /** One slice for a mouse's notch, however far the system makes that, and for as much of a touchpad's glide. */
  function roll(event) {
    event.preventDefault();
    const deltaPx = event.deltaY * (event.deltaMode ? WHEEL_NOTCH_PX : 1);
    if (event.ctrlKey) return magnify(2 ** (-deltaPx / DOUBLING_PX), onCanvas(event));
    wheelPx += deltaPx;
    if (Math.abs(wheelPx) < WHEEL_NOTCH_PX) return;
    step(Math.sign(wheelPx));
    wheelPx = 0;
  }

  function move(event) {
    const at = onCanvas(event);
    if (held && event.buttons && (isDrag ||= Math.hypot(at.x - held.x, at.y - held.y) > DRAG_PX)) {
      pan(at.x - held.x, at.y - held.y);
      held = at;
    }
    point(at);
  }

  addEventListener("keydown", press, { signal });
  canvas.addEventListener("wheel", roll, { passive: false });
  canvas.addEventListener("pointerdown", (event) => ([held, isDrag] = [onCanvas(event), false]));
  canvas.addEventListener("pointermove", move);
  canvas.addEventListener("pointerleave", () => point((held = null)));
  // The second click of a double click would undo the first.
  canvas.addEventListener("click", (event) => isDrag || event.detail > 1 || pick(onCanvas(event)));
}
