// The module's exports, and the object that its `about` gives.
async function instantiate(source = new URL("@url@", import.meta.url)) {
  source = await source;
  const name = source?.url || (isAddress(source) ? String(source) : "the module");
  let module;
  try {
    module = source instanceof WebAssembly.Module ? source : await compile(source);
  } catch (cause) {
    throw new Error(`Cannot load ${name}: ${cause.message}`, { cause });
  }
  const isOurs = WebAssembly.Module.exports(module).some((each) => each.name === "recurra_about");
  if (!isOurs) throw new Error(`Cannot load ${name}: Recurra did not export it.`);
  const { exports } = await WebAssembly.instantiate(module);
  const text = new Uint8Array(exports.memory.buffer, exports.recurra_about());
  // It is ASCII, since an AudioWorklet has no TextDecoder.
  const letters = Array.from(text.subarray(0, text.indexOf(0)), (c) => String.fromCharCode(c));
  const about = JSON.parse(letters.join(""));
  if (about.interface !== "@interface@") {
    throw new Error(
      `Cannot load ${name}: it has the interface "${about.interface}", and this loader needs ` +
        `"@interface@". Use the loader that was exported with it.`,
    );
  }
  return { exports, about };
}

function isAddress(source) {
  return typeof source === "string" || source?.[Symbol.toStringTag] === "URL";
}

// Not `compileStreaming`, which refuses a file that a server sends under another MIME type.
async function compile(source) {
  if (isAddress(source)) source = await read(source);
  if (typeof source?.arrayBuffer === "function") {
    if (source.ok === false) throw new Error(`the server answered with status ${source.status}.`);
    source = await source.arrayBuffer();
  }
  const isView = ArrayBuffer.isView(source);
  if (!isView && source?.byteLength === undefined) {
    throw new TypeError("expected a URL, a path, bytes, a Response or a WebAssembly.Module.");
  }
  const bytes = isView
    ? new Uint8Array(source.buffer, source.byteOffset, source.byteLength)
    : new Uint8Array(source);
  if (String.fromCharCode(...bytes.subarray(0, 4)) !== "\0asm") {
    throw new Error("it is not a WebAssembly module.");
  }
  return WebAssembly.compile(bytes);
}

async function read(address) {
  if (!globalThis.process?.versions?.node || /^(https?|data|blob):/i.test(address)) {
    return fetch(address);
  }
  // Through a variable, so that a bundler for browsers does not look for it.
  const name = "node:fs";
  const fs = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
  return fs.readFileSync(/^file:/i.test(address) ? new URL(address) : address);
}

// Grow the memory to hold this many bytes. Any view of it must then be made anew.
function reserve(memory, bytes) {
  const missing = bytes - memory.buffer.byteLength;
  if (missing > 0) memory.grow(Math.ceil(missing / 65536));
}
