// One thing that the page asks the server for, again and again.

/** A slow answer is asked for less often, so that a large store is not kept busy. */
const REST_FACTOR = 10;
const REST_MS_MAX = 30000;
const GRACE_MS = 5000;

export class Feed {
	value = null;
	failure = null;
	#askedMs = -Infinity;
	#freshUntilMs = -Infinity;
	#busy = false;

	/** `ask` gives the new value, or null if there is no news. */
	constructor(intervalMs, ask, { rests = true } = {}) {
		this.intervalMs = this.pauseMs = intervalMs;
		this.ask = ask;
		this.rests = rests;
	}

	/** By the wall clock, as no other runs while the computer sleeps. */
	get fresh() {
		return !this.failure && Date.now() < this.#freshUntilMs;
	}

	hurry() {
		this.#askedMs = -Infinity;
	}

	/** Asks if it is time to, and returns whether it did. */
	async poll() {
		if (this.#busy || performance.now() < this.#askedMs + this.pauseMs) return false;
		this.#busy = true;
		const beganMs = (this.#askedMs = performance.now());
		this.pauseMs = this.intervalMs;
		try {
			const value = await this.ask(),
				tookMs = performance.now() - beganMs;
			if (this.rests)
				this.pauseMs = Math.max(
					this.intervalMs,
					Math.min(REST_FACTOR * tookMs, REST_MS_MAX),
				);
			if (value) this.#freshUntilMs = Date.now() + this.pauseMs + GRACE_MS;
			this.value = value ?? this.value;
			this.failure = null;
		} catch (failure) {
			this.failure = failure;
		}
		this.#busy = false;
		return true;
	}
}
