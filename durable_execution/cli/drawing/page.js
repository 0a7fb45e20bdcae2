"use strict";

const ROWS_AT_ONCE = 500;
const CHARACTER_PIXELS = 6.7;
const DEEPEST_INDENT = 10;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = data.rows;
const execution = rows[1];
const rowOf = new WeakMap();
let limit = ROWS_AT_ONCE;

// Strings become text nodes: nothing from a history is ever parsed as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function placed(element, left, right = left) {
  element.style.setProperty("--left", `${left * 100}%`);
  element.style.setProperty("--width", `${(right - left) * 100}%`);
  return element;
}

function terms(list, entries) {
  for (const [term, value] of Object.entries(entries)) list.append(make("div", "", make("dt", "", term), make("dd", "", value)));
  return list;
}

// Works on the tokens, as parsing and printing again would round large numbers.
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, 20));
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return depth++, token + newline();
    if (token === "}" || token === "]") return depth--, newline() + token;
    if (token === ",") return token + newline();
    return token === ":" ? ": " : token.trim();
  });
}

function code(text) {
  const block = make("pre", "", text);
  block.tabIndex = 0;
  return block;
}

const payload = (title, text) => text && make("div", "", make("h2", "", title), code(indented(text)));
const folded = (title, text, className) => text && make("details", className, make("summary", "", title), code(text));
const failure = (error) =>
  error && make("div", "error", make("p", "", error.summary), error.origin && make("p", "origin", error.origin), folded("Stack trace", error.trace, "lines"), folded("Error data", error.data && indented(error.data)));

function details(row) {
  const attempts = make("ol", "attempts");
  for (const attempt of row.items ?? row.attempts ?? []) {
    const title = make("p", "", make("b", "", attempt.title), ` ${attempt.outcome} `, make("span", "faint", attempt.when));
    attempts.append(make("li", "", title, failure(attempt.error), attempt.result && code(indented(attempt.result))));
  }
  return make(
    "div",
    "details",
    row.progress && make("p", "note", row.progress),
    row.note && make("p", "note", row.note),
    row.state === "left open" && make("p", "faint", "History records neither success nor failure. A cancelled operation looks like this."),
    row.facts && terms(make("dl", "facts"), row.facts),
    (row.items || row.attempts) && attempts,
    row.otherItems && make("div", "error", make("p", "", row.otherItems)),
    failure(row.error),
    payload("Input", row.input),
    payload("Message", row.body),
    payload("Reply", row.reply),
    row === execution && payload("Published", data.published),
    payload("Result", row.result),
    row === execution && folded("Event log", data.log, "lines"),
  );
}

function build(row) {
  const track = make("span", "track");
  for (const [left, right, look] of row.spans ?? []) track.append(placed(make("i", `bar ${look}`), left, right));
  const name = make("span", "name", make("b", "", row.name ?? row.kind), row.name && " ", row.name && make("span", "faint", row.kind));
  if (row.depth && row.attempts?.length > 1) name.append(" ", make("span", "badge", `${row.attempts.length} attempts`));
  name.title = name.textContent;
  const remark = row.remark && make("span", row.erred ? "remark bad" : "remark", row.remark);
  row.button = make("button", "row", name, make("span", `state ${row.tone ?? ""}`, row.state), make("span", "took", row.took), track, remark);
  row.button.setAttribute("aria-expanded", false);
  row.button.addEventListener("click", () => {
    const shown = row.element.querySelector(".details");
    if (shown) shown.remove();
    else row.element.append(details(row));
    row.button.setAttribute("aria-expanded", !shown);
  });
  rowOf.set(row.button, row);
  if (row.foldable) {
    row.toggle = make("button", "toggle");
    row.toggle.tabIndex = -1;
    row.toggle.setAttribute("aria-label", `Operations in ${row.name ?? row.kind}`);
    row.toggle.addEventListener("click", () => fold(row, !row.closed));
  }
  row.element = make("div", "item", row.toggle, row.button);
  row.element.setAttribute("role", "listitem");
  row.element.setAttribute("aria-level", (row.depth ?? 0) + 1);
  row.element.style.setProperty("--depth", Math.min(row.depth ?? 0, DEEPEST_INDENT));
}

function fold(row, closed) {
  row.closed = closed;
  render();
  row.button.focus();
}

function foldAll(closed) {
  for (const row of rows) row.closed = closed && row.foldable && row !== execution;
}

