// A key clicks the control that names it in `aria-keyshortcuts`, unless the user is typing or a dialog is open.

const NAMES = { "+": "Plus", "=": "Plus" };

function chordOf({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const isLetter = /^[a-z]$/i.test(key);
  const held = [(ctrlKey || metaKey) && "Control", altKey && "Alt", shiftKey && isLetter && "Shift"];
  return [...held, NAMES[key] ?? (isLetter ? key.toUpperCase() : key)].filter(Boolean).join("+");
}

export function takeShortcuts() {
  addEventListener("keydown", (event) => {
    if (document.querySelector("dialog[open]") || event.target.matches("textarea, select, input:read-write")) return;
    const controls = [...document.querySelectorAll("[aria-keyshortcuts]")];
    const control = controls.find((each) => each.ariaKeyShortcuts.split(" ").includes(chordOf(event)));
    if (!control?.checkVisibility()) return;
    event.preventDefault();
    if (!event.repeat) control.click();
  });
}
