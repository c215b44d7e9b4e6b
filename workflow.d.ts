// The globals of an mcp-agent-proxy workflow script. For completion in an editor,
// copy this file next to your scripts and start each with:
//
//   /// <reference path="./workflow.d.ts" />
//
// docs/workflows.md is the reference.

type JSONSchema = Record<string, unknown>;

/** What `export const meta` may hold. Write plain values: it is read without running the script. */
interface WorkflowMeta {
  name?: string;
  /** Describes the tool workflow_NAME of a saved workflow. */
  description?: string;
  phases?: (string | { title: string; detail?: string })[];
  /** `args` is checked against it before the script starts. */
  inputSchema?: JSONSchema;
}

type TaskRole =
  | "general" | "worker"
  | "builder" | "implementer" | "implement"
  | "scout" | "explore" | "explorer"
  | "planner" | "plan"
  | "reviewer" | "review"
  | "verifier" | "verify"
  | "consultant"
  | "custom"
  | (string & {}); // a profile

type TaskThinking = "inherit" | "off" | "low" | "medium" | "high" | "xhigh" | "max";

/** Each option may also be spelt in snake_case. An unknown one throws. */
interface TaskOptions {
  /** The task. The agent sees nothing else of the script. */
  prompt?: string;
  /** The task if there is no prompt, and otherwise its label. */
  description?: string;
  /** The same as description. */
  title?: string;
  /** Names the task in progress, failures, branches and merge(). */
  label?: string;
  /** By default, the title of the last phase(). */
  phase?: string;

  /** Only general, builder and custom may write. The default is general. */
  role?: TaskRole;
  /** The same as role. */
  subagentType?: TaskRole;
  /** The same as role. */
  agentType?: TaskRole;
  /** The same as role. */
  type?: TaskRole;
  /** An entry of the config's agents. */
  profile?: string;
  /** PROVIDER/NAME. */
  model?: string;
  /** "faster" takes the config's fastModel. */
  modelStrength?: "same" | "faster";
  thinking?: TaskThinking;
  /** The same as thinking. */
  effort?: TaskThinking;

  /** An existing folder inside the workspace. */
  cwd?: string;
  /** Work on a branch of its own, outside the checkout. */
  worktree?: boolean;
  workspacePolicy?: "shared" | "worktree";
  /** The same as workspacePolicy. */
  isolation?: "shared" | "worktree";
  /** Start the worktree from one of this run's branches. */
  base?: string;

  /** A scope alone implies the fitting value. */
  writeAuthority?: "read_only" | "workspace_write" | "worktree_write";
  /** Folders that the task may change, relative to the workspace. */
  writeRoots?: string[];
  /** Files that the task may change. */
  exactFiles?: string[];
  /** Named locks: tasks that share one run in turn. */
  coordinationContracts?: string[];

  /** Facts to rely on, for the prompt. */
  dependencies?: string[];
  /** Checks to meet, for the prompt. */
  acceptance?: string[];
  /** Names, globs and "@read". By default, the run's. */
  allowedTools?: string[];

  /** How many levels the task may delegate. */
  maxDepth?: number;
  maxSteps?: number;
  wallTimeSecs?: number;
  /** A cap on this task. What it spends also counts against the run. */
  tokenBudget?: number;

  /** The result is then a value that satisfies it. */
  responseSchema?: JSONSchema;
  /** The same as responseSchema. */
  schema?: JSONSchema;
}

type TaskOptionsWithSchema = TaskOptions & ({ responseSchema: JSONSchema } | { schema: JSONSchema });

/** What a task, tool call or merge throws. */
interface WorkflowError extends Error {
  status: "failed" | "cancelled" | "budget_exhausted";
}

interface ToolValue {
  /** The result's text blocks, joined. */
  text: string;
  /** The structured result, else the text parsed as JSON, else undefined. */
  data: any;
  /** The result's blocks, as in MCP. */
  content: ({ type: string } & Record<string, any>)[];
}

interface MergeResult {
  /** null if there was no change to merge. */
  branch: string | null;
  /** The branches that were left out. */
  conflicts: { label: string; branch: string; files: string[] }[];
}

type Stage<Previous, Item, Next> = (previous: Previous, item: Item, index: number) => Next | PromiseLike<Next>;

/** The call's args; undefined if it gave none and there is no inputSchema. */
declare const args: any;

/** Runs an agent, which writes only in the scope that it declares. Throws a WorkflowError if it fails. */
declare function task<T = any>(options: TaskOptionsWithSchema): Promise<T>;
declare function task(options: TaskOptions): Promise<string>;

/** Runs an agent, which inherits the run's write scope. Gives null if it fails. */
declare function agent<T = any>(prompt: string, options: TaskOptionsWithSchema): Promise<T | null>;
declare function agent(prompt: string, options?: TaskOptions): Promise<string | null>;

/** The granted tools. `"NAME" in tools` tells whether one is. A call throws on an error result. */
declare const tools: Record<string, (args?: Record<string, unknown>) => Promise<ToolValue>>;

/** Runs functions side by side. Results are in order; a failed one is null. */
declare function parallel<const T extends readonly (() => unknown)[]>(
  thunks: T,
): Promise<{ -readonly [K in keyof T]: Awaited<ReturnType<T[K]>> | null }>;

/** Passes each item through the stages on its own. A failed item is null. */
declare function pipeline<I, A>(items: Iterable<I>, first: Stage<I, I, A>): Promise<(A | null)[]>;
declare function pipeline<I, A, B>(items: Iterable<I>, first: Stage<I, I, A>, second: Stage<A, I, B>): Promise<(B | null)[]>;
declare function pipeline<I>(items: Iterable<I>, ...stages: Stage<any, I, unknown>[]): Promise<any[]>;

/** Combines the branches of finished worktree tasks, by default all that completed, into a new one. */
declare function merge(labels?: string[]): Promise<MergeResult>;

/** Runs a saved workflow, which cannot itself call another. */
declare function workflow<T = any>(name: string, args?: unknown): Promise<T>;

/** Starts a phase of the progress report. */
declare function phase(title: string): void;

/** Adds a line to the progress report and to the result's log. So does console.log. */
declare function log(...values: unknown[]): void;

/** The run's tokens. */
declare const budget: {
  /** null if there is no ceiling. */
  readonly total: number | null;
  /** Includes what calls under way have reserved. */
  spent(): number;
  /** Infinity if there is no ceiling. */
  remaining(): number;
};
