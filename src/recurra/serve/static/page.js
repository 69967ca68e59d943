// Addresses are relative, so the page also works below a proxy's prefix. Everything that comes
// from the user or the model enters the document as text, never as markup.

const TYPING_MILLISECONDS = 200;
const SHOWN_INTENTS = 5;
const HUES = [215, 150, 28, 290, 350, 185, 55, 255, 100, 320];

const $ = (id) => document.getElementById(id);

let token = tokenFromAddress();
let shown; // The text whose answer is on the page.
let asking = new AbortController();
let typing;

/** The token of `/?token=...`, which is then taken out of the address bar. */
function tokenFromAddress() {
  const given = new URLSearchParams(location.search).get("token");
  if (given !== null) history.replaceState(null, "", location.pathname);
  return given?.match(/^[ -~]+$/)?.[0];
}

async function call(route, body, signal) {
  const response = await fetch(route, {
    method: body ? "POST" : "GET",
    headers: {
      "content-type": "application/json",
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body: JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    show($("unlock"), true);
    show($("ask"), false);
    $("token").focus();
    throw new Error(token ? "That is not the server's token." : "");
  }
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.message ?? `The server answered with status ${response.status}.`);
}

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...[children].flat());
  return made;
}

function show(node, visible) {
  node.hidden = !visible;
}

function tell(node, message) {
  node.textContent = message;
  show(node, message);
}

const complain = (message) => tell($("error"), message);
const note = (message) => tell($("note"), message);

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (items, noun) => `${items.length} ${noun}${items.length === 1 ? "" : "s"}`;
const slotName = ({ slot, role, group }) =>
  slot + (role ? `:${role}` : "") + (group ? `#${group}` : "");

/** This moment with the browser's offset, so that "tomorrow" is the reader's tomorrow. */
function now() {
  const minutes = -new Date().getTimezoneOffset();
  const written = (milliseconds) => new Date(milliseconds).toISOString();
  const offset = (minutes < 0 ? "-" : "+") + written(Math.abs(minutes) * 60_000).slice(11, 16);
  return written(Date.now() + minutes * 60_000).slice(0, 19) + offset;
}

function showRanking(title, entries) {
  $("ranking-title").textContent = title;
  $("ranking").replaceChildren(
    ...entries.map(([name, share]) => {
      const bar = element("span", [], { className: "bar" });
      bar.style.setProperty("--share", percent(share));
      return element("li", [element("span", name), element("span", percent(share)), bar]);
    }),
  );
  show($("ranking-card"), entries.length);
}

function showSlots({ text, slots, ranking, in_scope }) {
  const names = [...new Set(slots.map(slotName))];
  const coloured = (node, slot) => {
    node.style.setProperty("--hue", HUES[names.indexOf(slotName(slot)) % HUES.length]);
    return node;
  };
  // Offsets count code points, and a JavaScript string's own indices count an emoji as two.
  const characters = Array.from(text);
  const between = (start, end) => characters.slice(start, end).join("");
  const pieces = slots.flatMap((slot, place) => {
    const mark = coloured(element("mark", between(slot.start, slot.end)), slot);
    mark.dataset.slot = slotName(slot);
    return [between(slots[place - 1]?.end ?? 0, slot.start), mark];
  });
  $("sentence").replaceChildren(...pieces, between(slots.at(-1)?.end ?? 0));
  $("slots").tBodies[0].replaceChildren(
    ...slots.map((slot) =>
      element("tr", [
        element("td", coloured(element("span", slotName(slot), { className: "tag" }), slot)),
        element("td", slot.text),
        element("td", String(slot.value), { className: slot.value === slot.text ? "" : "resolved" }),
        element("td", percent(slot.confidence)),
      ]),
    ),
  );
  show($("slots"), slots.length);
  show($("no-slots"), !slots.length);
  note(in_scope ? "" : "Out of scope: this is unlike what the model was trained for.");
  const intents = ranking.slice(0, SHOWN_INTENTS);
  showRanking("Intent", intents.map((each) => [each.intent, each.confidence]));
}

function showFillers({ text, ranking, unknown }) {
  const visible = (filler) => filler.replace(/^ +$/, "␣").replaceAll("\n", "↵");
  const [, before, after = ""] = text.match(/^(.*?)(?:[_＿]{3,}(.*))?$/s);
  const best = element("mark", visible(ranking[0]?.text ?? "___"));
  $("sentence").replaceChildren(before, best, after);
  note(unknown.length ? `Unknown to the model: ${unknown.join(" ")}` : "");
  showRanking("Likeliest", ranking.map((each) => [visible(each.text), each.probability]));
}

async function predict() {
  clearTimeout(typing);
  asking.abort(); // A slow answer must not land on top of a later one.
  const { signal } = (asking = new AbortController());
  const text = $("text").value.toWellFormed();
  const choices = $("choices").value.split(/[,，、]/).map((each) => each.trim()).filter(Boolean);
  const body = { text, now: now(), ...(choices.length && { choices }) };
  try {
    if (text.trim()) {
      const answer = await (await call("predict", body, signal)).json();
      ("slots" in answer ? showSlots : showFillers)(answer);
      $("json").textContent = JSON.stringify(answer, null, 2);
      shown = text;
    }
    show($("result"), text.trim());
    complain("");
  } catch (error) {
    if (signal.aborted) return;
    show($("result"), false);
    complain(error.message);
  }
}

async function explain() {
  $("explain").disabled = true;
  try {
    const page = await (await call("explain", { text: shown, now: now() })).text();
    $("explanation").querySelector("iframe").srcdoc = page;
    $("explanation").showModal();
    complain("");
  } catch (error) {
    complain(error.message);
  }
  $("explain").disabled = false;
}

async function start() {
  let model;
  try {
    model = await (await call("status")).json();
  } catch (error) {
    return complain(error.message);
  }
  const hasSlots = model.intents.length + model.slots.length > 0;
  const facts = [count(model.intents, "intent"), count(model.slots, "slot")];
  $("model").textContent = [model.model_file, ...(hasSlots ? facts : ["language model"])].join(" · ");
  $("prompt").textContent = hasSlots
    ? "Type a sentence"
    : "Type a text, with ___ where something is missing";
  show($("choosing"), !hasSlots);
  show($("slots-card"), hasSlots);
  show($("unlock"), false);
  show($("ask"), true);
  $("text").focus();
  await predict();
}

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  predict();
});
$("ask").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(predict, TYPING_MILLISECONDS);
});
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  start();
});
$("explain").addEventListener("click", explain);
start();
