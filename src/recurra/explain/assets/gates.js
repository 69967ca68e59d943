// Every gate and state over time: a card for each variable of the chosen layer and direction.

/** An equation, with its time steps and its weights' names as subscripts. */
function equation(line) {
  const parts = line.split(/\[(t(?:-1)?)\]|(?<=\b[A-Zb])_(\w+)/);
  return el("p.equation", {}, parts.map((part, index) =>
    part && (index % 3 ? el("sub", {}, part.replace("-", "−")) : visible(part))));
}

function scaleLegend(ramp, { gate, scale: [low, high], values }) {
  if (gate) return legend(ramp, "closed", "open");
  const end = (value) => String(Number(value.toPrecision(1))).replace("-", "−");
  return legend(ramp,
    (values.some((value) => value < low) ? "≤ " : "") + end(low),
    (values.some((value) => value > high) ? "≥ " : "") + end(high));
}

/** One unit's values as bars from zero, on a scale that just holds them, or a gate's whole range. */
function bars(values, [low, high]) {
  const top = Math.max(Math.min(high, 1), ...values.filter(Number.isFinite).map(Math.abs));
  const bottom = low < 0 ? -top : 0;
  const height = (value) => (top - clamp(value || 0, bottom, top)) / (top - bottom);
  return [...values].map((value, column) => svg("rect", {
    class: value < 0 ? "negative" : null, x: column + 0.14, width: 0.72,
    y: height(Math.max(value, 0)), height: Math.max(Math.abs(height(value) - height(0)), 0.02),
  }));
}

function variableCard(variable, tokens, units, columnWidth, onPoint) {
  const { name, role, meaning, gate, scale, values } = variable;
  const columns = tokens.length;
  const ramp = gate ? "gate" : scale[0] < 0 ? "signed" : "size";
  const label = `${role} ${name}. Left and right choose a token, up and down a unit.`;
  const map = heatmap({ values, columns, ramp, scale, label, onPoint });
  const heads = headings(tokens, columnWidth);
  const chart = svg("svg", { class: `bars ${ramp}`, viewBox: `0 0 ${columns} 1.02`, preserveAspectRatio: "none", "aria-hidden": true });
  const readout = el("span.readout");
  const frame = el("div.frame", { tabindex: -1 }, el("div.plot", {}, heads, map.node, chart));
  const node = el("article.card.variable", { "data-name": name },
    el("header", {}, el("h3", {}, el("var", {}, short(name)), role), scaleLegend(ramp, variable)),
    el("p.meaning", {}, meaning), equation(variable.equation), frame, el("footer", {}, readout));
  let drawn;
  const show = (column, row) => {
    const course = values.subarray(row * columns, (row + 1) * columns);
    if (row !== drawn) chart.replaceChildren(...bars(course, scale));
    drawn = row;
    map.mark(column, row);
    embolden(heads, column);
    embolden(chart, column);
    readout.setAttribute("aria-live", document.activeElement === map.node ? "polite" : "off");
    readout.replaceChildren(`unit ${units[row]} at `, quoted(tokens[column]), ": ", el("b", {}, decimal(course[column])));
  };
  return { node, frame, heads, show, width: variable.width };
}

function scrollTogether(frames) {
  let left = 0;
  for (const frame of frames) {
    frame.addEventListener("scroll", () => {
      // A frame that has only followed must not pull back the one that is still gliding.
      if (Math.abs(frame.scrollLeft - left) < 1) return;
      left = frame.scrollLeft;
      for (const other of frames) if (other !== frame) other.scrollLeft = left;
    });
  }
}

function panelNotes(panel) {
  const cut = Object.entries(panel.rows).filter(([width, { units }]) => units.length < width);
  return [
    panel.backward && "This direction reads from right to left, so t−1 is the token to the right.",
    panel.layer > 1 && "Here the input is the output of the layer below.",
    ...cut.map(([width, { units }]) => `Of ${width} units, the ${units.length} that change most are drawn.`),
  ].filter(Boolean).join(" ");
}

/** The section, and `follow(column)`, which moves its cross hairs to a token. */
function gatesSection({ panels, stateless, tokens: described }) {
  if (!panels) return { node: section("Inside the cell", stateless), follow() {} };
  const tokens = described.map((token) => token.text);
  const narrow = tokens.every((token) => textWidth(short(token), 12) <= 15);
  const columnWidth = Math.max(narrow ? 15 : 21, 260 / tokens.length);
  const grid = el("div.variables", { "--columns": tokens.length, "--column-width": `${columnWidth}px` });
  const notes = el("div.notes");
  let cards = [];
  let rows = {};
  let column = 0;

  const refresh = () => cards.forEach((card) => card.show(column, rows[card.width]));
  const follow = (chosen) => {
    column = chosen;
    refresh();
    for (const card of cards) centre(card.frame, card.heads.children[column]);
  };
  const open = (panel) => {
    rows = Object.fromEntries(Object.entries(panel.rows).map(([width, { start }]) => [width, start]));
    cards = panel.variables.map((variable) =>
      variableCard(variable, tokens, panel.rows[variable.width].units, columnWidth, (at, row, firm) => {
        column = at;
        if (firm) rows[variable.width] = row;
        refresh();
      }));
    scrollTogether(cards.map((card) => card.frame));
    grid.replaceChildren(...cards.map((card) => card.node));
    notes.replaceChildren(el("p", {}, panelNotes(panel)), ...panel.helpers.map(equation));
    follow(column);
  };

  const [deep, both] = [panels.at(-1).layer > 1, panels.at(-1).backward];
  const tabs = panels.map((panel) => el("button", {},
    [deep && `Layer ${panel.layer}`, both && (panel.backward ? "← backward" : "forward →")].filter(Boolean).join(" ")));
  chooser(tabs, (index) => open(panels[index]))(0);
  const node = section("Inside the cell",
    "Columns are tokens and rows are units, similar ones side by side. A gate runs from 0, closed, to 1, open. " +
    "Click a row to follow one unit through every equation: the bars are its values.",
    panels.length > 1 && el("div.tabs", { role: "group", "aria-label": "Layer and direction" }, tabs),
    notes, grid);
  return { node, follow };
}
