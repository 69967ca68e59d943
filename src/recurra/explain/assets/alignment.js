// Translation: where the decoder looked as it wrote each piece.

function alignmentPage({ source, target, translation, weights }) {
  const columns = source.length;
  const piece = (kind) => (text, index, all) =>
    el(kind + (index && index < all.length - 1 && !text.startsWith(" ") ? ".joined" : ""), {}, el("bdi.word", {}, short(text)));
  const [sources, targets] = [source.map(piece("span.token")), target.map(piece("button.token"))];
  const [summary, readout] = [el("p.verdict", { "aria-live": "polite" }), el("span.readout", { "aria-live": "polite" })];
  const heads = headings(source, 17);
  const sides = el("div.sides", { "aria-hidden": true }, target.map((text) => el("span", {}, el("bdi", {}, short(text, 16)))));

  const point = (column, row) => {
    map.mark(column, row);
    embolden(heads, column);
    embolden(sides, row);
    readout.replaceChildren(quoted(target[row]), " looks at ", quoted(source[column]), ": ",
      el("b", {}, percent(weights[row * columns + column])));
  };
  const choose = chooser(targets, (row) => {
    const shares = weights.subarray(row * columns, (row + 1) * columns);
    const most = shares.indexOf(Math.max(...shares));
    sources.forEach((chip, column) => tint(chip, shares[column]));
    summary.replaceChildren("To write ", quoted(target[row]), ", the model gives ",
      el("b", {}, percent(shares[most])), " of its attention to ", quoted(source[most]), ".");
    point(most, row);
  });
  const map = heatmap({
    values: weights, columns, ramp: "size", scale: [0, 1],
    label: "Attention. Left and right choose a piece of the source, up and down one of the translation.",
    onPoint(column, row, firm) {
      if (firm) choose(row);
      point(column, row);
    },
  });

  const row = (name, chips) => [el("h3.caption", {}, name), el("div.tokens.pieces", { role: "group", "aria-label": name }, chips)];
  return {
    subtitle: translation,
    sections: [
      section("Where it looks", "The model writes one piece at a time, and each time weighs the pieces of the source. Click a piece of the translation.",
        el("div.card", {}, row("Source", sources), row("Translation", targets),
          el("footer", {}, el("span"), legend("attention", "attention 0%", "100%")), summary)),
      section("The whole alignment", "Each row is a piece of the translation, and its attention to the source adds up to 100%.",
        el("div.card", {},
          el("div.frame", { tabindex: -1 }, el("div.matrix", { "--columns": columns }, heads, sides, map.node)),
          el("footer", {}, readout, legend("size", "0%", "100%"))),
        el("p.method", {}, el("b", {}, "What is drawn. "),
          "The attention weights of the translation that the search chose. </s> ends a sentence. " +
          "The encoder’s state at a piece also holds its neighbours, so attention can rest beside the word that matters.")),
    ],
    start: () => choose(0),
  };
}
