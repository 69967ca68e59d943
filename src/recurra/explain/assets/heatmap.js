// A grid of values with a column for each token, and the legend of its colours.

const darkness = matchMedia("(prefers-color-scheme: dark)");

/** The red, green and blue of evenly spaced colours, from a ramp in the style sheet. */
function rampStops(ramp) {
  const list = getComputedStyle(document.documentElement).getPropertyValue(`--${ramp}`);
  return list.match(/\w{6}/g).map((hex) => hex.match(/../g).map((pair) => parseInt(pair, 16)));
}

function paint(canvas, values, ramp, [low, high]) {
  const stops = rampStops(ramp);
  const image = new ImageData(canvas.width, canvas.height);
  values.forEach((value, index) => {
    if (Number.isNaN(value)) return;
    const place = clamp((value - low) / (high - low), 0, 1) * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    for (let channel = 0; channel < 3; channel++) {
      const [from, to] = [stops[below][channel], stops[below + 1][channel]];
      image.data[4 * index + channel] = from + (to - from) * (place - below);
    }
    image.data[4 * index + 3] = 255;
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

darkness.addEventListener("change", () => {
  for (const canvas of document.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("repaint"));
});

function legend(ramp, low, high) {
  return el("span.legend", {}, low, el("span.ramp", { "--ramp": `var(--${ramp})` }), high);
}

/** Column headings that stand upright if they fit `width` pixels each, and slant if not. */
function headings(tokens, width) {
  const labels = tokens.map((token) => short(token, 14));
  const widest = Math.max(...labels.map((label) => textWidth(label, 12)));
  const kind = widest > width ? "div.headings.slanted" : "div.headings";
  return el(kind, { "--widest": `${widest}px`, "aria-hidden": true },
    labels.map((label) => el("span", {}, el("bdi", {}, label))));
}

/**
 * `values` row after row. It calls `onPoint(column, row, firm)` as the pointer or the arrow keys
 * move over it. Passing over is not firm. `mark(column, row)` moves its cross hairs.
 */
function heatmap({ values, columns, ramp, scale, label, onPoint }) {
  const rows = values.length / columns;
  const repaint = () => paint(canvas, values, ramp, scale);
  const canvas = el("canvas", { width: columns, height: rows, repaint });
  let marked = [0, 0];
  const move = (column, row, firm) =>
    onPoint(clamp(column, 0, columns - 1), clamp(row, 0, rows - 1), firm);
  const point = (event) => {
    const box = canvas.getBoundingClientRect();
    move(Math.floor((columns * (event.clientX - box.left)) / box.width),
      Math.floor((rows * (event.clientY - box.top)) / box.height), event.type === "click");
  };
  const keydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(marked[0] + step[0], marked[1] + step[1], true);
    node.querySelector(".crossing").scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  const node = el("div.heatmap",
    { tabindex: 0, role: "application", "aria-label": label, "--rows": rows, pointermove: point, click: point, keydown },
    canvas, el("span.row-mark"), el("span.column-mark"), el("span.crossing"));
  repaint();
  const mark = (column, row) => {
    marked = [column, row];
    build(node, { "--column": column, "--row": row }, []);
  };
  return { node, mark };
}

function embolden(parent, chosen) {
  parent.querySelector(".current")?.classList.remove("current");
  parent.children[chosen].classList.add("current");
}

/** Scroll `frame`, and not the page, so that `node` is in its middle. */
function centre(frame, node) {
  const [outer, inner] = [frame.getBoundingClientRect(), node.getBoundingClientRect()];
  frame.scrollBy(inner.left - outer.left - outer.width / 2, inner.top - outer.top - outer.height / 2);
}
