"use strict";

const ROWS_AT_ONCE = 500;
const CHARACTER_PIXELS = 6.7;
const DEEPEST_INDENT = 10;

const number = (count) => count.toLocaleString("en");
const byId = (id) => document.getElementById(id);
const rowOf = new WeakMap();
let data = null;
let rows = [];
// By a row's key: its elements, and what the reader has done to it. These outlast a new drawing of the same execution.
let views = new Map();
let limit = ROWS_AT_ONCE;
let applied = "";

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

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Moves only the elements that are out of place, as one that is moved loses its focus and scroll.
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function terms(list, entries) {
  list.replaceChildren(...Object.entries(entries).map(([term, value]) => make("div", "", make("dt", "", term), make("dd", "", value))));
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
const folded = (title, text) => text && make("details", "", make("summary", "", title), code(text));
const failure = (error) =>
  error && make("div", "error", make("p", "", error.summary), error.origin && make("p", "origin", error.origin), folded("Stack trace", error.trace), folded("Error data", error.data && indented(error.data)));

function details(row) {
  const attempts = make("ol", "attempts");
  for (const attempt of row.items ?? row.attempts ?? []) {
    const title = make("p", "", make("b", "", attempt.title), ` ${attempt.outcome} `, make("span", "faint", [attempt.when, attempt.request].filter(Boolean).join(", ")));
    attempts.append(make("li", "", title, failure(attempt.error), attempt.result && code(indented(attempt.result))));
  }
  const facts = { ...(row.name && { Name: row.wholeName ?? row.name, Kind: row.kind }), ...row.facts };
  const isWhole = row === rows[1];
  return make(
    "div",
    "details",
    row.progress && make("p", "note", row.progress),
    row.note && make("p", "note", row.note),
    row.state === "left open" && make("p", "faint", "History records neither success nor failure. A cancelled operation looks like this."),
    row.state === "not fired" && make("p", "faint", "Its context ended before it was due, as is usual for a timeout."),
    Object.keys(facts).length && terms(make("dl", "facts"), facts),
    (row.items || row.attempts) && attempts,
    row.otherItems && make("div", "error", make("p", "", row.otherItems)),
    failure(row.error),
    payload("Input", row.input),
    payload("Message", row.body),
    payload("Reply", row.reply),
    isWhole && payload("State", data.published),
    payload("Result", row.result),
    isWhole && folded(data.logTitle, data.log),
  );
}

// Makes `shown` read as `fresh` does, and keeps each element that both have, with its focus, scroll and opening.
function patch(shown, fresh) {
  const sortOf = (node) => `${node.nodeName} ${node.className} ${node.firstChild?.nodeName === "H2" ? node.firstChild.textContent : ""}`;
  const spare = new Map();
  for (const node of [...shown.childNodes].reverse()) (spare.get(sortOf(node)) ?? spare.set(sortOf(node), []).get(sortOf(node))).push(node);
  const nodes = [...fresh.childNodes].map((node) => {
    const old = spare.get(sortOf(node))?.pop();
    if (old?.nodeType === Node.ELEMENT_NODE) patch(old, node);
    else if (old) write(old, node.textContent);
    return old ?? node;
  });
  arrange(shown, nodes);
}

function build(view) {
  view.button = make("button", "row");
  view.button.setAttribute("aria-expanded", false);
  view.button.addEventListener("click", () => {
    view.details?.remove();
    view.details = view.details ? null : view.element.appendChild(details(view.row));
    view.button.setAttribute("aria-expanded", Boolean(view.details));
  });
  rowOf.set(view.button, view);
  view.element = make("div", "item", view.button);
  view.element.setAttribute("role", "listitem");
}

function paint(row, hides) {
  const view = row.view;
  const track = make("span", "track");
  for (const [left, right, look] of row.spans ?? []) track.append(placed(make("i", `bar ${look}`), left, right));
  const name = make("span", "name", make("b", "", row.name ?? row.kind), row.name && " ", row.name && make("span", "faint", row.kind));
  if (row.depth && row.attempts?.length > 1) name.append(" ", make("span", "badge", `${row.attempts.length} attempts`));
  view.button.title = name.textContent;
  const remark = row.remark && make("span", row.erred ? "remark bad" : "remark", row.remark);
  const inside = hides && make("span", "inside bad", `${number(row.failuresInside)} failed inside`);
  const state = make("span", `state ${hides && row.tone === "ok" ? "" : (row.tone ?? "")}`, row.state);
  view.button.replaceChildren(...[name, state, make("span", "took", row.took), track, remark, inside].filter(Boolean));
  if (row.foldable && !view.toggle) {
    view.toggle = make("button", "toggle");
    view.toggle.tabIndex = -1;
    view.toggle.setAttribute("aria-label", `Operations in ${row.name ?? row.kind}`);
    view.toggle.addEventListener("click", () => fold(view.row, !isClosed(view.row)));
    view.element.prepend(view.toggle);
  }
  view.element.setAttribute("aria-level", (row.depth ?? 0) + 1);
  view.element.style.setProperty("--depth", Math.min(row.depth ?? 0, DEEPEST_INDENT));
  if (view.details) patch(view.details, details(row));
  row.painted = hides;
}

// Under a filter, a row is open if it leads to a match. What the reader folds or unfolds then lasts until it changes.
const isClosed = (row) => (applied ? (row.view.closedInFilter ?? !row.leads) : row.view.closed);

function fold(row, closed) {
  if (applied) Object.assign(row.view, { closedInFilter: closed, whole: !closed });
  else row.view.closed = closed;
  render();
  row.view.button.focus();
}

function foldAll(closed) {
  for (const row of rows.filter((row) => row.foldable && row !== rows[1])) {
    if (applied) Object.assign(row.view, { closedInFilter: closed, whole: !closed && !row.leads });
    else row.view.closed = closed;
  }
  render();
}

function textOf(row) {
  const ofError = (error) => [error?.summary, error?.origin];
  const attempts = (row.items ?? row.attempts ?? []).map((each) => [`${each.title} ${each.outcome}`, each.request, ofError(each.error)]);
  return [row.wholeName ?? row.name, row.kind, row.state, row.remark, row.otherItems, ofError(row.error), attempts].flat(3).join(" ").toLowerCase();
}

// Marks each match, and the rows that lead to one.
function search() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const problems = byId("problems").checked;
  const filter = wanted || problems ? `${problems} ${wanted}` : "";
  if (filter !== applied) {
    for (const view of views.values()) view.closedInFilter = view.whole = undefined;
    limit = ROWS_AT_ONCE;
    applied = filter;
  }
  let found = 0;
  for (const row of rows) {
    row.leads = false;
    row.matches = !filter || ((!problems || row.erred || row.notable) && (row.text ??= textOf(row)).includes(wanted));
    if (!filter || !row.matches) continue;
    found++;
    for (let above = row.parent; above && !above.leads; above = above.parent) above.leads = true;
  }
  write(byId("count"), filter && `${number(found)} of ${number(rows.length)} match`);
  render();
}

