// SHA-256 and HMAC. Browsers withhold crypto.subtle from pages that came by plain http.

const PRIMES = [];
for (let n = 2; PRIMES.length < 64; n++) if (PRIMES.every((prime) => n % prime)) PRIMES.push(n);

/** The first 32 bits of the fraction of a root. In integers, as Math.cbrt need not be exact. */
function rootBits(number, degree) {
	const scaled = BigInt(number) << (32n * degree);
	let root = 0n;
	for (let bit = 1n << 36n; bit; bit >>= 1n) if ((root | bit) ** degree <= scaled) root |= bit;
	return Number(root & 0xffffffffn);
}

const INITIAL = Int32Array.from(PRIMES.slice(0, 8), (prime) => rootBits(prime, 2n));
const ROUNDS = Int32Array.from(PRIMES, (prime) => rootBits(prime, 3n));
const BLOCK_SIZE = 64;

const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));
const bytesOf = (data) => (typeof data === "string" ? new TextEncoder().encode(data) : data);

function compress(state, block) {
	const words = new Int32Array(64);
	for (let i = 0; i < 16; i++) words[i] = block.getInt32(4 * i);
	for (let i = 16; i < 64; i++) {
		const early = words[i - 15],
			late = words[i - 2];
		words[i] =
			words[i - 16] +
			(rotate(early, 7) ^ rotate(early, 18) ^ (early >>> 3)) +
			words[i - 7] +
			(rotate(late, 17) ^ rotate(late, 19) ^ (late >>> 10));
	}
	let [a, b, c, d, e, f, g, h] = state;
	for (let i = 0; i < 64; i++) {
		const first =
			h +
			(rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
			((e & f) ^ (~e & g)) +
			ROUNDS[i] +
			words[i];
		const second =
			(rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
		[a, b, c, d, e, f, g, h] = [(first + second) | 0, a, b, c, (d + first) | 0, e, f, g];
	}
	[a, b, c, d, e, f, g, h].forEach((word, i) => (state[i] += word));
}

/** Takes a string or bytes, and gives bytes. */
export function sha256(data) {
	const bytes = bytesOf(data);
	const padded = new Uint8Array(Math.ceil((bytes.length + 9) / BLOCK_SIZE) * BLOCK_SIZE);
	padded.set(bytes);
	padded[bytes.length] = 0x80;
	new DataView(padded.buffer).setBigUint64(padded.length - 8, BigInt(8 * bytes.length));

	const state = INITIAL.slice();
	for (let at = 0; at < padded.length; at += BLOCK_SIZE)
		compress(state, new DataView(padded.buffer, at));
	const digest = new DataView(new ArrayBuffer(32));
	state.forEach((word, i) => digest.setInt32(4 * i, word));
	return new Uint8Array(digest.buffer);
}

export function hmac(key, data) {
	const bytes = bytesOf(key),
		block = new Uint8Array(BLOCK_SIZE);
	block.set(bytes.length > BLOCK_SIZE ? sha256(bytes) : bytes);
	const keyed = (pad, rest) => sha256(Uint8Array.of(...block.map((byte) => byte ^ pad), ...rest));
	return keyed(0x5c, keyed(0x36, bytesOf(data)));
}

export const hex = (bytes) => Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");
