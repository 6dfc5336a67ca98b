// The button that copies the impression, as plain text.

const TOLD_MS = 2000;

/** `navigator.clipboard` does not exist on a page that came by plain HTTP, as a hospital's own pages often do. */
function copy(element) {
  const asPlainText = (event) => {
    event.clipboardData.setData("text/plain", element.textContent);
    event.preventDefault();
  };
  getSelection().selectAllChildren(element);
  document.addEventListener("copy", asPlainText);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", asPlainText);
  if (isCopied) getSelection().removeAllRanges();
  return isCopied;
}

addEventListener("click", ({ target }) => {
  const label = target.closest("#copy-impression")?.querySelector("span");
  if (!label) return;
  label.textContent = copy(document.getElementById("impression")) ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (label.textContent = "Copy"), TOLD_MS);
});
