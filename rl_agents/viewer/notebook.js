// The browser's half of notebook.py. It shows the frames and controls that the kernel sends, and passes back what
// the user does. It asks for one frame at a time, and for none while the picture is still or out of sight.

const KEYS = {
  " ": "space", ArrowUp: "up", ArrowRight: "right", ArrowDown: "down", ArrowLeft: "left",
  Enter: "return", Backspace: "backspace",
};

function add(parent, tag, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

function render({ model, el }) {
  const root = Object.assign(add(el, "div", "rl-viewer"), { tabIndex: 0, hidden: true });
  const picture = add(root, "canvas"), rows = add(root, "div"), message = add(root, "div", "rl-message");
  const hideStill = add(root, "style");
  picture.height = 0;
  message.role = "status";
  let inputs = [], layout, timer, askedAt = 0, waiting = false, visible = true;

  function ask() {
    clearTimeout(timer);
    if (waiting || !(inputs.length || (visible && !document.hidden))) return;
    model.send({ inputs, width: el.clientWidth, ratio: devicePixelRatio });
    [inputs, waiting, askedAt] = [[], true, performance.now()];
  }

  function give(input) {
    inputs.push(input);
    ask();
  }

  // Elements are made again only if there are other buttons, since a click on one that is replaced would be lost.
  function showControls(controls) {
    const keys = JSON.stringify(controls.map((row) => row.map(([, buttons]) => buttons)));
    if (keys !== layout) {
      layout = keys;
      rows.replaceChildren();
      for (const row of controls.filter((row) => row.length)) {
        const line = add(rows, "div", "rl-row");
        for (const [, buttons] of row) {
          const control = add(line, "span", "rl-control");
          for (const [key, cap] of buttons) {
            const button = add(control, "button");
            add(button, "b").textContent = cap;
            button.dataset.key = key;
            button.onclick = (event) => {
              if (event.detail) root.focus({ preventScroll: true }); // so that Space does not press it again
              give(key);
            };
          }
          add(buttons.length > 1 ? control : control.lastChild, "span", "rl-label");
        }
      }
    }
    rows.querySelectorAll(".rl-control").forEach((control, index) => {
      const [label, , on] = controls.flat()[index], words = control.querySelector(".rl-label");
      if (words.textContent !== label) words.textContent = label;
      control.classList.toggle("rl-on", on);
    });
  }

  async function receive(state, buffers) {
    if (state.wake) {
      waiting = false;
      return ask();
    }
    message.textContent = state.message;
    if (state.controls) {
      const image = await createImageBitmap(new Blob([buffers[0]], { type: "image/jpeg" }));
      Object.assign(picture, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
      image.close();
      showControls(state.controls);
      hideStill.textContent ||= `img.rl-${state.still} { display: none !important }`;
    }
    root.hidden = false;
    if (state.moving === undefined) return; // the frame is still to come
    waiting = false;
    clearTimeout(timer);
    if (inputs.length) ask();
    else if (state.moving) timer = setTimeout(ask, askedAt + 1000 / state.fps - performance.now());
  }

  picture.onclick = (event) => give([event.offsetX / picture.clientWidth, event.offsetY / picture.clientHeight]);

  // This hears a key before Jupyter, which would take X for "cut the cell". It leaves Jupyter Ctrl+S and Shift+Enter.
  function onKey(event) {
    const key = KEYS[event.key] ?? (event.key.length === 1 && event.key), path = event.composedPath();
    const modified = event.ctrlKey || event.metaKey || event.altKey || (key === "return" && event.shiftKey);
    if (!key || modified || !path.includes(root)) return;
    event.stopPropagation();
    if (path[0] !== root && ["space", "return"].includes(key)) return; // these press the button in focus
    event.preventDefault();
    if (!(event.repeat && waiting)) give(key);
  }

  const sight = new IntersectionObserver((entries) => {
    visible = entries.at(-1).isIntersecting;
    ask();
  });
  const size = new ResizeObserver(ask);
  sight.observe(el);
  size.observe(el);
  window.addEventListener("keydown", onKey, true);
  document.addEventListener("visibilitychange", ask);
  model.on("msg:custom", receive);
  return () => {
    clearTimeout(timer);
    sight.disconnect();
    size.disconnect();
    window.removeEventListener("keydown", onKey, true);
    document.removeEventListener("visibilitychange", ask);
    model.off("msg:custom", receive);
  };
}

export default { render };
