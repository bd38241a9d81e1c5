// Who is in charge of the knobs, which guard has a say, and the latest decisions.

import { byId, element, empty, show, table } from "./dom.js";
import { formatClock, knobFormat } from "./format.js";

const DECISIONS_MAX = 6;
const LEVERS = [
	["Stripes", "stripe_count"],
	["Stripe size", "stripe_bytes"],
	["Dirty share", "dirty_share_percent"],
	["Save room", "save_room_percent"],
	["Readahead", "readahead_bytes"],
	["Uploads", "upload_concurrency"],
];
const GUARDS = {
	unfamiliar: "The policy is set aside",
	worse: "The policy is set aside",
	serving: "Uploads and readahead are held back",
};

function describe({ controller, file, shadow, in_charge: by, guard, reason }) {
	const nameOf = (kind) => element("b", kind === "policy" ? file : kind);
	if (shadow) return [nameOf(controller), " runs as a shadow, and the knobs are left alone."];
	if (by === "static") return [nameOf(by), " leaves the knobs alone."];
	return [
		nameOf(by),
		" is in charge",
		by !== controller && [" in place of ", nameOf(controller)],
		". ",
		guard && element("span.guarded", `${GUARDS[guard]}: ${reason}.`),
	];
}

export function showController(state) {
	show(byId("in-charge"), describe(state));
	const columns = [
		["Time", "name", ({ time }) => formatClock(Date.parse(time))],
		["In charge", "word", ({ in_charge }) => in_charge],
		["Guard", "word", ({ guard }) => guard ?? "–"],
		...LEVERS.map(([heading, name]) => [
			heading,
			"figure",
			({ knobs }) => knobFormat(name)(knobs[name]),
		]),
	];
	const none = empty(
		"No knob was moved lately. To choose a controller: ",
		element("code", "stoker controller set NAME"),
	);
	const latest = state.decisions.slice(0, DECISIONS_MAX);
	show(byId("decisions"), latest.length ? table(columns, latest, DECISIONS_MAX) : none);
}
