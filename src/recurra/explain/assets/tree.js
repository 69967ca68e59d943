// Trees: every node with its label, above the words. Nodes come parents first, so loops suffice.

const PILL = 24;
const LEVEL = 40;

const differs = ({ given, label }) => given !== null && given !== label;

/** Numbers run along one scale, as ratings do. Names get hues that lie far apart. */
function labelColours(labels) {
  const rated = labels.length > 1 && labels.every((label) => /^[-+]?\d+$/.test(label));
  const ordered = rated ? labels.toSorted((a, b) => a - b) : labels;
  return new Map(ordered.map((label, index) => {
    const lean = (2 * index) / (labels.length - 1) - 1;
    const [colour, strength] = rated
      ? [lean < 0 ? "var(--against)" : "var(--for)", Math.abs(lean)]
      : [`oklch(0.65 0.15 ${250 + 137.5 * index})`, 0.75];
    return [label, { "--tint": colour, "--strength": strength }];
  }));
}

/** Each node's x, its height in levels and its pill's width, and the width of them all. */
function layOut(nodes, words) {
  const spots = nodes.map((node) => ({
    level: 0, below: [], pill: Math.max(PILL, textWidth(short(node.label, 14), 13) + 16),
  }));
  const widest = Math.max(...spots.map((spot) => spot.pill));
  let width = 0;
  const middles = words.map((text) => {
    const own = Math.max(textWidth(short(text), 16), widest) + 14;
    width += own;
    return width - own / 2;
  });
  for (let index = nodes.length - 1; index >= 0; index--) {
    const [spot, parent] = [spots[index], spots[nodes[index].parent]];
    spot.x = spot.below.length ? (spot.below[0] + spot.below.at(-1)) / 2 : middles[nodes[index].start];
    parent?.below.push(spot.x);
    if (parent) parent.level = Math.max(parent.level, spot.level + 1);
  }
  return { spots, middles, width };
}

function treePage({ nodes, words, labels }) {
  const colours = labelColours(labels);
  const { spots, middles, width } = layOut(nodes, words);
  const y = (spot) => (spots[0].level - spot.level) * LEVEL + PILL;
  const baseline = spots[0].level * LEVEL + PILL + 36;
  const phrase = ({ start, end }) => short(words.slice(start, end).join(" "), 160);

  const edges = nodes.map((node, index) => {
    const [own, parent] = [spots[index], spots[node.parent]];
    if (!parent) return null;
    const turn = Math.min(10, Math.abs(own.x - parent.x)) * Math.sign(own.x - parent.x);
    return svg("path", { d: `M${parent.x} ${y(parent)}H${own.x - turn}q${turn} 0 ${turn} 10V${y(own)}` });
  });
  const pills = nodes.map((node, index) => {
    const { x, pill } = spots[index];
    return svg("g", {
      class: differs(node) ? "node differs" : "node", role: "button", transform: `translate(${x} ${y(spots[index])})`, ...colours.get(node.label),
      "aria-label": `${short(node.label)}, ${percent(node.confidence)}: ${phrase(node)}`,
    }, svg("rect", { x: -pill / 2, y: -PILL / 2, width: pill, height: PILL, rx: PILL / 2 }), svg("text", {}, short(node.label, 14)));
  });
  const leaves = words.map((text, index) => svg("text", { class: "leaf", x: middles[index], y: baseline }, short(text)));
  const summary = el("p.verdict", { "aria-live": "polite" });
  const answers = el("div.answers");
  const choose = chooser(pills, (chosen) => {
    const { start, end, label, confidence, given, ranking } = nodes[chosen];
    const within = new Set([chosen]);
    nodes.forEach((node, index) => {
      if (within.has(node.parent)) within.add(index);
      edges[index]?.classList.toggle("within", within.has(node.parent));
    });
    leaves.forEach((leaf, index) => leaf.classList.toggle("within", start <= index && index < end));
    summary.replaceChildren(quoted(phrase(nodes[chosen]), Infinity), " gets the label ",
      el("b", {}, el("bdi", {}, short(label, 60))), ", with ", el("b", {}, percent(confidence)), ".",
      ...(differs(nodes[chosen]) ? [" The input says ", el("b", {}, el("bdi", {}, short(given, 60))), "."] : []));
    answers.replaceChildren(...ranking.map((each) => answerRow("div", short(each.label, 60), each.confidence)));
  });

  const height = baseline + 20;
  const picture = svg("svg", { class: "tree", viewBox: `0 0 ${width} ${height}`, "--width": `${width}px`, role: "group", "aria-label": "The tree" },
    edges, pills, leaves);
  const frame = el("div.frame", { tabindex: -1 }, picture);
  const used = new Set(nodes.map((node) => node.label));
  const key = [...colours].filter(([label]) => labels.length <= 12 || used.has(label))
    .map(([label, colour]) => el("bdi.swatch", colour, short(label)));
  return {
    title: words.join(" "),
    sections: [
      section("The label of every phrase",
        "The model reads from the words up, and labels each node from what lies below it. Click a node for its phrase and probability.",
        el("div.card", {}, frame,
          el("footer", {}, el("span", {}, nodes.some(differs) && "dashed: the input has another label"), el("span.legend", {}, "labels", key)),
          summary, el("div.details", {}, answers, el("div")))),
    ],
    start() {
      choose(0);
      centre(frame, pills[0]);
    },
  };
}
