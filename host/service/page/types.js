// The shapes of the service's answers. Only the type checker reads this file.

/**
 * @typedef {{ team: string, is_admin: boolean }} Caller
 * @typedef {{ output_tokens_per_s: ?number, inputs_per_s?: number, audio_s_per_s?: number,
 *   requests_per_s: ?number, ttft_p50_ms: ?number, tpot_p50_ms: ?number,
 *   stage: string, answer?: string, warnings: string[], cancelled?: number, classes?: Part[], targets?: Part[], tags?: Part[],
 *   checks?: Check[] }} Summary
 * @typedef {{ name: string, requests_per_s: ?number, output_tokens_per_s: ?number, ttft_p50_ms: ?number,
 *   ttft_p99_ms: ?number, tpot_p50_ms: ?number, e2e_p50_ms: ?number, succeeded: number, failed: number,
 *   cancelled?: number, attainment: ?number }} Part
 * @typedef {{ name: string, passed: number, failed: number, skipped: number }} Check
 * @typedef {{ id: number, name: string, description: ?string, team: string, target: ?string, model_name: ?string,
 *   labels: Labels, verdicts?: SeriesVerdict[],
 *   profile: ?string, dataset_name: ?string, request_rate: ?number, total_requests: ?number,
 *   dataset_input_tokens: ?number, dataset_output_tokens: ?number, dataset_seed: unknown, gpu_summary: ?string,
 *   publisher: ?{ host: string }, state: string, progress: ?number, message: ?string, created_at: string,
 *   ended_at: ?string, summary: ?Summary }} Benchmark
 * @typedef {Record<string, string>} Labels
 * @typedef {{ series_id: number, series: string, baseline_id: number, verdict: string, reason: string }} SeriesVerdict
 * @typedef {Benchmark & { parameters: Record<string, unknown>, scenario: Record<string, unknown>,
 *   snapshot: ?{ instance?: { url?: string } }, metrics: ?Report }} Whole
 * @typedef {{ conclusion?: ?Record<string, unknown>, stages: Stage[] }} Report
 * @typedef {{ label: string, cache?: ?{ ideal_share: number, cached_share: ?number }, sessions?: ?{ started: number,
 *   finished: number, failed: number, cut_off: number, duration_s: ?{ p50: number } } }} Stage
 * @typedef {{ name: string, type: string, help: string, default: unknown, required: boolean, list: boolean,
 *   choices: string[] }} Parameter
 * @typedef {{ id: ?number, name: string, team: ?string, shared_with: string[], kind: string, version: string,
 *   summary: string, source: string, parameters: Parameter[] }} Plugin
 * @typedef {{ id: number, name: string, url: string, api: ?string, model: string, kind: string, has_key: boolean,
 *   key_variable: ?string, other_models: string[], machines: { name: string }[], metrics_url: ?string, teams: string[] }} Target
 * @typedef {{ id: number, name: string, format: string, rows: number }} Dataset
 * @typedef {{ id: number, name: string, max_disk_mib: ?number, max_queued: ?number, keep_for: ?string,
 *   disk_bytes: number }} Team
 * @typedef {{ search: ?string, target_id: ?number, model_name: ?string, dataset_name: ?string, profile: ?string,
 *   gpu_summary: ?string, labels: Labels }} Filter
 * @typedef {{ id: number, name: string, team: string, filter: Filter, baseline_id: ?number, gates: string[],
 *   strict: boolean }} Series
 * @typedef {{ figure: string, value: number, low: ?number, high: ?number }} Reading
 * @typedef {{ figure: string, before: number, after: number, change: number, is_worse: boolean }} Change
 * @typedef {{ id: number, name: string, started_at: string, labels: Labels, verdict: ?string, previous_id: ?number,
 *   baseline_id: ?number, figures: Reading[], changes: Change[] }} Point
 * @typedef {{ load: ?string, loads: string[], points: Point[], has_older: boolean }} History
 */

export {};
