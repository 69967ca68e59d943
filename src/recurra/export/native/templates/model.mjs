@instantiate.mjs@

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** Load the model, by default from the file beside this one. */
export default async function load(source) {
  const { exports, about } = await instantiate(source);
  const { memory, recurra_predict, recurra_workspace_size } = exports;
  const { intents, slots, max_characters: maxCharacters } = about;
  const tooLong = () =>
    new RangeError(`Expected a text of at most ${maxCharacters} characters, but this has more.`);
  // Nothing is allocated. Every call lays its data out anew from here, so memory stays flat.
  const base = (exports.__heap_base.value + 15) & ~15;

  function answer(text, asked) {
    if (typeof text !== "string") {
      throw new TypeError(`Expected a text as a string, but got ${kind(text)}.`);
    }
    if (text.length > 2 * maxCharacters) throw tooLong();
    // The answer's length, the names' addresses, the names, the text, the workspace, the answer.
    const names = base + 4;
    let end = names + 4 * asked.length;
    reserve(memory, asked.reduce((sum, name) => sum + 3 * name.length + 1, end + 3 * text.length));
    const bytes = new Uint8Array(memory.buffer);
    const put = (string) => (end += encoder.encodeInto(string, bytes.subarray(end)).written);
    asked.forEach((name, number) => {
      new DataView(memory.buffer).setUint32(names + 4 * number, end, true);
      put(name + "\0");
    });
    const start = end;
    const length = put(text) - start;
    const most = recurra_workspace_size(length) >>> 0;
    if (!most) throw tooLong();
    // Memory never shrinks, and few texts need anything near the most.
    let space = Math.min(most, 2 ** 18 + 512 * length);
    let room = 4096 + 8 * length;
    for (;;) {
      const json = end + space;
      reserve(memory, json + room);
      const status = recurra_predict(start, length, names, asked.length, end, space, json, room, base);
      const size = new DataView(memory.buffer).getUint32(base, true);
      if (status === @OK@) return JSON.parse(decoder.decode(new Uint8Array(memory.buffer, json, size)));
      if (status === @TEXT_TOO_LONG@) throw tooLong();
      if (status === @OUTPUT_TOO_SMALL@) room = size + 1;
      else if (status === @WORKSPACE_TOO_SMALL@ && space < most) space = Math.min(most, 2 * space);
      else throw new Error(`The model failed with status ${status}.`);
    }
  }

  function checked(options) {
    if (kind(options) !== "Object") {
      throw new TypeError(`Expected options such as { asked: "slot" }, but got ${kind(options)}.`);
    }
    for (const [name, value] of Object.entries(options)) {
      if (name !== "asked" && value !== undefined) {
        throw new TypeError(`An export has no option "${name}". Its only option is "asked".`);
      }
    }
    const asked = isList(options.asked) ? [...options.asked] : [options.asked ?? []].flat();
    for (const name of asked) {
      if (!slots.includes(name)) {
        const own = slots.join(", ") || "none";
        throw new RangeError(
          `Expected one of the model's slots, but got ${JSON.stringify(name)}. It has ${own}.`,
        );
      }
    }
    return [...new Set(asked)];
  }

  function predict(text, options) {
    const asked = options == null ? [] : checked(options);
    return isList(text) ? Array.from(text, (each) => answer(each, asked)) : answer(text, asked);
  }

  return { predict, intents: Object.freeze(intents), slots: Object.freeze(slots), maxCharacters };
}

function isList(value) {
  return kind(value) !== "String" && typeof value?.[Symbol.iterator] === "function";
}

function kind(value) {
  return Object.prototype.toString.call(value).slice(8, -1);
}
