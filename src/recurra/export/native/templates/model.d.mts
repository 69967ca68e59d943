export type Intent = @intents@;

/** What `asked` takes: a slot's name, alone or with its role and group. */
export type SlotName = @slots@;

export interface Slot {
  slot: SlotName;
  /**
   * `start` and `end` count code points, and not the UTF-16 units of `String.prototype.slice`.
   * The slot's text is `[...text].slice(start, end).join("")`.
   */
  start: number;
  end: number;
  text: string;
  /** The id or the canonical form, if a list or the training data gave one, or else the text. */
  value: string;
  /** The chance that this very span and label are right. */
  confidence: number;
  role?: string;
  group?: string;
  /** For a slot with a kind or a closed list. Dates, numbers and fuzzy matches stay unresolved. */
  resolved?: boolean;
  /** True where the text is an entry of a closed list. */
  exact?: boolean;
}

export interface Prediction {
  text: string;
  /** The best guess. Null only for an empty text or a model without intents. */
  intent: Intent | null;
  confidence: number | null;
  /** False for a text that is empty or unlike the training data. Check it before the intent. */
  in_scope: boolean;
  slots: Slot[];
  /** The ten likeliest intents, best first. */
  ranking: { intent: Intent; confidence: number }[];
  /** True where fuzzy matching or dates, which an export lacks, might have changed the slots. */
  approximate?: true;
}

export interface Options {
  /** The slots that the bot has just asked for, so that `Denver` can be an answer. */
  asked?: SlotName | (string & {}) | readonly (SlotName | (string & {}))[] | null | undefined;
}

export interface Model {
  /** Throws a `RangeError` for an unknown slot, or a text of over `maxCharacters` code points. */
  predict(text: string, options?: Options): Prediction;
  predict(texts: readonly string[], options?: Options): Prediction[];
  readonly intents: readonly Intent[];
  readonly slots: readonly SlotName[];
  readonly maxCharacters: number;
}

@source.d.mts@

/** Load the model, by default from the file beside the loader. */
export default function load(source?: Source): Promise<Model>;
