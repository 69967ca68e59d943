// Slot and language models: the prediction at each token, and the tokens that it rests on.
// A place is a list of answers. An answer has its log-odds, and how far they fall without each token.

const NOISE = 0.005;
// The colours span at least a factor of three, so that a faint influence never looks strong.
const LEAST_REACH = Math.log(3);
const LISTED = 5;

const chance = (odds) => 1 / (1 + Math.exp(-odds));
const answerName = (answer) => (answer.name === null ? "no slot" : short(answer.name, 60));

/** How many times as high or as low the odds are, when their logarithm moves by `nats`. */
function times(nats) {
  const ratio = Math.exp(Math.abs(nats));
  if (ratio < 10) return ratio.toFixed(ratio < 1.095 ? 2 : 1);
  return ratio.toLocaleString("en", { maximumSignificantDigits: 2, notation: ratio < 1e5 ? "standard" : "compact" });
}

const factor = (nats) => (nats < -NOISE ? "÷" : "×") + times(nats);

function word(token) {
  const title = token.unknown ? "Never seen in training" : null;
  return el(token.unknown ? "bdi.word.unknown" : "bdi.word", { title }, short(token.text));
}

/** The parts of a slot model's view: tokens under their slots' brackets, and the intent. */
function slotView({ tokens, spans, places, intent }) {
  const chips = tokens.map((token, index) => {
    const best = places[index]?.[0];
    if (!best) return el("span.token", {}, word(token));
    const share = percent(chance(best.odds));
    return el("button.token", { "aria-label": `${short(token.text)}: ${answerName(best)}, ${share}` },
      word(token), el("small", {}, `${Math.min(Math.round(100 * chance(best.odds)), 100)}%`));
  });
  const line = [...chips];
  for (const { first, stop, name, value } of spans) {
    line.fill(null, first, stop);
    line[first] = el("span.slot", {}, el("span.members", {}, chips.slice(first, stop)),
      el("span.name", {}, el("bdi", {}, short(name, 60)), value && el("bdi.value", {}, `= ${short(value)}`)));
  }
  const choices = places.map((answers, index) => ({
    button: chips[index], answers, column: index, title: ["The slot of ", quoted(tokens[index].text)],
  }));
  if (intent) {
    const button = el("button.intent", {}, el("small", {}, "intent"), el("bdi", {}, answerName(intent[0])),
      el("small", {}, percent(chance(intent[0].odds))));
    line.push(button);
    choices.push({ button, answers: intent, column: tokens.length - 1, title: ["The intent"] });
  }
  const targets = [places.length && "a token", intent && "the intent"].filter(Boolean).join(" or ");
  return {
    chips, line, choices, start: spans.at(-1)?.first ?? choices.length - 1,
    lead: (places.length ? "Under each token is the probability of its slot, or of having none. " : "") +
      `Click ${targets} to see which tokens that answer rests on.`,
  };
}

/** The parts of a language model's view: each token over the guess that was made before it. */
function languageView({ tokens, after, places }) {
  const last = after ? "blank" : "next";
  const chips = places.map((answers, index) => {
    const token = tokens[index];
    const guess = answers.reduce((best, answer) => (answer.odds > best.odds ? answer : best));
    const right = token && guess === answers[0];
    const label = token ? `${short(token.text)}, ${percent(chance(answers[0].odds))}` : after ? "The blank" : "The next token";
    return el(token ? "button.token" : "button.token.next", { "aria-label": `${label}. Guessed ${answerName(guess)}` },
      token ? word(token) : el("span.word", {}, last), meter(chance(answers[0].odds)),
      right ? el("small", {}, "✓") : el("small", {}, el("bdi", {}, short(guess.name, 14))));
  });
  const choices = places.map((answers, index) => ({
    button: chips[index], answers, column: Math.max(index - 1, 0), actual: index < tokens.length,
    title: index ? ["The token after ", quoted(tokens[index - 1].text)] : ["The first token"],
  }));
  if (after) choices.at(-1).title = ["What fills the blank"];
  const following = (after ?? []).map((token) => el("span.token", {}, word(token)));
  return {
    chips: [...chips.slice(0, -1), ...following], choices, start: tokens.length,
    line: [...chips.map((chip, index) => [chip, tokens[index]?.text === "\n" && el("span.break")]), ...following],
    lead: "Under each token are its probability and the model’s best guess (✓ if right). " +
      "Click a token to see which others it rests on.",
  };
}

