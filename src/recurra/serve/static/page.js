// Addresses are relative, so the page also works below a proxy's prefix. Everything that comes
// from the user or the model enters the document as text, never as markup.

const TYPING_MILLISECONDS = 200;
// After this long, the last answer gives way to a sign that the page is waiting.
const PATIENCE_MILLISECONDS = 500;
const POLL_MILLISECONDS = 2000;
// The server gives its status at once however busy it is. An answer may wait in a queue.
const STATUS_MILLISECONDS = 4000;
const ANSWER_MILLISECONDS = 60_000;
const SHOWN_INTENTS = 5;
const SHOWN_NAMES = 40;
const HUES = [215, 150, 28, 290, 350, 185, 55, 255, 100, 320];

const $ = (id) => document.getElementById(id);

let token = tokenFromAddress();
let model; // The server's status, while it answers.
let coloured = []; // The names of slots, each with the hue of its place.
let question = { text: "" }; // What is typed, less what an input method is still composing.
let shown; // The question whose answer is on the page.
let asking = new AbortController();
let explaining = new AbortController();
let typing, waiting, polling;

/** The server is away, or wants another token. Polling will bring the page back. */
class Absence extends Error {}

/** The token of `/?token=...`, which is then taken out of the address bar. */
function tokenFromAddress() {
  const given = new URLSearchParams(location.search).get("token");
  if (given !== null) history.replaceState(null, "", location.pathname);
  return given?.match(/^[ -~]+$/)?.[0];
}

/** The text of the server's answer. Every error has a message for the reader. */
async function call(route, { body, signal, milliseconds = ANSWER_MILLISECONDS } = {}) {
  const away = "The server does not answer. This page will go on by itself when it does.";
  let response, text;
  try {
    response = await fetch(route, {
      method: body ? "POST" : "GET",
      headers: {
        "content-type": "application/json",
        ...(token && { authorization: `Bearer ${token}` }),
      },
      body: JSON.stringify(body),
      signal: AbortSignal.any([AbortSignal.timeout(milliseconds), signal].filter(Boolean)),
    });
    text = await response.text();
  } catch {
    throw new Absence(away);
  }
  if (response.status === 401) {
    if ($("unlock").hidden) {
      show($("unlock"), true);
      show($("ask"), false);
      $("token").focus();
    }
    throw new Absence(token ? "That is not the server's token." : "");
  }
  // A proxy whose server is gone answers with a status of its own, or with a page of its own.
  const isJson = response.headers.get("content-type")?.startsWith("application/json");
  const isStrange = response.ok && !isJson && route !== "explain";
  if (response.status > 501 || isStrange) throw new Absence(away);
  if (response.ok) return text;
  const message = isJson && JSON.parse(text).message;
  throw new Error(message || `The server answered with status ${response.status}.`);
}

