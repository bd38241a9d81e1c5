// The panels that come from the history: the answer, the charts and the tenants.

import { Chart, scales } from "./chart.js";
import { bar, byId, element, empty, show, swatch, table } from "./dom.js";
import { formatMicroseconds, formatNumber, formatRate, formatShare, formatSize } from "./format.js";
import { CAUSES, CLASSES, loadsOf, rate, ratio, sum, timeOf, worstP99 } from "./history.js";

const FINDINGS_MAX = 3;
const TENANTS_MAX = 16;
const MARKS = { waiting: "!", healthy: "✓", idle: "–", unknown: "?" };

const overClasses = (figure) => (sample) => sum(loadsOf(sample), figure);
const counter = (name) => (sample) => sample.counters[name];
const byClass = (value) =>
	CLASSES.map((name) => ({ name, colour: name, value: (samples) => value(samples, name) }));

/** The background class is held back on purpose, and no GPU waits for it. */
const overUrgent =
	(figure) =>
	({ classes }) =>
		figure(classes.serving) + figure(classes.training);

function stallBy([cause, name]) {
	const spent = overUrgent((load) => load.causes_us[cause]);
	return {
		name,
		colour: cause,
		value: (samples) => rate(samples, spent) / 1e6,
		legend: (samples) =>
			formatShare(ratio(sum(samples, spent), sum(samples, overUrgent(timeOf)))),
	};
}

function hitRate(name, colour, hit, miss) {
	const value = (samples) => {
		const hits = sum(samples, counter(hit));
		return ratio(hits, hits + sum(samples, counter(miss)));
	};
	return { name, colour, value };
}

const DESIGNS = {
	throughput: {
		title: "Throughput by class",
		scale: scales.binary,
		format: formatRate,
		whenEmpty: "No data was read or written in this time.",
		series: byClass((samples, name) =>
			rate(samples, ({ classes }) => classes[name].sent_bytes + classes[name].received_bytes),
		),
	},
	latency: {
		title: "p99 latency by class",
		scale: scales.logarithmic,
		format: formatMicroseconds,
		whenEmpty: "No request ended in this time.",
		series: byClass((samples, name) => worstP99(samples.map(({ classes }) => classes[name]))),
	},
	stall: {
		title: "Requests under way, by what they wait for",
		scale: scales.decimal,
		format: formatNumber,
		whenEmpty: "No serving or training request was under way in this time.",
		stacked: true,
		series: [...CAUSES].map(stallBy),
	},
	backlog: {
		title: "Drain backlog",
		scale: scales.binary,
		format: formatSize,
		whenEmpty: "Nothing waited to be drained in this time.",
		stacked: true,
		series: [
			{
				name: "to drain",
				colour: "dirty",
				value: (samples) => samples.at(-1)?.gauges.dirty_bytes ?? null,
			},
		],
	},
	hits: {
		title: "Hit rates",
		scale: scales.share,
		format: formatShare,
		whenEmpty: "Nothing was read in this time.",
		counts: Number.isFinite,
		over: 10,
		series: [
			hitRate("RAM", "ram", "cache_hits", "cache_misses"),
			hitRate("backed buckets", "cached", "tier_hit_bytes", "tier_miss_bytes"),
			hitRate("cache buckets", "values", "kv_found", "kv_missed"),
		],
	},
};

const charts = Object.entries(DESIGNS).map(([id, design]) => [new Chart(byId(id)), design]);

/** The doctor puts commands between backticks. */
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", part) : part));

function describeFinding(finding) {
	return element(
		"li",
		element("p", finding.summary),
		element("p.quiet", withCode(finding.advice)),
	);
}

function showHeadline(verdict, text, details) {
	const headline = element(`p.headline.${verdict}`, element("i", MARKS[verdict]), text);
	show(byId("verdict"), headline, details);
}

export function showNoVerdict(text, why) {
	showHeadline("unknown", text, why && element("p.quiet", why));
}

export function showVerdict({ verdict, summary, findings }) {
	const urgent = findings.filter((finding) => finding.class !== "background");
	const details = findings.length
		? element(
				"ol",
				(urgent.length ? urgent : findings).slice(0, FINDINGS_MAX).map(describeFinding),
			)
		: element("p.quiet", summary);
	if (urgent.length) showHeadline("waiting", "Yes, requests are waiting", details);
	else if (findings.length) showHeadline("healthy", "No, only background work waits", details);
	else if (verdict === "idle") showHeadline("idle", "Nothing is asking for data", details);
	else showHeadline("healthy", "No, storage is keeping up", details);
}

function showFigures(recent) {
	const total = (name) =>
		rate(
			recent,
			overClasses((load) => load[name]),
		);
	const figures = [
		["Read", formatRate(total("sent_bytes"))],
		["Written", formatRate(total("received_bytes"))],
		["Requests", `${formatNumber(total("requests"))} /s`],
		["Errors", `${formatNumber(total("errors"))} /s`],
		["Drained", formatRate(rate(recent, counter("drained_bytes")))],
		["Fetched", formatRate(rate(recent, counter("fetched_bytes")))],
	];
	show(
		byId("figures"),
		figures.map(([name, text]) => {
			const [figure, unit] = text.split(" ");
			return element(
				"div",
				element("dt", name),
				element("dd", figure, " ", element("span", unit)),
			);
		}),
	);
}

/** Each with its loads, the busiest first. The server's own upkeep makes no requests. */
function tenantsOf(samples) {
	const tenants = new Map();
	for (const load of samples.flatMap((sample) => sample.tenants).filter(timeOf))
		tenants.set(load.name, [...(tenants.get(load.name) ?? []), load]);
	return [...tenants.values()].sort((a, b) => sum(b, timeOf) - sum(a, timeOf));
}

function describeTime(loads) {
	const total = sum(loads, timeOf);
	const parts = [...CAUSES].map(([cause, name]) => ({
		name,
		colour: cause,
		value: sum(loads, (load) => load.causes_us[cause]),
	}));
	const most = parts.reduce((a, b) => (b.value > a.value ? b : a));
	return element(
		"div.split",
		bar(parts, total),
		element("span", `${formatShare(most.value / total)} ${most.name}`),
	);
}

function showTenants(recent) {
	const seconds = sum(recent, (sample) => sample.duration_ms) / 1000,
		tenants = tenantsOf(recent);
	const each = (name, format) => (loads) => format(sum(loads, (load) => load[name]) / seconds);
	const columns = [
		["Key", "name", (loads) => loads[0].name],
		["Class", "word", (loads) => [swatch(loads.at(-1).class), loads.at(-1).class]],
		["Requests/s", "figure", each("requests", formatNumber)],
		["Read", "figure", each("sent_bytes", formatRate)],
		["Written", "figure", each("received_bytes", formatRate)],
		["p99", "figure", (loads) => formatMicroseconds(worstP99(loads))],
		["Errors/s", "figure", each("errors", formatNumber)],
		["Where its time goes", "wide", describeTime],
	];
	show(
		byId("tenants"),
		tenants.length ? table(columns, tenants, TENANTS_MAX) : empty("No key is making requests."),
	);
}

/** `diagnosed` are the samples that the verdict is about. */
export function showLoad(period, diagnosed) {
	for (const [chart, design] of charts) chart.draw(design, period);
	showFigures(period.recent);
	showTenants(diagnosed);
}
