// Figures as people read them. Each takes null, for "nothing was measured".

const NONE = "–";
const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const AGES = [
	["d", 86400],
	["h", 3600],
	["min", 60],
	["s", 1],
];
const brief = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

const orNone = (format) => (value) => (value === null ? NONE : format(value));

export const formatNumber = orNone((value) => (value < 1000 ? brief : whole).format(value));
export const formatClock = (ms) => clock.format(ms);

export const formatSize = orNone((bytes) => {
	let unit = 0;
	for (; bytes >= 1024 && unit < SIZES.length - 1; unit++) bytes /= 1024;
	return `${formatNumber(unit ? bytes : Math.round(bytes))} ${SIZES[unit]}`;
});

export const formatRate = orNone((bytes) => `${formatSize(bytes)}/s`);

/** Only none is 0%, and only all is 100%. */
export const formatShare = orNone((share) => {
	if (share > 0 && share < 0.01) return "<1%";
	return `${share < 1 ? Math.min(99, Math.round(100 * share)) : 100}%`;
});

export const formatMicroseconds = orNone((us) => {
	if (us < 1e3) return `${formatNumber(us)} µs`;
	return us < 1e6 ? `${formatNumber(us / 1e3)} ms` : `${formatNumber(us / 1e6)} s`;
});

export function formatAge(seconds) {
	const [name, size] = AGES.find((age) => seconds >= 2 * age[1]) ?? AGES.at(-1);
	return `${Math.max(0, Math.round(seconds / size))} ${name}`;
}

export const formatCount = (count, noun) =>
	`${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A knob's name ends in its unit. */
export function knobFormat(name) {
	if (name.endsWith("_bytes_per_second")) return formatRate;
	if (name.endsWith("_bytes")) return formatSize;
	if (name.endsWith("_us")) return formatMicroseconds;
	if (name.endsWith("_ms")) return orNone((ms) => formatMicroseconds(1000 * ms));
	if (name.endsWith("_percent")) return orNone((percent) => `${formatNumber(percent)}%`);
	return formatNumber;
}
