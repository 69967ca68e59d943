// The JavaScript half of native_speed.py, for Node and browsers. `read` gives a file's bytes.

// Milliseconds from the loader's import until the model is ready, and until its first answer.
export async function start(loader) {
  const began = performance.now();
  const model = await (await import(loader)).default();
  const ready = performance.now();
  model.predict("leave Taipei on November 2nd");
  return [ready - began, performance.now() - began];
}

// Each round's microseconds a sentence, by the sentences' length and then the contestant.
export async function race(language, ort, read, rounds) {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(await read(`${language}.onnx`));
  const groups = JSON.parse(new TextDecoder().decode(await read(`${language}.json`)));
  const models = {};
  for (const type of ["float32", "int8"]) {
    models[type] = await (await import(`./${language}-${type}.mjs`)).default();
  }
  const tensor = ({ values, shape }) => new ort.Tensor("int64", BigInt64Array.from(values, BigInt), shape);
  const found = {};
  for (const [length, { texts, inputs }] of Object.entries(groups)) {
    const feeds = inputs.map((own) =>
      Object.fromEntries(Object.entries(own).map(([name, each]) => [name, tensor(each)])),
    );
    const contestants = {
      "ONNX Runtime Web": async () => {
        for (const feed of feeds) await session.run(feed, ["intents", "slots", "confidences"]);
      },
      float32: () => texts.forEach((text) => models.float32.predict(text)),
      int8: () => texts.forEach((text) => models.int8.predict(text)),
    };
    found[length] = {};
    // The first rounds let the engine compile both with its optimising compiler.
    for (let round = -3; round < rounds; round++) {
      for (const [name, run] of Object.entries(contestants)) {
        const began = performance.now();
        await run();
        const each = (1000 * (performance.now() - began)) / texts.length;
        if (round >= 0) (found[length][name] ??= []).push(each);
      }
    }
  }
  return found;
}
