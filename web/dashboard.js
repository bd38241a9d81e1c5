// Keeps the panels up to date, and says when they are not.

import { call } from "./api.js";
import { fetchRuns, showRuns } from "./checkpoints.js";
import { showController } from "./controller.js";
import { announce, byId, element, show } from "./dom.js";
import { Feed } from "./feed.js";
import { formatClock } from "./format.js";
import { History } from "./history.js";
import { showKnobs } from "./knobs.js";
import { showLoad, showNoVerdict, showVerdict } from "./load.js";
import { showFill, showStatus } from "./storage.js";

const TICK_MS = 250;
const RECENT_SECONDS = 10;
const DIAGNOSED_SECONDS = 30;
const RANGES = [
	{ name: "2 min", seconds: 120, resolution: "fine", count: 120 },
	{ name: "10 min", seconds: 600, resolution: "fine", count: 600 },
	{ name: "1 h", seconds: 3600, resolution: "coarse", count: 120 },
	{ name: "6 h", seconds: 21600, resolution: "coarse", count: 720 },
];

export class Dashboard {
	#range = RANGES[0];
	#buttons = RANGES.map((range) => element("button", range.name));

	/** `onRefusal` gets the failure once the server no longer takes the key. */
	constructor(key, onRefusal) {
		this.key = key;
		this.onRefusal = onRefusal;
		this.live = this.#follow(RANGES[0]);
		this.status = new Feed(3000, () => call(key, "status"));
		this.diagnosis = new Feed(2000, () =>
			call(key, "diagnosis", { seconds: DIAGNOSED_SECONDS }),
		);
		this.controller = new Feed(1000, () => call(key, "controller"));
		this.runs = new Feed(5000, () => fetchRuns(key, this.status.value));
	}

	start() {
		byId("ranges").append(...this.#buttons);
		RANGES.forEach((range, i) => (this.#buttons[i].onclick = () => this.#choose(range)));
		this.#choose(RANGES[0]);
		addEventListener("resize", () => this.#drawHistory());
		document.addEventListener("visibilitychange", () => this.#tick());
		setInterval(() => this.#tick(), TICK_MS);
	}

	#follow({ resolution, count }) {
		const history = new History(resolution, count);
		const ask = async () => ((await history.update(this.key)) ? history.samples : null);
		return new Feed(resolution === "fine" ? 900 : 5000, ask, { rests: false });
	}

	#choose(range) {
		this.#range = range;
		this.charted = range === RANGES[0] ? this.live : this.#follow(range);
		RANGES.forEach((one, i) => this.#buttons[i].setAttribute("aria-pressed", one === range));
		this.#drawHistory();
		this.#tick();
	}

	get #telemetryOff() {
		return this.live.failure?.code === "TelemetryOff";
	}

	#tick() {
		if (document.hidden) return;
		this.#poll(this.live, () => this.#drawHistory());
		this.#poll(this.status, () => this.#drawStatus());
		if (this.status.value) this.#poll(this.runs, () => this.#drawStatus());
		if (!this.live.failure) {
			this.#poll(this.charted, () => this.#drawHistory());
			this.#poll(this.diagnosis, () => {});
			this.#poll(this.controller, () => showController(this.controller.value));
		}
		this.#drawState();
	}

	async #poll(feed, draw) {
		const failed = feed.failure;
		if (!(await feed.poll())) return;
		if (feed.failure?.blamesKey) return this.onRefusal(feed.failure);
		if (failed && !feed.failure)
			[this.status, this.runs, this.diagnosis, this.controller].forEach((one) => one.hurry());
		if (!feed.failure) draw();
		this.#drawState();
	}

	#drawHistory() {
		const recent = (this.live.value ?? []).slice(-RECENT_SECONDS);
		const period = {
			samples: this.charted.value ?? [],
			recent,
			spanMs: 1000 * this.#range.seconds,
		};
		showLoad(period, (this.live.value ?? []).slice(-DIAGNOSED_SECONDS));
		showKnobs(period);
		this.#drawFill();
	}

	get #newest() {
		return this.#telemetryOff ? null : this.live.value?.at(-1);
	}

	#drawFill() {
		if (this.status.value) showFill(this.status.value, this.#newest?.gauges);
	}

	#drawStatus() {
		showStatus(this.status.value);
		this.#drawFill();
		if (this.runs.value) showRuns(this.runs.value, this.#newest?.time_ms ?? Date.now());
	}

	/** What the reader must be told about the figures, if anything. */
	#trouble(pulse) {
		if (pulse.fresh)
			return (
				this.#telemetryOff &&
				"The server runs with --telemetry off, so there is no history to show."
			);
		if (!pulse.value && !pulse.failure) return null;
		const reason = pulse.failure?.message ?? "Nothing new has come from the server.";
		const from = this.#newest
			? `are from ${formatClock(this.#newest.time_ms)}`
			: "are not live";
		return `${reason} The figures below ${from}. Trying again.`;
	}

	#drawState() {
		const pulse = this.#telemetryOff ? this.status : this.live,
			trouble = this.#trouble(pulse);
		const state = pulse.fresh ? "live" : trouble ? "stale" : "connecting";
		byId("dashboard").className = `${state}${this.#telemetryOff ? " no-history" : ""}`;
		show(byId("pulse"), { live: "Live", stale: "Not live", connecting: "Connecting" }[state]);
		announce(byId("trouble"), trouble);
		document.title = state === "stale" ? "Stoker (not live)" : "Stoker";
		for (const [id, feed] of [
			["fill", this.status],
			["buckets", this.status],
			["checkpoints", this.runs],
			["controller", this.controller],
		])
			byId(id).classList.toggle("behind", pulse.fresh && !feed.fresh);
		for (const plot of document.querySelectorAll(".plot"))
			plot.classList.toggle("behind", pulse.fresh && Boolean(this.charted.failure));

		if (state === "stale") showNoVerdict("Not known");
		else if (this.diagnosis.failure) showNoVerdict("Not known", this.diagnosis.failure.message);
		else if (pulse.fresh && this.diagnosis.fresh) showVerdict(this.diagnosis.value);
		else showNoVerdict("Asking the server");
	}
}