// Marks each match and its ancestors, and opens the way to it.
function search() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const problems = byId("problems").checked;
  let found = 0;
  for (const row of rows) row.hidden = Boolean(row.depth && (wanted || problems));
  for (const row of rows.filter((row) => row.hidden)) {
    const errors = (row.items ?? row.attempts ?? []).map((attempt) => attempt.error?.summary);
    const text = [row.name, row.kind, row.state, row.remark, row.otherItems, ...errors].join(" ").toLowerCase();
    if (!text.includes(wanted) || (problems && !row.erred && row.tone !== "warn")) continue;
    found++;
    row.hidden = false;
    for (let above = row.parent; above && (above.hidden || above.closed); above = above.parent) above.hidden = above.closed = false;
  }
  byId("count").textContent = wanted || problems ? `${found.toLocaleString("en")} of ${(rows.length - 2).toLocaleString("en")} match` : "";
  limit = ROWS_AT_ONCE;
  render();
}

function render() {
  for (const row of rows) row.shown = !row.hidden && (!row.parent || (row.parent.shown && !row.parent.closed));
  const shown = rows.filter((row) => row.shown);
  const elements = document.createDocumentFragment();
  for (const row of shown.slice(0, limit)) {
    if (!row.element) build(row);
    row.toggle?.setAttribute("aria-expanded", !row.closed);
    elements.append(row.element);
  }
  byId("rows").replaceChildren(elements);
  byId("more").hidden = shown.length <= limit;
  byId("more").textContent = `Show more (${(shown.length - limit).toLocaleString("en")} rows left)`;
}

function showMore() {
  const last = byId("rows").lastElementChild;
  limit *= 2;
  render();
  last.nextElementSibling.querySelector(".row").focus();
}

function drawAxis() {
  const columns = byId("axis").clientWidth / CHARACTER_PIXELS;
  const [, ticks] = data.ticks.findLast(([needed]) => needed <= columns) ?? data.ticks[0];
  const band = ([left, right, label]) => {
    const element = placed(make("span", "cut", (right - left) * columns >= label.length && label), left, right);
    element.title = `${label}, compressed`;
    return element;
  };
  byId("axis").replaceChildren(...data.cuts.map(band), ...ticks.map(([at, label]) => placed(make("span", "tick", label), at)));
  byId("grid").replaceChildren(
    ...data.cuts.map(([left, right]) => placed(make("span", "cut"), left, right)),
    ...ticks.map(([at]) => placed(make("span", "tick"), at)),
  );
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const row = rowOf.get(event.target);
  const focus = (element) => element?.querySelector(".row").focus();
  const rowKeys = row && {
    ArrowDown: () => (row.element.nextElementSibling || byId("more").hidden ? focus(row.element.nextElementSibling) : showMore()),
    ArrowUp: () => focus(row.element.previousElementSibling),
    ArrowLeft: () => (row.foldable && !row.closed ? fold(row, true) : focus(row.parent?.element)),
    ArrowRight: () => row.foldable && fold(row, false),
    Home: () => focus(byId("rows").firstElementChild),
    End: () => focus(byId("rows").lastElementChild),
  };
  const action = event.key === "/" && event.target !== byId("filter") ? () => byId("filter").focus() : rowKeys?.[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

const ancestors = [];
for (const row of rows.slice(1)) {
  row.parent = ancestors[(row.depth ?? 0) - 1];
  if (row.parent) row.parent.foldable = true;
  ancestors[row.depth ?? 0] = row;
}
foldAll(rows.length > ROWS_AT_ONCE);

byId("heading").append(make("span", `pill ${execution.tone ?? ""}`, execution.state));
terms(byId("figures"), data.figures);
byId("cost").append(folded("How the cost is estimated", data.cost, "lines"));
const legend = Object.entries(data.legend).map(([look, words]) => [`bar ${look}`, words]);
if (data.cutCount) legend.push(["cut", data.cuts.length ? "compressed" : `${data.cutCount.toLocaleString("en")} waits compressed`]);
byId("legend").append(...legend.map(([look, words]) => make("li", "", make("span", "track", placed(make("i", look), 0, 1)), words)));

byId("filter").addEventListener("input", search);
byId("problems").addEventListener("change", search);
byId("expand").addEventListener("click", () => (foldAll(false), render()));
byId("collapse").addEventListener("click", () => (foldAll(true), render()));
byId("more").addEventListener("click", showMore);
document.addEventListener("keydown", onKey);
window.addEventListener("resize", drawAxis);
search();
drawAxis();
