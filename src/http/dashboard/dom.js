// Builds the page. Text only ever becomes text nodes and attributes, and never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes a string is the class, and a function listens for the event of its name
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children. The keyboard's focus stays on the control with the same id.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.id;
  parent.replaceChildren(...children.filter((child) => child !== false && child !== null && child !== undefined));
  if (focused) document.getElementById(focused)?.focus();
  return parent;
}

/** @param {unknown} error */
export function failure(error) {
  return h("p", { class: "notice failed", role: "alert" }, error instanceof Error ? error.message : String(error));
}

/** @param {import("./api.js").Warning[]} list */
export function warnings(list) {
  const line = (/** @type {number | undefined} */ line) => (line ? `Line ${line}: ` : "");
  return h("div", "stack tight", ...list.map((item) => h("p", "notice warning", line(item.line), item.message)));
}

/**
 * A place that says that it is loading until `work` gives its content, or shows why that failed.
 * @param {() => Promise<Child[]>} work
 */
export function loading(work) {
  const place = h("div", "stack", h("p", { class: "faint", role: "status" }, "Loading…"));
  const again = () => place.replaceWith(loading(work));
  work().then(
    (children) => fill(place, ...children),
    (error) => fill(place, failure(error), h("p", {}, h("button", { click: again }, "Try again"))),
  );
  return place;
}

/**
 * A button that is busy while its work runs, and shows a failure below its row.
 * @param {string} label
 * @param {() => Promise<unknown>} work
 * @param {Attributes} attributes
 */
export function action(label, work, attributes = {}) {
  /** @type {Element | undefined} */
  let shown;
  const button = h("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    shown?.remove();
    await work().catch((error) => (button.closest(".row") ?? button).after((shown = failure(error))));
    button.ariaBusy = null;
  });
  return button;
}

/**
 * @param {string} id
 * @param {string} label
 * @param {[string, string][]} options each one's value and text
 * @param {string} chosen
 * @param {(value: string) => unknown} change
 */
export function choice(id, label, options, chosen, change) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const select = h("select", { id }, ...items);
  select.addEventListener("change", () => change(select.value));
  return h("div", "field", h("label", { for: id, class: "faint" }, label), select);
}

/**
 * @param {string} id
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 */
export function checkbox(id, label, checked, change) {
  const box = h("input", { id, type: "checkbox", checked });
  box.addEventListener("change", () => change(box.checked));
  return h("label", "check", box, label);
}

/**
 * @param {string} label
 * @param {HTMLTableCellElement[]} heads
 * @param {HTMLTableCellElement[][]} rows
 */
export function table(label, heads, rows) {
  const body = h("tbody", {}, ...rows.map((cells) => h("tr", {}, ...cells)));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, ...heads)), body);
  return h("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label }, whole);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function empty(title, ...children) {
  return h("div", "card empty", h("h2", {}, title), ...children);
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${amount.toLocaleString()} ${noun}${amount === 1 ? "" : "s"}`;
}
