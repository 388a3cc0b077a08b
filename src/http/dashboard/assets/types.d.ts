// The parts of the API's answers that the dashboard uses, and what a page has to provide.

export type Failure = { code: string; message: string; step?: string };
export type Usage = { input_tokens: number; output_tokens: number };
export type Spending = Usage & { cost_usd: number | null };

export type Me = {
  tenant: string;
  is_admin: boolean;
  default_provider: string;
  default_model: string | null;
  providers: string[];
  queues: string[];
};

export type Job = {
  job_id: string;
  name: string | null;
  state: "queued" | "running" | "paused" | "succeeded" | "failed" | "canceled";
  waiting_on: Failure | null;
  error: Failure | null;
  commonest_error: (Failure & { count: number }) | null;
  progress: { pct: number; chunks: number; succeeded: number; failed: number; reused: number };
  usage: Spending;
  result: { summary: string | null } | null;
  budget_usd: number | null;
  max_tokens: number | null;
  reduces: boolean;
  tenant: string;
  user_id: string | null;
  queue: string;
  model: string;
  created_at: string;
  ended_at: string | null;
  warnings: string[] | null;
  steps?: { name: string; succeeded: number; skipped: number; failed: number; usage: Spending }[];
  batch?: boolean;
  batches?: ProviderBatch[];
  saved_usd?: number | null;
};
export type JobList = { jobs: Job[]; next: string | null };

export type ProviderBatch = {
  provider: string;
  model: string;
  id: string | null;
  state: string;
  requests: number;
  created_at: string;
};

export type Fallback = { provider: string; model: string | null };
export type Settings = {
  inputs: string[];
  prompt: string | null;
  system: string | null;
  reduce: string | null;
  provider: string;
  model: string;
  fallback: Fallback[];
  params: object;
  max_tokens: number | null;
  allow_truncated: boolean;
  schema: object | null;
  choices: string[] | null;
  steps: Record<string, object> | null;
  chunk_size: number;
  run_at: string | null;
  deadline: string | null;
};

/** Which model made an answer, and how quickly. */
export type Provenance = {
  provider: string | null;
  model: string | null;
  latency_ms: number | null;
  reused: boolean;
};

export type Result = Provenance & {
  index: number;
  generation: number;
  input: unknown;
  status: "succeeded" | "failed" | "canceled";
  output: string | null;
  error: Failure | null;
  cost_usd: number | null;
  steps?: Record<string, unknown>;
};
export type ResultPage = { results: Result[]; next: string | null };

export type ToolUse = { name: string; arguments: unknown };
export type TranscriptCall = Provenance & {
  step: string | null;
  item: number | null;
  prompt: string | null;
  tool: ToolUse | null;
  output: string;
  tool_calls: ToolUse[];
  is_error: boolean;
};

export type Cell = Record<"succeeded" | "failed" | "canceled" | "open" | "waiting", number>;
export type RowMap = { cell_size: number; cells: Cell[] };

export type CallKind = "answered" | "failed" | "throttled";
export type Model = { provider: string; model: string };
export type ModelActivity = Model & Record<CallKind | "tokens", number[]>;
export type Activity = { step_seconds: number; steps: number; models: ModelActivity[] };

export type Quota = Model & { rpm: number | null; tpm: number | null; is_down: boolean };
export type Overview = {
  queues: { name: string; backlog: number; ready: number; hidden: number }[];
  is_backlog_complete: boolean;
  quotas: Quota[];
};

export type LetterGroup = {
  code: string;
  tenant: string | null;
  age: string;
  count: number;
  example: string;
  since: string | null;
  until: string | null;
};
export type LetterReport = {
  count: number;
  complete: boolean;
  groups: LetterGroup[];
  letters: {
    job_id: string | null;
    index: number | null;
    error: Failure;
    failed_at: string | null;
  }[];
};

export type Preview = {
  kind: "table" | "document" | "batch";
  columns: string[];
  rows: unknown[];
  warnings: string[];
};

export type Forecast = Spending & {
  chunks: number;
  reused: number;
  first_prompt: string;
  seconds: number;
  answer_tokens: number;
  measured_answers: number;
  steps?: (Spending & { name: string; calls: number })[];
};

/** What an element can hold. Strings become text; null, undefined and false are left out. */
export type Child = Node | string | number | null | undefined | false | Child[];

/** Something that a page loads again and again. */
export type Feed = {
  /** The signal aborts when a newer load replaces this one. */
  load(signal: AbortSignal): Promise<void>;
  intervalMs(): number;
};

export type Page = { title(): string; feeds: Feed[]; render(): Child };

/** What the application gives to a page. */
export type App = {
  me: Me;
  /** Whether an action is under way. Buttons that start one are disabled meanwhile. */
  isBusy(): boolean;
  /** Runs a user's action, unless another is under way, and shows its error if it fails. */
  act(action: () => Promise<unknown>): void;
  render(): void;
};
