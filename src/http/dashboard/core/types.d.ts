// What the API sends and takes, and the page's own state.

type Column = { name: string; type: string; reads_as?: string; doubt?: Doubt };
type Answer = { means: string; read: Record<string, string | string[]> };
type Doubt = { question: string; answers: Answer[] };
type StoredDoubt = Doubt & { dataset: string; column: string };
type Warning = { code: string; message: string; line?: number; column?: string };
type Connection = { name: string; kind: string; write: boolean };
type Plan = { columns: Column[]; warnings: Warning[] };
type Side = "left" | "right";

/** Read options, as a query spells them. */
type ReadValues = Record<string, string | undefined>;

interface Dataset {
  id: string;
  name: string | null;
  title?: string;
  etag: string;
  rows: number;
  bytes: number;
  rejected_rows: number;
  columns: Column[];
  read: { format?: string; sheet?: string; sheets?: string[]; [option: string]: unknown };
  warnings: Warning[];
  created_at: string;
  expires_at: string | null;
}

/** A job's body, or a part of one. The page passes on the fields that it does not know. */
type Spec = Record<string, any>;

interface Job {
  id: string;
  status: string;
  progress: number;
  spec: Spec;
  error: { detail: string } | null;
  warnings: Warning[];
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
  view: string | null;
  inputs: { alias: string; dataset_id: string; rows: number }[];
  result: {
    rows: number;
    bytes: number;
    format: string;
    url: string | null;
    dataset_id: string | null;
    inputs_kept: boolean;
  } | null;
}

type KeyValues = unknown[];
type ScoredPair = { left: KeyValues; right: KeyValues; score: number };
type KeyCount = { key: KeyValues; left_rows: number; right_rows: number };
type Suggestion = { normalize: string[]; rows_gained: number; keys_merged: number; example: Record<Side, KeyValues> };
type FuzzyReport = { histogram: number[]; ambiguous_rows: number } & Record<
  "weakest" | "near_misses" | "ambiguous",
  ScoredPair[]
>;
type SideReport = Record<"rows" | "matched_rows" | "unmatched_rows" | "null_key_rows", number> & {
  unmatched_sample: KeyValues[];
};

interface JoinReport {
  relationship: string;
  output_rows: number;
  left: SideReport;
  right: SideReport;
  largest_keys: KeyCount[];
  suggestions: Suggestion[];
  rules?: { matched_rows: number }[];
  changes?: { rows: number; columns: Record<string, number> };
  fuzzy?: FuzzyReport;
  nearest?: ScoredPair[];
}

/** One of the conditions that `AND` joins in a draft's `where`, `having` or `condition`. */
type Part =
  | { kind: "sql"; sql: string }
  | { kind: "test"; column: string; type: string; readsAs?: string; test: string; value: string }
  | { kind: "window"; left: string; right: string; before: string; after: string; unit: string }
  | { kind: "range"; left: string; start: string; end: string };

interface Draft {
  /** A job's body without shorthands, and with parts for its conditions. A join without `on` waits for a suggestion. */
  spec: Spec;
  /** Changes where the whole draft is replaced. */
  id: number;
  /** The joined columns that `select` was chosen from. Any other is new, and is added to it. */
  offered?: string[];
  isEdited?: boolean;
  isFromJob?: boolean;
}

interface Upload {
  id: number;
  file: File;
  mode: "new" | "append" | "replace";
  /** The dataset that it changes, as the page showed it. */
  dataset?: Dataset;
  /** For a new dataset: what its name is made of. */
  nameFrom?: string;
  options: ReadValues;
  status: "ready" | "waiting" | "sending" | "offline" | "reading" | "asking" | "failed";
  sentBytes: number;
  /** Of its resumable upload. */
  path?: string;
  /** A replacement may go on without a question. */
  isConfirmed?: boolean;
  /** What the file holds, for that question. */
  trial?: Dataset;
  error?: unknown;
  stop?: AbortController;
}

/** The columns that a rule can use, and what the page calls its sides. */
type Sides = Record<Side, { name: string; columns: Column[] }>;
type Change = (changes: Spec) => void;
type EditorProps = { target: Spec; change: Change } & Record<string, any>;

/** A part of the builder that unfolds on request. It is in use where its target has any of `fields`. */
interface Extra {
  title: string;
  fields: string[];
  start: (props: EditorProps) => Spec;
  /** What else changes where it is removed. */
  end?: (props: EditorProps) => Spec;
  Editor: (props: any) => unknown;
}
