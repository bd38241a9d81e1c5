// All that the page shows is built here, from text nodes. Nothing is ever parsed as markup.

/** Characters that are invisible, or that turn the text around them. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Children are nodes, strings or lists of them. Those that are false, null or empty are left out. */
function nodes(children) {
	return children
		.flat(Infinity)
		.filter(Boolean)
		.map((child) =>
			child instanceof Node ? child : new Text(String(child).replace(UNPRINTABLE, escaped)),
		);
}

export const byId = (id) => document.getElementById(id);

/** element("span.quiet", "text") */
export function element(selector, ...children) {
	const [tag, ...classes] = selector.split("."),
		made = document.createElement(tag);
	made.classList.add(...classes);
	made.append(...nodes(children));
	return made;
}

export function shape(tag, attributes, ...children) {
	const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
	for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
	made.append(...nodes(children));
	return made;
}

function update(parent, fresh) {
	fresh.forEach((node, i) => {
		const old = parent.childNodes[i];
		if (!old) parent.append(node);
		else if (old.isEqualNode(node)) return;
		else if (old.cloneNode().isEqualNode(node.cloneNode())) update(old, [...node.childNodes]);
		else old.replaceWith(node);
	});
	while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

/** Replaces only what differs, so that a name can be selected while the figures beside it move. */
export const show = (parent, ...children) => update(parent, nodes(children));

/** Shows the text, or hides the element if there is none. */
export function announce(target, text) {
	target.hidden = !text;
	show(target, text);
}

export const swatch = (colour) => element(`i.swatch.${colour}`);
export const empty = (...text) => element("p.empty", text);

/** A bar of parts, each a `colour` and a `value`, out of `total`. */
export function bar(parts, total) {
	return element(
		"div.bar",
		parts
			.filter((part) => part.value > 0)
			.map((part) => {
				const piece = element(`i.${part.colour}`);
				piece.style.width = `${(100 * part.value) / total}%`;
				return piece;
			}),
	);
}

/** A column is [heading, kind, cell(row)]. Rows past `rowsMax` are only counted. */
export function table(columns, rows, rowsMax) {
	const heading = ([name, kind]) => element(`th.${kind}`, name);
	const line = (row) =>
		element(
			"tr",
			columns.map(([, kind, cell]) => element(`td.${kind}`, cell(row))),
		);
	return [
		element(
			"table",
			element("thead", element("tr", columns.map(heading))),
			element("tbody", rows.slice(0, rowsMax).map(line)),
		),
		rows.length > rowsMax && element("p.quiet", `and ${rows.length - rowsMax} more`),
	];
}
