// Signing in and out. The key lives in this page's memory alone: the buckets share its origin, so a
// page stored in one could read whatever was put in the browser's storage.

import { call } from "./api.js";
import { Dashboard } from "./dashboard.js";
import { announce, byId } from "./dom.js";

/** Also takes a whole line of root-key.env. */
function typed(id) {
	const text = byId(id)
		.value.trim()
		.replace(/^(export\s+)?(AWS|STOKER)_\w+=/, "");
	return text.replace(/^(["'])(.*)\1$/, "$2");
}

/** The reload leaves nothing of the key or the figures in the page. */
function signOut(refusal) {
	history.replaceState(refusal, "");
	location.reload();
}

async function signIn(event) {
	event.preventDefault();
	const key = { access: typed("access-key"), secret: typed("secret-key") };
	const form = byId("sign-in"),
		button = form.querySelector("button");
	announce(byId("refusal"), null);
	button.disabled = true;
	try {
		await call(key, "status");
	} catch (failure) {
		announce(byId("refusal"), failure.message);
		button.disabled = false;
		return;
	}
	form.reset();
	form.remove();
	byId("dashboard").hidden = false;
	new Dashboard(key, (failure) => signOut(failure.message)).start();
}

announce(byId("refusal"), history.state);
history.replaceState(null, "");
byId("sign-out").onclick = () => signOut(null);
byId("sign-in").onsubmit = signIn;
byId("sign-in").hidden = false;
byId("access-key").focus();
