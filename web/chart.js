// A chart of samples over time in SVG, with a legend, and a reading under the pointer or the keys.

import { element, empty, shape, show, swatch } from "./dom.js";
import { formatClock } from "./format.js";

const MARGIN = { top: 8, right: 4, bottom: 22, left: 66 };
const TIME_STEPS_S = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const TIME_LABEL_WIDTH = 72;

const upTo = (count) => Array.from({ length: count + 1 }, (_, i) => i);

function evenScale(step, most) {
	const count = Math.max(1, Math.ceil(most / step));
	return { ticks: upTo(count).map((i) => i * step), place: (value) => value / (count * step) };
}

/** A scale takes the least and the most value, and gives its ticks and each value's place in 0..1. */
export const scales = {
	decimal(least, most) {
		const quarter = (most || 1) / 4,
			power = 10 ** Math.floor(Math.log10(quarter));
		return evenScale(power * [1, 2, 5, 10].find((n) => n * power >= quarter), most);
	},
	binary: (least, most) => evenScale(2 ** Math.ceil(Math.log2(Math.max(most, 4) / 4)), most),
	share: () => evenScale(0.25, 1),
	logarithmic(least, most) {
		const low = Math.floor(Math.log10(least));
		const count = Math.max(Math.ceil(Math.log10(most)) - low, 1);
		return {
			ticks: upTo(count).map((i) => 10 ** (low + i)),
			place: (value) => (Math.log10(value) - low) / count,
		};
	},
};

/** Points are [x, y], or null for a gap. One that stands alone becomes a dot. */
export function trace(points, stepped) {
	return points
		.map((point, i) => {
			if (!point) return "";
			const [x, y] = point.map((coordinate) => coordinate.toFixed(1));
			if (!points[i - 1]) return `M${x} ${y}h0`;
			return stepped ? `H${x}V${y}` : `L${x} ${y}`;
		})
		.join("");
}

/**
 * A chart's design has `title`, `scale`, `format`, `whenEmpty`, and `series`, each of which has
 * `name`, `colour`, `value(samples)` and perhaps `legend(samples)`. It may be `stacked` or `stepped`,
 * take each point `over` several samples, and say which value `counts` against being empty.
 */
export class Chart {
	#plot = element("div.plot");
	#drawing = element("div");
	#reading = element("div.reading");
	#legend = element("ul.legend");
	#samples = [];
	#cursorMs = null;

	constructor(parent) {
		this.#plot.append(this.#drawing, this.#reading);
		this.#plot.tabIndex = 0;
		this.#plot.setAttribute("role", "group");
		this.#reading.setAttribute("aria-live", "polite");
		this.#plot.onpointermove = this.#plot.onpointerdown = (event) => this.#point(event);
		this.#plot.onpointerleave = (event) => event.pointerType === "touch" || this.#read(null);
		this.#plot.onblur = () => this.#read(null);
		this.#plot.onkeydown = (event) => this.#press(event);
		parent.append(this.#plot, this.#legend);
	}

	/** The legend has the figures of the `recent` samples. */
	draw(design, { samples, recent, spanMs }) {
		const endMs = samples.at(-1)?.time_ms;
		this.design = design;
		this.spanMs = spanMs;
		this.startMs = endMs - spanMs;
		this.#samples = samples.filter(
			({ time_ms }) => time_ms >= this.startMs && time_ms <= endMs,
		);
		this.right = this.#plot.clientWidth - MARGIN.right;
		this.bottom = this.#plot.clientHeight - MARGIN.bottom;
		this.#plot.setAttribute("aria-label", `${design.title}. The arrow keys read its values.`);

		const rows = this.#rows(),
			values = rows.flat().filter((value) => value !== null);
		if (values.some(design.counts ?? Boolean)) {
			show(
				this.#drawing,
				this.#picture(rows, design.scale(Math.min(...values), Math.max(...values))),
			);
		} else {
			show(this.#drawing, empty(this.#samples.length ? design.whenEmpty : "No samples yet."));
			this.#samples = [];
		}
		show(
			this.#legend,
			design.series.map((one) =>
				element(
					"li",
					swatch(one.colour),
					one.name,
					element("b", one.legend?.(recent) ?? design.format(one.value(recent))),
				),
			),
		);
		this.#read(this.#cursorMs);
	}

	#endingAt(at) {
		return this.#samples.slice(Math.max(0, at + 1 - (this.design.over ?? 1)), at + 1);
	}