function render() {
  const shown = rows.filter((row) => {
    const passes = row.matches || row.leads || row.parent?.view.whole;
    return (row.shown = passes && (!row.parent || (row.parent.shown && !isClosed(row.parent))));
  });
  // A row owns up to the failures inside it whenever a fold, the filter or the limit keeps any of them from view.
  const drawn = new Set(shown.slice(0, limit));
  const hiding = new Set();
  for (const row of rows) {
    if (drawn.has(row) || !(row.failuresInside || row.tone === "bad")) continue;
    let above = row.parent;
    while (above && !drawn.has(above)) above = above.parent;
    hiding.add(above);
  }
  for (const row of drawn) {
    const hides = Boolean(row.failuresInside) && hiding.has(row);
    if (!row.view.element) build(row.view);
    if (row.painted !== hides) paint(row, hides);
    row.view.toggle?.setAttribute("aria-expanded", !isClosed(row));
  }
  arrange(byId("rows"), [...drawn].map((row) => row.view.element));
  byId("more").hidden = shown.length <= limit;
  byId("more").textContent = `Show more (${number(shown.length - limit)} rows left)`;
}

function showMore() {
  const last = byId("rows").lastElementChild;
  limit *= 2;
  render();
  last.nextElementSibling.querySelector(".row").focus();
}

function drawAxis() {
  if (!data) return;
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
  if (event.altKey || event.ctrlKey || event.metaKey || !data) return;
  const view = rowOf.get(event.target);
  const row = view?.row;
  const focus = (element) => element?.querySelector(".row").focus();
  const rowKeys = row && {
    ArrowDown: () => (view.element.nextElementSibling || byId("more").hidden ? focus(view.element.nextElementSibling) : showMore()),
    ArrowUp: () => focus(view.element.previousElementSibling),
    ArrowLeft: () => (row.foldable && !isClosed(row) ? fold(row, true) : focus(row.parent?.view.element)),
    ArrowRight: () => row.foldable && fold(row, false),
    Home: () => focus(byId("rows").firstElementChild),
    End: () => focus(byId("rows").lastElementChild),
  };
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  const action = event.key === "/" && !isTyping ? () => byId("filter").focus() : rowKeys?.[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

// Call it again with a later drawing of the same execution, or after forgetDrawing() with that of another.
function showDrawing(drawing) {
  data = drawing;
  rows = data.rows;
  const earlier = views;
  const ancestors = [];
  views = new Map();
  for (const row of rows) {
    row.view = earlier.get(row.key) ?? { closed: rows.length > ROWS_AT_ONCE && row !== rows[1] };
    views.set(row.key, Object.assign(row.view, { row }));
    row.parent = ancestors[(row.depth ?? 0) - 1];
    if (row.parent) row.parent.foldable = true;
    ancestors[row.depth ?? 0] = row;
  }
  byId("outcome").className = `pill ${rows[1].tone ?? ""}`;
  write(byId("outcome"), rows[1].state);
  patch(byId("figures"), terms(make("dl"), data.figures));
  patch(byId("cost"), make("div", "", folded("How the cost is estimated", data.cost)));
  const legend = Object.entries(data.legend).map(([look, words]) => [`bar ${look}`, words]);
  if (data.cutCount) legend.push(["cut", data.cuts.length ? "compressed" : `${number(data.cutCount)} waits compressed`]);
  byId("legend").replaceChildren(...legend.map(([look, words]) => make("li", "", make("span", "track", placed(make("i", look), 0, 1)), words)));
  search();
  drawAxis();
}

function forgetDrawing() {
  [data, rows, views, limit] = [null, [], new Map(), ROWS_AT_ONCE];
}

byId("filter").addEventListener("input", search);
byId("problems").addEventListener("change", search);
byId("expand").addEventListener("click", () => foldAll(false));
byId("collapse").addEventListener("click", () => foldAll(true));
byId("more").addEventListener("click", showMore);
document.addEventListener("keydown", onKey);
window.addEventListener("resize", drawAxis);
// After Back, the browser fills in the filter again, late and with no event.
window.addEventListener("pageshow", () => setTimeout(search));
