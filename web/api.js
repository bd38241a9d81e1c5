// Calls on the admin API, signed with SigV4 in the page.

import { formatAge } from "./format.js";
import { hex, hmac, sha256 } from "./sha256.js";

const TIMEOUT_MS = 15000;
const UNKNOWN_KEY = "The server has no such access key.";
const KEY_REFUSALS = new Map([
	["InvalidAccessKeyId", UNKNOWN_KEY],
	["AuthorizationHeaderMalformed", UNKNOWN_KEY],
	["SignatureDoesNotMatch", "The secret key is wrong, or a proxy has changed the Host header."],
	["AccessDenied", "That key is not the root key, and only the root key may see the dashboard."],
]);

class Failure extends Error {
	constructor(code, message = KEY_REFUSALS.get(code)) {
		super(message);
		this.code = code;
		this.blamesKey = KEY_REFUSALS.has(code);
	}
}

function signedHeaders(key, method, url, body) {
	const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
	const scope = [time.slice(0, 8), "us-east-1", "s3", "aws4_request"];
	const headers = { "x-amz-content-sha256": hex(sha256(body)), "x-amz-date": time };
	const signed = Object.entries({ host: url.host, ...headers });
	const names = signed.map(([name]) => name).join(";");
	const request = [
		method,
		url.pathname,
		url.search.slice(1),
		...signed.map((header) => header.join(":")),
		"",
		names,
		headers["x-amz-content-sha256"],
	].join("\n");
	const statement = ["AWS4-HMAC-SHA256", time, scope.join("/"), hex(sha256(request))].join("\n");
	const signature = hex([...scope, statement].reduce(hmac, `AWS4${key.secret}`));
	const authorization =
		`AWS4-HMAC-SHA256 Credential=${key.access}/${scope.join("/")}, ` +
		`SignedHeaders=${names}, Signature=${signature}`;
	return { ...headers, authorization };
}

function describeSkew(response) {
	const ahead = (Date.now() - Date.parse(response.headers.get("date"))) / 1000;
	return (
		`This computer's clock is ${formatAge(Math.abs(ahead))} ` +
		`${ahead > 0 ? "ahead of" : "behind"} the server's. A signature holds only within ` +
		"15 minutes, so set the clock that is wrong."
	);
}

function parse(text) {
	try {
		return JSON.parse(text);
	} catch {
		return null;
	}
}

/** The admin API refuses in JSON. A bad signature is refused earlier, in S3's XML. */
function explain(response, text) {
	const answer = parse(text),
		code = answer?.error ?? /<Code>(\w+)</.exec(text)?.[1];
	if (code === "RequestTimeTooSkewed") return new Failure(code, describeSkew(response));
	if (KEY_REFUSALS.has(code)) return new Failure(code);
	const reason = answer?.message ?? code ?? "not as Stoker does";
	return new Failure(code, `The server answered ${response.status}: ${reason}.`);
}

/** A GET, or a POST of `content`. The path and the query must need no escaping. */
export async function call(key, path, query = {}, content = undefined) {
	if (!/^[!-~]+$/.test(key.access)) throw new Failure("InvalidAccessKeyId");
	const url = new URL(`/_stoker/${path}`, location.origin);
	url.search = new URLSearchParams(query);
	url.searchParams.sort();
	const method = content ? "POST" : "GET",
		body = content && JSON.stringify(content);
	const headers = signedHeaders(key, method, url, body ?? "");
	let response, text;
	try {
		const signal = AbortSignal.timeout(TIMEOUT_MS);
		response = await fetch(url, { method, headers, body, signal, cache: "no-store" });
		text = await response.text();
	} catch {
		throw new Failure("NoAnswer", "The server does not answer.");
	}
	const answer = response.ok && parse(text);
	if (!answer) throw explain(response, text);
	return answer;
}
