// The API's answers, as api.go and runs.go write them. Times are in Unix milliseconds. Only type checkers load this file.

/**
 * @typedef {{name: string, state: string, pid: number, restarts: number, tools: number, last_error: string, warnings?: string[]}} Server
 * @typedef {{pid: number, workspace: string, servers?: Server[]}} Proxy
 * @typedef {{now: number, version: string, proxies?: Proxy[], runs?: Run[], problem?: string, broken_edit?: string}} Overview
 */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} [parent]
 * @property {string} kind "agent" or "workflow"
 * @property {string} label
 * @property {string} [phase]
 * @property {string} status a run's status, or "queued"
 * @property {number} created
 * @property {number} [started]
 * @property {number} [ended]
 * @property {number} input_tokens
 * @property {number} output_tokens
 * @property {number} steps
 */

/**
 * @typedef {{thought: string, action: string, observation: string, step_duration_ms: number}} Step
 * @typedef {{label: string, status: string, error: string, run_id?: string}} Failure
 * @typedef {{label: string, branch: string, diffstat: string, apply: string}} Branch
 */

/**
 * @typedef {object} Detail
 * @property {number} now
 * @property {Run} run
 * @property {number} duration_ms
 * @property {Run[]} [tasks]
 * @property {string} [result]
 * @property {string} [error]
 * @property {Step[]} [steps]
 * @property {Failure[]} [failures]
 * @property {Branch[]} [branches]
 * @property {string[]} [log]
 * @property {string[]} [notes]
 */

export {};
