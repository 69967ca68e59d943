// A recurrent network as a stream. The file of types beside this one describes it.

// A longer block is copied to the module and back in parts of so many frames.
const FRAMES = 128;

export default async function load(source) {
  const { exports, about } = await instantiate(source);
  const { input_size: inputSize, output_size: outputSize, state_size: stateSize } = about;

  // Streams take turns with one set of buffers, so the memory never grows again.
  const stateAt = (exports.__heap_base.value + 63) & -64;
  const inputAt = stateAt + 4 * stateSize;
  const outputAt = inputAt + 4 * FRAMES * inputSize;
  const workspaceAt = outputAt + 4 * FRAMES * outputSize;
  const workspaceBytes = about.workspace_bytes;
  reserve(exports.memory, workspaceAt + workspaceBytes);
  const ownState = new Float32Array(exports.memory.buffer, stateAt, stateSize);
  const ownInput = new Float32Array(exports.memory.buffer, inputAt, FRAMES * inputSize);
  const ownOutput = new Float32Array(exports.memory.buffer, outputAt, FRAMES * outputSize);
  const run = exports.recurra_process;

  function process(state, input, output) {
    if (!isFloats(input)) throw new TypeError("The input should be a Float32Array.");
    const frames = input.length / inputSize;
    if (!Number.isInteger(frames)) {
      throw new RangeError(`The input has ${input.length} numbers, but a frame has ${inputSize}.`);
    }
    output ??= new Float32Array(frames * outputSize);
    if (!isFloats(output)) throw new TypeError("The output should be a Float32Array.");
    if (output.length !== frames * outputSize) {
      throw new RangeError(
        `The output should have ${frames * outputSize} numbers, but has ${output.length}.`,
      );
    }
    if (overlaps(input, output)) {
      throw new RangeError("The output overlaps the input, and is not at its start and as short.");
    }
    ownState.set(state);
    for (let done = 0; done < frames; done += FRAMES) {
      const count = Math.min(frames - done, FRAMES);
      if (count === frames) ownInput.set(input);
      else copy(ownInput, 0, input, done * inputSize, count * inputSize);
      run(stateAt, stateSize, inputAt, outputAt, count, workspaceAt, workspaceBytes);
      copy(output, done * outputSize, ownOutput, 0, count * outputSize);
    }
    state.set(ownState);
    return output;
  }

  function stream() {
    const state = new Float32Array(stateSize);
    return Object.freeze({
      state,
      reset: () => void state.fill(0),
      process: (input, output) => process(state, input, output),
    });
  }

  return Object.freeze({ inputSize, outputSize, stateSize, about, stream });
}

// Not `instanceof`, which fails for an array from another realm, such as a frame.
function isFloats(array) {
  return array?.[Symbol.toStringTag] === "Float32Array";
}

function overlaps(input, output) {
  if (input.buffer !== output.buffer) return false;
  const ahead = output.byteOffset - input.byteOffset;
  if (ahead === 0) return output.length > input.length;
  return ahead < input.byteLength && -ahead < output.byteLength;
}

// Not `set` with `subarray`, which would make garbage on the audio thread.
function copy(target, to, source, from, count) {
  for (let index = 0; index < count; index++) target[to + index] = source[from + index];
}

@instantiate.mjs@
