/** Makes an element. A child that is a string stays text. */
export function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}
