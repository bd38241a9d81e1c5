// The runs of the buckets that keep checkpoints.

import { call } from "./api.js";
import { byId, element, empty, show, table } from "./dom.js";
import { formatAge, formatCount, formatNumber, formatSize } from "./format.js";

const BUCKETS_MAX = 32;
const RUNS_MAX = 12;

/** The checkpoints come newest first. */
function runsOf(checkpoints) {
	const runs = new Map();
	for (const checkpoint of checkpoints) {
		if (!runs.has(checkpoint.run))
			runs.set(checkpoint.run, { latest: checkpoint, kept: 0, drained: 0, pinned: 0 });
		const run = runs.get(checkpoint.run);
		run.kept++;
		run.drained += checkpoint.drained;
		run.pinned += checkpoint.pinned;
	}
	return [...runs.values()];
}

/** One bucket at a time, and only what the server knows without asking a backing store. */
export async function fetchRuns(key, status) {
	const buckets = status.buckets
		.filter((bucket) => bucket.checkpoints)
		.sort((a, b) => b.bytes - a.bytes);
	const found = [],
		notes = [];
	for (const { name } of buckets.slice(0, BUCKETS_MAX)) {
		try {
			found.push(
				runsOf((await call(key, `checkpoints/${name}`, {}, { known: true })).checkpoints),
			);
		} catch (failure) {
			if (failure.code === "NoAnswer") throw failure;
			notes.push(`${name}: ${failure.message}`);
		}
	}
	if (buckets.length > BUCKETS_MAX)
		notes.push(
			`Not shown: the runs of ${formatCount(buckets.length - BUCKETS_MAX, "smaller bucket")}.`,
		);
	const runs = found
		.flat()
		.sort((a, b) => Date.parse(b.latest.completed) - Date.parse(a.latest.completed));
	return { runs, notes, kept: buckets.length > 0 };
}

function describeDrain({ latest, drained, kept }) {
	if (latest.drained === null) return "–";
	return [`${drained} of ${kept}`, !latest.drained && element("small", "not the latest")];
}

/** `nowMs` is by the server's clock. */
export function showRuns({ runs, notes, kept }, nowMs) {
	const columns = [
		[
			"Run and latest",
			"name",
			({ latest }) => [latest.run, element("small", latest.url.slice(latest.run.length + 1))],
		],
		["Age", "figure", ({ latest }) => formatAge((nowMs - Date.parse(latest.completed)) / 1000)],
		["Size", "figure", ({ latest }) => formatSize(latest.bytes)],
		["Kept", "figure", (run) => formatNumber(run.kept)],
		["Drained", "figure", describeDrain],
		["Pinned", "figure", (run) => formatNumber(run.pinned)],
	];
	const none = kept
		? empty("No checkpoint is complete yet.")
		: empty(
				"No bucket keeps checkpoints. To begin: ",
				element("code", "stoker bucket set BUCKET keep-checkpoints=all"),
			);
	show(
		byId("checkpoints"),
		runs.length ? table(columns, runs, RUNS_MAX) : none,
		notes.map((note) => element("p.quiet", note)),
	);
}