	/** For each series its values, which in a stack include those below. */
	#rows() {
		const rows = this.design.series.map((one) =>
			this.#samples.map((_, at) => one.value(this.#endingAt(at))),
		);
		for (let i = 1; this.design.stacked && i < rows.length; i++)
			rows[i] = rows[i].map((value, at) => value + rows[i - 1][at]);
		return rows;
	}

	#x(timeMs) {
		return MARGIN.left + ((this.right - MARGIN.left) * (timeMs - this.startMs)) / this.spanMs;
	}

	#picture(rows, scale) {
		const { series, stacked, stepped, format } = this.design;
		const y = (value) => this.bottom - (this.bottom - MARGIN.top) * scale.place(value);
		const xs = this.#samples.map((sample) => this.#x(sample.time_ms));
		const grid = scale.ticks.map((tick) => [
			shape("path", {
				class: "grid",
				d: `M${MARGIN.left} ${Math.round(y(tick)) + 0.5}H${this.right}`,
			}),
			shape(
				"text",
				{ x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" },
				tick ? format(tick) : "0",
			),
		]);
		const paths = rows.map((row, i) => {
			const line = trace(
				row.map((value, at) => (value === null ? null : [xs[at], y(value)])),
				stepped,
			);
			const d = stacked ? `${line}V${this.bottom}H${xs[0]}z` : line;
			return shape("path", { class: `${stacked ? "area" : "line"} ${series[i].colour}`, d });
		});
		return shape("svg", { "aria-hidden": true }, grid, this.#timeAxis(), paths.reverse());
	}

	#timeAxis() {
		const leastMs = (this.spanMs * TIME_LABEL_WIDTH) / (this.right - MARGIN.left);
		const stepMs =
			1000 * (TIME_STEPS_S.find((step) => 1000 * step >= leastMs) ?? TIME_STEPS_S.at(-1));
		const zoneMs = 60000 * new Date(this.startMs).getTimezoneOffset();
		const firstMs = Math.ceil((this.startMs - zoneMs) / stepMs) * stepMs + zoneMs;
		return upTo(Math.floor(this.spanMs / stepMs)).map((i) => {
			const timeMs = firstMs + i * stepMs,
				x = Math.round(this.#x(timeMs)) + 0.5;
			return (
				x < this.right - TIME_LABEL_WIDTH / 3 && [
					shape("path", { class: "grid", d: `M${x} ${this.bottom}v5` }),
					shape(
						"text",
						{ x, y: this.bottom + 17, "text-anchor": "middle" },
						formatClock(timeMs).slice(0, stepMs < 60000 ? 8 : 5),
					),
				]
			);
		});
	}

	#nearest(timeMs) {
		const distances = this.#samples.map((sample) => Math.abs(sample.time_ms - timeMs));
		return distances.indexOf(Math.min(...distances));
	}

	#point(event) {
		const x = event.clientX - this.#plot.getBoundingClientRect().left;
		this.#read(this.startMs + (this.spanMs * (x - MARGIN.left)) / (this.right - MARGIN.left));
	}

	#press(event) {
		const last = this.#samples.length - 1;
		const at = this.#cursorMs === null ? last + 1 : this.#nearest(this.#cursorMs);
		const moves = {
			ArrowLeft: Math.max(at - 1, 0),
			ArrowRight: Math.min(at + 1, last),
			Home: 0,
			End: last,
			Escape: -1,
		};
		if (!(event.key in moves) || event.altKey) return;
		event.preventDefault();
		this.#read(this.#samples[moves[event.key]]?.time_ms ?? null);
	}

	#read(timeMs) {
		this.#cursorMs = timeMs;
		const at = timeMs === null ? -1 : this.#nearest(timeMs),
			sample = this.#samples[at];
		this.#reading.hidden = !sample;
		if (!sample) return;
		const { series, stacked, format } = this.design,
			x = this.#x(sample.time_ms);
		this.#reading.style.left = `${x}px`;
		this.#reading.classList.toggle("leftward", x > this.right / 2);
		show(
			this.#reading,
			element(
				"ul",
				element("li.quiet", formatClock(sample.time_ms)),
				(stacked ? [...series].reverse() : series).map((one) =>
					element(
						"li",
						swatch(one.colour),
						one.name,
						element("b", format(one.value(this.#endingAt(at)))),
					),
				),
			),
		);
	}
}
