// Signing in and out. The key lives in this page's memory alone: the browser's storage would keep it
// on disk, and show it to whatever is served at this address later.

import { call } from "./api.js";
import { Dashboard } from "./dashboard.js";
import { announce, byId } from "./dom.js";

const MISPLACED = "The secret key is in the access key's field. It was not sent.";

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
	const misplaced = /SECRET\w*=/.test(byId("access-key").value);
	announce(byId("refusal"), misplaced && MISPLACED);
	if (misplaced) return;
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
