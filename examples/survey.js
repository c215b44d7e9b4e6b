// Surveys the code in the current folder, and says what has changed since the
// last survey. One server reads the files and another remembers the figures. No
// model is used, and nothing in the folder is changed.
//
//   mcp-agent-proxy workflow survey --config examples/survey.json --allowed-tools '@read,memory__*'

/// <reference path="../workflow.d.ts" />

export const meta = {
  name: "survey",
  description: "Report a folder's languages, longest files and open notes, and what changed since the last survey.",
  phases: [{ title: "List" }, { title: "Read" }, { title: "Compare" }],
  inputSchema: {
    type: "object",
    properties: {
      skip: { type: "array", items: { type: "string" }, description: "More names of folders to leave out." },
    },
    additionalProperties: false,
  },
};

/**
 * @typedef {{path: string, language: string, bytes: number}} Source
 * @typedef {{line: number, text: string}} Note
 * @typedef {{path: string, language: string, lines: number, notes: Note[]}} Counted
 */

const MAX_FOLDERS = 2000;
const MAX_FILES = 3000;
const MAX_FILE_BYTES = 512 * 1024;
const MAX_BYTES = 24 * 1024 * 1024;

const LANGUAGES = new Map(
  Object.entries({
    C: "c h", "C++": "cc cpp cxx hpp", "C#": "cs", CSS: "css scss less", Dart: "dart", Elixir: "ex exs", Go: "go",
    Haskell: "hs", HTML: "html vue svelte", Java: "java", JavaScript: "js mjs cjs jsx", Kotlin: "kt kts", Lua: "lua",
    PHP: "php", Prose: "md mdx rst tex", Python: "py", R: "r", Ruby: "rb", Rust: "rs", Scala: "scala",
    Shell: "sh bash zsh ps1", SQL: "sql", Swift: "swift", Terraform: "tf", TypeScript: "ts tsx mts", YAML: "yml yaml", Zig: "zig",
  }).flatMap(([language, endings]) => endings.split(" ").map((ending) => [ending, language])),
);
const SKIP = new Set(["node_modules", "vendor", "dist", "build", "target", "coverage", "venv", "__pycache__", ...(args.skip ?? [])]);
const NOTE = /(?:\/\/|\/\*|#|--|^\s*\*)\s*((?:TODO|FIXME|HACK|XXX)\b.*)/;

const root = (await tools.files__list_allowed_directories()).text.split("\n")[1];

/** @type {string[]} Why parts of the folder are not in the figures. */
const omitted = [];

/**
 * Calls a tool on a path. One that cannot be read does not spoil the survey.
 * @param {string} tool
 * @param {string} path
 */
async function tryRead(tool, path) {
  try {
    return (await tools[tool]({ path: `${root}/${path}` })).text;
  } catch {
    omitted.push(`${path || "."}: cannot be read`);
    return null;
  }
}

/** Lists the source files, nearest to the top first. */
async function listSources() {
  /** @type {Source[]} */
  const sources = [];
  let level = [""];
  for (let room = MAX_FOLDERS; level.length > 0; ) {
    if (level.length > room) omitted.push(`${level.length - room} folders: past the first ${MAX_FOLDERS}`);
    const folders = level.slice(0, room);
    room -= folders.length;
    level = [];
    const listings = await pipeline(folders, (folder) => tryRead("files__list_directory_with_sizes", folder));
    for (const [i, listing] of listings.entries()) {
      for (const [, name] of (listing ?? "").matchAll(/^\[DIR\] (.*?) *$/gm)) {
        if (!name.startsWith(".") && !SKIP.has(name)) level.push(`${folders[i]}${name}/`);
      }
      for (const [, name, ending, size, unit] of (listing ?? "").matchAll(/^\[FILE\] (.*\.(\w+)) +([\d.]+) ([KMGT]?)B$/gm)) {
        const language = LANGUAGES.get(ending.toLowerCase());
        const bytes = Number(size) * 1024 ** ["", "K", "M", "G", "T"].indexOf(unit);
        if (language && !name.includes(".min.")) sources.push({ path: folders[i] + name, language, bytes });
      }
    }
  }
  return sources;
}

/** @param {Source[]} sources */
function withinLimits(sources) {
  const small = sources.filter((source) => source.bytes <= MAX_FILE_BYTES);
  let bytes = 0;
  const kept = small.slice(0, MAX_FILES).filter((source) => (bytes += source.bytes) <= MAX_BYTES);
  if (small.length < sources.length) omitted.push(`${plural(sources.length - small.length, "file")}: over ${MAX_FILE_BYTES >> 10} KB`);
  if (kept.length < small.length) omitted.push(`${plural(small.length - kept.length, "file")}: past the first ${MAX_FILES} files or ${MAX_BYTES >> 20} MB`);
  return kept;
}

/** @type {(source: Source) => Promise<Counted | null>} */
async function count({ path, language }) {
  const text = await tryRead("files__read_text_file", path);
  if (text === null) return null;
  const lines = text.split("\n");
  if (lines.at(-1) === "") lines.pop();
  const notes = !/TODO|FIXME|HACK|XXX/.test(text)
    ? []
    : lines.flatMap((line, i) => {
        const note = line.match(NOTE);
        const inString = note && line.slice(0, note.index).split(/(?<!\\)"/).length % 2 === 0;
        return note && !inString ? [{ line: i + 1, text: note[1].trim().slice(0, 100) }] : [];
      });
  return { path, language, lines: lines.length, notes };
}

/** @type {(n: number, noun: string) => string} */
const plural = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(files: Counted[]) => number} */
const linesOf = (files) => files.reduce((sum, file) => sum + file.lines, 0);

/** @type {(n: number, text: string, sign?: string) => string} */
const row = (n, text, sign = "") => `${(sign + n.toLocaleString()).padStart(8)}  ${text}`;

/** @type {(title: string, rows: string[], most?: number) => string} */
function section(title, rows, most = 10) {
  const shown = rows.length > most ? [...rows.slice(0, most), `and ${rows.length - most} more`] : rows;
  return rows.length > 0 ? [title, ...shown.map((line) => `  ${line}`)].join("\n") : "";
}

/** @type {(files: Counted[], others: Counted[]) => string[]} The notes that only files have. */
function notesOnlyIn(files, others) {
  const known = new Set(others.flatMap((file) => file.notes.map((note) => `${file.path} ${note.text}`)));
  return files.flatMap((file) =>
    file.notes.filter((note) => !known.has(`${file.path} ${note.text}`)).map((note) => `${file.path}:${note.line}  ${note.text}`),
  );
}

/** @type {(before: Counted[], now: Counted[]) => string[]} */
function compare(before, now) {
  const [was, is] = [before, now].map((files) => new Map(files.map((file) => [file.path, file.lines])));
  const changes = [...new Set([...is.keys(), ...was.keys()])]
    .filter((path) => was.get(path) !== is.get(path))
    .map((path) => ({ path, by: (is.get(path) ?? 0) - (was.get(path) ?? 0) }))
    .sort((a, b) => Math.abs(b.by) - Math.abs(a.by))
    .map(({ path, by }) => row(by, path + (!was.has(path) ? " (new)" : !is.has(path) ? " (gone)" : ""), by > 0 ? "+" : ""));
  return [
    section("Lines since the last survey", changes) || "No file has changed in length since the last survey.",
    section("New notes", notesOnlyIn(now, before)),
    section("Notes that are gone", notesOnlyIn(before, now)),
  ];
}

phase("List");
const sources = withinLimits(await listSources());

phase("Read");
/** @type {Counted[]} */
const files = (await pipeline(sources, count)).filter((file) => file !== null);
const languages = [...Map.groupBy(files, (file) => file.language)].sort(([, a], [, b]) => linesOf(b) - linesOf(a));
const report = [
  `${root}: ${plural(linesOf(files), "line")} in ${plural(files.length, "source file")}`,
  section("Lines by language", languages.map(([language, group]) => row(linesOf(group), `${language}, ${plural(group.length, "file")}`))),
  section("Longest files", files.toSorted((a, b) => b.lines - a.lines).slice(0, 5).map((file) => row(file.lines, file.path))),
  section("Open notes (TODO, FIXME, HACK, XXX)", notesOnlyIn(files, []), 20),
  section("Left out", omitted.sort()),
];

phase("Compare");
const [last] = (await tools.memory__open_nodes({ names: [root] })).data.entities;
if (last) report.push(...compare(last.observations.map((/** @type {string} */ text) => JSON.parse(text)), files));

if ("memory__create_entities" in tools) {
  await tools.memory__delete_entities({ entityNames: [root] });
  await tools.memory__create_entities({
    entities: [{ name: root, entityType: "survey", observations: files.map((file) => JSON.stringify(file)) }],
  });
  if (!last) report.push("These figures are now in the memory server. Run the survey again to see what changes.");
} else {
  report.push("To keep these figures for the next survey, allow the tools @read and memory__*.");
}
return report.filter(Boolean).join("\n\n");