function verdict(answer, strongest, tokens) {
  const opening = [el("b", {}, quoted(answerName(answer), 60)), " gets ", el("b", {}, percent(chance(answer.odds))), ". "];
  if (strongest === undefined) return [...opening, "No token changes that."];
  const fall = answer.influence[strongest];
  return [...opening, el("b", {}, quoted(tokens[strongest].text)),
    ` matters most: it ${fall > 0 ? "multiplies" : "divides"} the odds by `, el("b", {}, times(fall)), "."];
}

function influenceTable(answer, ranked, reach, tokens, chips) {
  const head = el("tr", {}, el("th", {}, "token"), el("th", {}, "influence"), el("th", {}, "odds"), el("th", {}, "if hidden"));
  return el("table.influences", {}, el("thead", {}, head), el("tbody", {}, ranked.map((index) => {
    const fall = answer.influence[index];
    const point = (event) => chips[index].classList.toggle("pointed", event.type === "pointerenter");
    return el(fall < 0 ? "tr.against" : "tr", { pointerenter: point, pointerleave: point },
      el("th", { scope: "row" }, el("bdi", {}, short(tokens[index].text)), el("small", {}, `#${index + 1}`)),
      el("td", {}, meter(Math.abs(fall) / reach)), el("td", {}, factor(fall)),
      el("td", {}, percent(chance(answer.odds - fall))));
  })));
}

function influencePage(content, makeView) {
  const tokens = [...content.tokens, ...(content.after ?? [])];
  const { chips, line, choices, start, lead } = makeView(content);
  const inside = gatesSection(content);
  const dense = tokens.length > 24;
  const frame = el(dense ? "div.tokens.dense" : "div.tokens", { role: "group", "aria-label": "Tokens" }, line);
  const [summary, key] = [el("p.verdict", { "aria-live": "polite" }), el("span")];
  const [left, right] = [el("div"), el("div")];

  const showAnswer = (answer) => {
    const size = (index) => Math.abs(answer.influence[index]);
    const ranked = range(answer.influence.length).filter((index) => size(index) > NOISE)
      .sort((a, b) => size(b) - size(a)).slice(0, LISTED);
    const reach = Math.max(LEAST_REACH, ...ranked.map(size));
    tokens.forEach((_, index) => {
      const fall = answer.influence[index] ?? 0;
      tint(chips[index], fall / reach);
      chips[index].title = `Odds ${factor(fall)}. If hidden: ${percent(chance(answer.odds - fall))}`;
    });
    summary.replaceChildren(...verdict(answer, ranked[0], tokens));
    key.replaceChildren(legend("influence", `speaks against, ${factor(-reach)}`, `speaks for, ${factor(reach)}`));
    right.replaceChildren(el("h3", {}, "What ", quoted(answerName(answer), 60), " rests on"),
      ranked.length ? influenceTable(answer, ranked, reach, tokens, chips) : el("p.meaning", {}, "No token has any influence here."));
  };
  const showPlace = ({ answers, title, column, actual }) => {
    const ordered = answers.toSorted((a, b) => b.odds - a.odds);
    const buttons = ordered.map((answer) =>
      answerRow("button", answerName(answer), chance(answer.odds), actual && answer === answers[0] && "in the text"));
    left.replaceChildren(el("h3", {}, title), el("div.answers", { role: "group", "aria-label": "Answers" }, buttons));
    chooser(buttons, (index) => showAnswer(ordered[index]))(ordered.indexOf(answers[0]));
    inside.follow(column);
  };

  const method = el("p.method", {}, el("b", {}, "How influence is measured. "),
    `The model reads the text again with one token hidden. ${content.hiding} The token’s influence is the ratio of ` +
    "the answer’s odds, p / (1 − p), with it and without it, and colours and bars show that ratio’s logarithm. " +
    "Tokens are hidden one at a time, so two that say the same thing can both look weak.");
  const unknown = tokens.some((token) => token.unknown) && el("span", {}, el("span.unknown", {}, "dotted"), ": not in the vocabulary");
  return {
    sections: [
      section("What it predicts, and why", lead,
        el("div.card", {}, frame, el("footer", {}, unknown || el("span"), key), summary, el("div.details", {}, left, right)), method),
      inside.node,
    ],
    start() {
      chooser(choices.map((choice) => choice.button), (index) => showPlace(choices[index]))(start);
      centre(frame, choices[start].button);
    },
  };
}