function element(name, children = [], properties = {}) {
  const made = Object.assign(document.createElement(name), properties);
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

/** Give a slot's colour to a node. Roles and groups get theirs when they are first seen. */
function colour(node, name) {
  if (!coloured.includes(name)) coloured.push(name);
  node.style.setProperty("--hue", HUES[coloured.indexOf(name) % HUES.length]);
  return node;
}

const tag = (children) => element("span", children, { className: "tag" });
const kindOf = (slot) => (Object.hasOwn(model.kinds, slot) ? model.kinds[slot].split(":")[0] : null);

function valueCell({ slot, text, value, resolved, unit, exact }) {
  if (resolved === false) {
    const kind = kindOf(slot) ?? "list entry";
    const title = `It is not one certain ${kind}, so its value stays text: ${value}`;
    return element("td", `unresolved ${kind}`, { className: "unresolved", title });
  }
  const shown = unit ? `${value} ${unit}` : `${value}${exact === false ? " (inexact)" : ""}`;
  return element("td", shown, { className: value === text && !resolved ? "same" : "resolved" });
}

function showRanking(title, entries, doubted = false) {
  $("ranking-title").textContent = title;
  $("ranking").classList.toggle("doubted", doubted);
  show($("verdict"), doubted);
  show($("nearest"), doubted);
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
  // Offsets count code points, and a JavaScript string's own indices count an emoji as two.
  const characters = Array.from(text);
  const between = (start, end) => characters.slice(start, end).join("");
  const pieces = slots.flatMap((slot, place) => {
    const mark = colour(element("mark", between(slot.start, slot.end)), slotName(slot));
    mark.dataset.slot = slotName(slot);
    return [between(slots[place - 1]?.end ?? 0, slot.start), mark];
  });
  $("sentence").replaceChildren(...pieces, between(slots.at(-1)?.end ?? 0));
  $("slots").tBodies[0].replaceChildren(
    ...slots.map((slot) =>
      element("tr", [
        element("td", colour(tag(slotName(slot)), slotName(slot))),
        element("td", slot.text),
        valueCell(slot),
        element("td", percent(slot.confidence)),
      ]),
    ),
  );
  show($("slots"), slots.length);
  show($("no-slots"), !slots.length);
  note(in_scope ? "" : "Out of scope: this is unlike what the model was trained for.");
  const intents = ranking.slice(0, SHOWN_INTENTS);
  showRanking("Intent", intents.map((each) => [each.intent, each.confidence]), !in_scope);
}

function showFillers({ text, ranking, unknown }) {
  const visible = (filler) => filler.replace(/^ +$/, "␣").replaceAll("\n", "↵");
  const [, before, after = ""] = text.match(/^(.*?)(?:[_＿]{3,}(.*))?$/s);
  const best = element("mark", visible(ranking[0]?.text ?? "___"));
  $("sentence").replaceChildren(before, best, after);
  note(unknown.length ? `Unknown to the model: ${unknown.join(" ")}` : "");
  showRanking("Likeliest", ranking.map((each) => [visible(each.text), each.probability]));
}

/** Drop the question that is under way, since a slow answer must not land on a later one. */
function abandon() {
  clearTimeout(typing);
  clearTimeout(waiting);
  asking.abort();
}

/** Show one of "welcome", "busy" and "result", or none, with any message. */
function present(part, message = "") {
  for (const id of ["welcome", "busy", "result"]) show($(id), id === part);
  $("result").ariaBusy = false;
  complain(message);
}

function fail(error) {
  abandon();
  if (error instanceof Absence) {
    model = undefined;
    $("model").textContent = "";
  }
  present(null, error.message);
}

async function predict() {
  abandon();
  if (!model) return;
  if (!question.text.trim()) return present("welcome");
  const { signal } = (asking = new AbortController());
  const body = { ...question, now: now() };
  waiting = setTimeout(present, PATIENCE_MILLISECONDS, "busy");
  try {
    const answer = JSON.parse(await call("predict", { body, signal }));
    if (signal.aborted) return;
    clearTimeout(waiting);
    ("slots" in answer ? showSlots : showFillers)(answer);
    $("json").textContent = JSON.stringify(answer, null, 2);
    shown = body;
    present("result");
  } catch (error) {
    if (!signal.aborted) fail(error);
  }
}

/** Take the form's content as the question, and ask it after a delay. */
function ask(milliseconds = 0) {
  const choices = $("choices").value.toWellFormed().split(/[,，、]/).map((each) => each.trim()).filter(Boolean);
  const offered = !$("choosing").hidden && choices.length;
  const asked = $("asked").value && { asked: [$("asked").value] };
  question = { text: $("text").value.toWellFormed(), ...(offered && { choices }), ...asked };
  abandon();
  $("result").ariaBusy = true;
  typing = setTimeout(predict, milliseconds);
}

async function explain() {
  explaining.abort();
  const { signal } = (explaining = new AbortController());
  $("explained").replaceChildren(element("p", "Waiting for the server", { className: "busy" }));
  $("explanation").showModal();
  let content;
  try {
    // A new frame each time, since giving an old one another page would add to the history.
    const srcdoc = await call("explain", { body: shown, signal });
    content = element("iframe", [], { sandbox: "allow-scripts", title: "Explanation", srcdoc });
  } catch (error) {
    content = element("p", error.message, { className: "failure", role: "alert" });
  }
  if (!signal.aborted) $("explained").replaceChildren(content);
}

function showNames(id, names, draw) {
  const more = names.length > SHOWN_NAMES ? [`and ${names.length - SHOWN_NAMES} more`] : [];
  $(id).replaceChildren(...names.slice(0, SHOWN_NAMES).map(draw), ...more);
  show($(id).parentElement, names.length);
}

async function showExamples() {
  show($("examples-card"), false);
  const texts = await call("examples").then(JSON.parse).catch(() => []);
  showNames("examples", texts, (text) => {
    const onclick = () => {
      $("text").value = text;
      $("text").focus();
      ask();
    };
    return element("button", text, { type: "button", dir: "auto", onclick });
  });
}

function showModel() {
  const hasSlots = model.intents.length + model.slots.length > 0;
  const facts = [count(model.intents, "intent"), count(model.slots, "slot")];
  $("model").textContent = [model.model_file, ...(hasSlots ? facts : ["language model"])].join(" · ");
  $("prompt").textContent = hasSlots
    ? "Type a sentence"
    : "Type a text, with ___ where something is missing";
  coloured = [...model.slots];
  showNames("intent-names", model.intents, (name) => tag(name));
  showNames("slot-names", model.slots, (name) =>
    colour(tag(kindOf(name) ? [name, element("small", ` ${kindOf(name)}`)] : name), name),
  );
  showExamples();
  show($("choosing"), !hasSlots);
  if (!model.slots.includes(question.asked?.[0])) delete question.asked;
  const offer = (name) => new Option(name || "nothing", name, false, name === question.asked?.[0]);
  $("asked").replaceChildren(...["", ...model.slots].map(offer));
  show($("answering"), model.slots.length);
  show($("slots-card"), hasSlots);
  show($("unlock"), false);
  if (hasSlots) delete question.choices;
  if ($("ask").hidden) {
    show($("ask"), true);
    $("text").focus();
  }
}

/** Keep up with the server, which may hang, stop, or come back with another model. */
async function poll() {
  try {
    const status = JSON.parse(await call("status", { milliseconds: STATUS_MILLISECONDS }));
    if (status.model_id !== model?.model_id) {
      model = status;
      showModel();
      show($("result"), false);
      predict();
    }
  } catch (error) {
    fail(new Absence(error.message));
  }
  clearTimeout(polling);
  if (!document.hidden) polling = setTimeout(poll, POLL_MILLISECONDS);
}

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
$("ask").addEventListener("input", (event) => event.isComposing || ask(TYPING_MILLISECONDS));
$("ask").addEventListener("compositionend", () => ask(TYPING_MILLISECONDS));
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  poll();
});
$("explain").addEventListener("click", explain);
$("explanation").addEventListener("close", () => {
  if ($("explanation").open) return; // This event comes late, perhaps after another opening.
  explaining.abort();
  $("explained").replaceChildren();
});
addEventListener("message", ({ source, data }) => {
  const isOurs = source === document.querySelector("iframe")?.contentWindow;
  if (isOurs && data === "escape") $("explanation").close();
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
present("busy");
poll();
