@source.d.mts@

/** One signal, whose state is carried from block to block. */
export interface Stream {
  /**
   * Run the frames of `input`, which lie one after another, and give `output`.
   *
   * With an `output` of exactly `frames * outputSize` numbers, nothing is allocated. It may start
   * where `input` does, unless it is the longer. The result is the same to the bit however a signal
   * is cut into blocks. As in PyTorch, a NaN stays in the state until the next reset.
   */
  process(input: Float32Array, output?: Float32Array): Float32Array;
  /** Forget everything, as before the first block. */
  reset(): void;
  /** All that the stream remembers. Copy it to save the stream, and `set` it to restore one. */
  readonly state: Float32Array;
}

export interface Model {
  /** The numbers in one frame of the input, in one frame of the output, and in a state. */
  readonly inputSize: number;
  readonly outputSize: number;
  readonly stateSize: number;
  /** What the export says of itself, such as the version of Recurra that made it. */
  readonly about: Readonly<Record<string, unknown>>;
  /** A new stream, which is independent of all others. */
  stream(): Stream;
}

/**
 * Load the module, by default from beside this file.
 *
 * An AudioWorklet cannot fetch, so there `source` must be bytes or a compiled module.
 */
export default function load(source?: Source | Promise<Source>): Promise<Model>;
