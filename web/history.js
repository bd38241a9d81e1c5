// The server's samples, as docs/monitoring.md describes them, and sums over them.

import { call } from "./api.js";

export const CLASSES = ["serving", "training", "background"];
export const CAUSES = new Map([
	["cpu", "CPU"],
	["drive", "drive"],
	["commit", "commit"],
	["scheduler", "scheduler"],
	["backing", "backing store"],
	["client", "client or network"],
]);

export class History {
	samples = [];
	#next = null;
	#started = null;

	constructor(resolution, capacity) {
		this.resolution = resolution;
		this.capacity = capacity;
	}

	/** Returns whether a sample came. */
	async update(key) {
		const newest = this.samples.at(-1);
		for (let more = true; more; ) {
			const query = {
				resolution: this.resolution,
				last: this.capacity,
				since: this.#next ?? 0,
			};
			const answer = await call(key, "telemetry", query);
			const restarted = this.#next !== null && answer.started_ms !== this.#started;
			this.#started = answer.started_ms;
			this.#next = restarted ? null : answer.next;
			this.samples = restarted
				? []
				: [...this.samples, ...answer.samples].slice(-this.capacity);
			more = restarted || answer.more;
		}
		return this.samples.at(-1) !== newest;
	}
}

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
export const ratio = (part, total) => (total ? part / total : null);
export const loadsOf = (sample) => Object.values(sample.classes);
export const timeOf = (load) => sum(Object.values(load.causes_us), Number);

/** `count(sample)` for each second of the samples. */
export const rate = (samples, count) =>
	ratio(
		1000 * sum(samples, count),
		sum(samples, (sample) => sample.duration_ms),
	);

/** Percentiles cannot be added up, so this is the highest of the loads' own. */
export const worstP99 = (loads) => Math.max(0, ...loads.map((load) => load.p99_us)) || null;
