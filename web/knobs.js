// Every knob with its course in small, and the chosen one as a chart.

import { Chart, scales, trace } from "./chart.js";
import { byId, element, shape, show } from "./dom.js";
import { knobFormat } from "./format.js";

const chart = new Chart(byId("knob"));
const buttons = new Map();
let chosen = null,
	shown = null;

function sparkline(values) {
	const most = Math.max(...values, 1),
		moved = values.some((value) => value !== values[0]);
	const points = values.map((value, i) => [
		(40 * i) / Math.max(values.length - 1, 1),
		moved ? 13 - (11 * value) / most : 7,
	]);
	const turns = points.filter((_, i) => values[i] !== values[i - 1] || i === values.length - 1);
	return shape(
		"svg",
		{ viewBox: "0 0 40 14", "aria-hidden": true },
		shape("path", { class: `line ${moved ? "knob" : "still"}`, d: trace(turns, true) }),
	);
}

function buttonFor(name) {
	if (!buttons.has(name)) {
		const button = byId("knobs").appendChild(element("button"));
		button.onclick = () => {
			chosen = name;
			showKnobs(shown);
		};
		buttons.set(name, button);
	}
	return buttons.get(name);
}

export function showKnobs(period) {
	const knobs = period.recent.at(-1)?.knobs;
	if (!knobs) return;
	shown = period;
	chosen ??= Object.keys(knobs)[0];
	for (const [name, value] of Object.entries(knobs)) {
		const button = buttonFor(name);
		button.setAttribute("aria-pressed", name === chosen);
		show(
			button,
			element("span", name),
			element("b", knobFormat(name)(value)),
			sparkline(period.samples.map((sample) => sample.knobs[name])),
		);
	}
	chart.draw(
		{
			title: chosen,
			scale: chosen.includes("_bytes") ? scales.binary : scales.decimal,
			format: knobFormat(chosen),
			stepped: true,
			counts: Number.isFinite,
			series: [
				{ name: chosen, colour: "knob", value: (samples) => samples.at(-1).knobs[chosen] },
			],
		},
		period,
	);
}
