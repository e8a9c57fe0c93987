// Wraps jupyter-bbox-widget's module, whose text is in `SOURCE`.
const url = URL.createObjectURL(new Blob([SOURCE], { type: "text/javascript" }));
const { default: widget } = await import(url);

function render({ model, el }) {
  // A synchronized trait can reach the kernel late, when it already shows the next image.
  // Messages arrive in order, and each names the image that its rectangles belong to.
  const send = ({ type }) => model.send({ type, path: model.get("path"), rectangles: model.get("bboxes") });
  const destroy = widget.render({ model: { ...model, send, save_changes: () => send({ type: "edit" }) }, el });
  const [skipButton, acceptButton] = el.querySelectorAll("button");
  skipButton.textContent = "Skip (Space)";
  acceptButton.textContent = "Accept (Enter)";
  el.querySelector("img").alt = "The image to label";

  // A held key or a double click must not accept an image that nobody has looked at.
  const ignore = (event) => (event.stopPropagation(), event.preventDefault());
  el.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), true);
  el.addEventListener("click", (event) => event.detail > 1 && ignore(event), true);

  // A Mac's delete key is Backspace.
  el.addEventListener("keyup", ({ key, target }) => {
    if (key === "Backspace") target.dispatchEvent(new KeyboardEvent("keydown", { code: "Delete" }));
  });

  // A drag that leaves the image continues, and ends where the button is released.
  el.addEventListener("mousedown", (start) => {
    const svg = start.target.closest("svg");
    if (!svg) return;
    const drag = new AbortController();
    const forward = (event) => {
      if (event.type === "mouseup") drag.abort();
      if (!svg.contains(event.target)) svg.dispatchEvent(new MouseEvent(event.type, event));
    };
    for (const type of ["mousemove", "mouseup"]) {
      window.addEventListener(type, forward, { capture: true, signal: drag.signal });
    }
  }, true);
  return destroy;
}

export default { render };
