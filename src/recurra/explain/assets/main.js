// Read the content, and draw the view that it names.

function unpack(key, value) {
  if (typeof value?.float32 !== "string") return value;
  const bytes = Uint8Array.from(atob(value.float32), (character) => character.charCodeAt(0));
  return new Float32Array(bytes.buffer);
}

const content = JSON.parse(document.getElementById("content").textContent, unpack);
const page = {
  spans: () => influencePage(content, slotView),
  guesses: () => influencePage(content, languageView),
  alignment: () => alignmentPage(content),
  tree: () => treePage(content),
}[content.view]();

const title = page.title ?? content.text;
document.title = `${short(title, 60)} · Recurra`;
document.querySelector("main").replaceChildren(
  el("header", {},
    el("ul.facts", {}, el("li.brand", {}, "Recurra"), content.facts.map((fact) => el("li", {}, el("bdi", {}, short(fact))))),
    el("h1", { dir: "auto" }, short(title, 120)),
    page.subtitle && el("p.subtitle", { dir: "auto" }, visible(page.subtitle)),
    content.notes?.map((note) => el("p.note", {}, visible(note)))),
  ...page.sections);
page.start();

// Keys do not leave a frame, and the server's page shows this one in a dialog.
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && parent !== window) parent.postMessage("escape", "*");
});
