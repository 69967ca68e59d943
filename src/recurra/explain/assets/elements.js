// Building blocks. The scripts are joined into one module, in the order that document.py gives.
// Strings only ever become text nodes or attribute values, never markup.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

/** An element from "tag.class.class", with attributes, CSS variables and listeners. */
function el(kind, attributes = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = build(document.createElement(tag), attributes, children);
  node.classList.add(...classes);
  return node;
}

function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function section(title, lead, ...children) {
  return el("section", {}, el("h2", {}, title), el("p.lead", {}, lead), ...children);
}

const range = (length) => Array.from({ length }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** A text with its invisible characters spelt out, so that none can reorder or hide the rest. */
function visible(text) {
  return text
    .replaceAll("\n", "↵")
    .replaceAll("\t", "⇥")
    .replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
      (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** A token or a name in at most `most` characters. It is never blank. */
function short(text, most = 32) {
  const characters = [...(visible(text).trim() || "␣")];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : characters.join("");
}

const quoted = (text, most) => el("q", {}, el("bdi", {}, short(text, most)));

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size) {
  ruler.font = `${size}px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

function percent(probability) {
  const share = 100 * probability;
  if (share > 99.99) return ">99.99%";
  if (share < 0.01) return "<0.01%";
  const margin = Math.min(share, 100 - share);
  return `${share.toFixed(margin < 0.095 ? 2 : margin < 9.95 ? 1 : 0)}%`;
}

function decimal(value) {
  const text = Math.abs(value) >= 1e4 ? value.toExponential(1) : value.toFixed(2);
  return text.replace(/^-(?=0\.0*$)/, "").replace("-", "−");
}

function meter(share) {
  return el("span.meter", { "--share": share });
}

function answerRow(tag, name, probability, remark) {
  return el(`${tag}.answer`, {}, el("span", {}, el("bdi", {}, name), remark && el("small", {}, remark)),
    meter(probability), el("span", {}, percent(probability)));
}

/** Make `items` one stop for the Tab key, with the arrows moving among them. Gives `choose`. */
function chooser(items, onChoose) {
  const choose = (chosen) => {
    items.forEach((item, index) => {
      item.setAttribute("aria-pressed", index === chosen);
      item.tabIndex = index === chosen ? 0 : -1;
    });
    onChoose(chosen);
  };
  items.forEach((item, index) => {
    item.addEventListener("click", () => choose(index));
    item.addEventListener("keydown", (event) => {
      const next = {
        ArrowLeft: index - 1, ArrowUp: index - 1, ArrowRight: index + 1, ArrowDown: index + 1,
        Home: 0, End: items.length - 1,
      }[event.key];
      if (!items[next] || event.altKey || event.metaKey) return;
      event.preventDefault();
      choose(next);
      items[next].focus();
    });
  });
  return choose;
}

/** Colour a token by a strength from -1 to 1. */
function tint(node, strength) {
  node.style.setProperty("--strength", Math.abs(strength));
  node.classList.toggle("against", strength < 0);
}
