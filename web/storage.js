// The panels that come from the server's status: alerts, tiers and buckets.

import { bar, byId, element, empty, show, swatch, table } from "./dom.js";
import { formatAge, formatCount, formatNumber, formatSize } from "./format.js";
import { sum } from "./history.js";

const ALERTS_MAX = 8;
const BUCKETS_MAX = 12;

/** Each is what it is about, and what is wrong with that. */
function alertsOf(status) {
	const backed = status.buckets.filter((bucket) => bucket.tier);
	return [
		...status.drives
			.filter((drive) => drive.state !== "working")
			.map((drive) => [drive.folder ?? `Drive ${drive.number}`, `is ${drive.state}.`]),
		...backed
			.filter(({ tier }) => tier.outage)
			.map(({ name, tier }) => [name, `cannot reach its backing store: ${tier.outage}`]),
		...status.damaged.map(({ bucket, key }) => [`${bucket}/${key}`, "is damaged."]),
		...backed.flatMap(({ name, tier }) =>
			tier.stuck.map(({ key, reason }) => [`${name}/${key}`, `cannot be drained: ${reason}`]),
		),
	];
}

function showAlerts(status) {
	const alerts = alertsOf(status);
	byId("alerts-card").hidden = !alerts.length;
	show(
		byId("alerts"),
		alerts
			.slice(0, ALERTS_MAX)
			.map(([subject, fault]) => element("p", element("b", subject), " ", fault)),
		alerts.length > ALERTS_MAX &&
			element("p.quiet", element("code", "stoker status"), " lists more."),
	);
}

function meter(name, summary, parts, total) {
	const legend = parts
		.filter((part) => part.value > 0)
		.map((part) =>
			element("li", swatch(part.colour), part.name, element("b", formatSize(part.value))),
		);
	return element(
		"div.meter",
		element("p", element("b", name), element("span", summary)),
		bar(parts, total),
		element("ul.legend", legend),
	);
}

function driveMeter({ used_bytes, capacity_bytes, dirty_bytes, cached_bytes }) {
	return meter(
		"Drives",
		`${formatSize(used_bytes)} of ${formatSize(capacity_bytes)}`,
		[
			{ name: "local", colour: "local", value: used_bytes - dirty_bytes - cached_bytes },
			{ name: "to drain", colour: "dirty", value: dirty_bytes },
			{ name: "copies", colour: "cached", value: cached_bytes },
		],
		capacity_bytes,
	);
}

function cacheMeter(caches) {
	const [ram, drive, size] = ["ram_bytes", "drive_bytes", "size_bytes"].map((name) =>
		sum(caches, (cache) => cache[name]),
	);
	return meter(
		"Cache buckets",
		`${formatSize(ram + drive)} of ${formatSize(size)}`,
		[
			{ name: "in RAM", colour: "ram", value: ram },
			{ name: "on drives", colour: "values", value: drive },
		],
		size,
	);
}

function spaceMeter(space) {
	const summary = `${formatSize(space.logical_bytes)} logical, ${formatSize(space.stored_bytes)} stored`;
	return meter(
		"Objects",
		summary,
		[
			{ name: "stored", colour: "local", value: space.stored_bytes },
			{ name: "saved", colour: "saved", value: space.logical_bytes - space.stored_bytes },
		],
		space.logical_bytes,
	);
}

function describeBacklog({ tier }) {
	if (!tier) return "–";
	if (!tier.dirty_keys) return "none";
	return [
		formatSize(tier.dirty_bytes),
		element("small", `oldest ${formatAge(tier.oldest_dirty_seconds)}`),
	];
}

function showBuckets({ buckets, caches = [] }) {
	const isCache = new Set(caches.map((cache) => cache.name));
	const kind = ({ name, tier }) =>
		isCache.has(name) ? "cache" : tier ? `write-${tier.write ?? "back"}` : "local";
	const columns = [
		["Bucket", "name", ({ name, tier }) => [name, tier && element("small", tier.backing)]],
		["Kind", "word", kind],
		["Objects", "figure", (bucket) => formatNumber(bucket.objects)],
		["Size", "figure", (bucket) => formatSize(bucket.bytes)],
		["To drain", "figure", describeBacklog],
	];
	show(
		byId("buckets"),
		buckets.length
			? table(
					columns,
					[...buckets].sort((a, b) => b.bytes - a.bytes),
					BUCKETS_MAX,
				)
			: empty("There are no buckets yet. Any S3 client can make one."),
	);
}

/** `gauges` are those of the newest sample, if there is one. */
export function showFill(status, gauges) {
	show(
		byId("fill"),
		gauges && driveMeter(gauges),
		status.caches && cacheMeter(status.caches),
		spaceMeter(status.space),
	);
}

export function showStatus(status) {
	const facts = [
		location.host,
		status.version,
		`up ${formatAge(status.uptime_seconds)}`,
		formatCount(status.drives.length, "drive"),
	];
	show(byId("server"), facts.join(" · "));
	showAlerts(status);
	showBuckets(status);
}
