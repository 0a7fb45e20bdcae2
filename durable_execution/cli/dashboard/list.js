// The list of executions. `make`, `arrange` and the like are page.js's.
import { get, linkTo } from "./calls.js";

let page = 0;
let items = new Map();

export const fetchList = () => get("executions", { text: byId("find").value, state: byId("state").value, page });
export const linkOf = (arn) => items.get(arn)?.firstChild;

function item(row) {
  const element = items.get(row.arn) ?? make("li", "", Object.assign(make("a"), { href: linkTo(row.arn) }));
  const about = [row.function, row.started, row.executions > 1 && `${number(row.executions)} executions`].filter(Boolean).join(" · ");
  patch(element.firstChild, make("a", "", make("b", "", row.name), make("span", `pill ${row.tone}`, row.state), make("span", "faint", about), make("span", "faint", row.took)));
  return element;
}

export function showList(list) {
  page = list.page;
  items = new Map(list.rows.map((row) => [row.arn, item(row)]));
  const hadFocus = byId("executions").contains(document.activeElement);
  arrange(byId("executions"), [...items.values()]);
  if (hadFocus && document.activeElement === document.body) byId("executions").lastChild?.firstChild.focus({ preventScroll: true });

  byId("none").hidden = list.matches > 0;
  write(byId("none"), list.total ? "No execution matches." : "No executions yet. Start one to see it here.");
  write(byId("range"), list.matches ? `${number(list.skipped + 1)}–${number(list.skipped + list.rows.length)} of ${number(list.matches)}` : "");
  for (const [id, isAtEnd] of [["newer", page === 0], ["older", page === list.lastPage]]) {
    byId(id).hidden = list.lastPage === 0;
    byId(id).setAttribute("aria-disabled", isAtEnd); // a disabled button would lose the focus
  }
  const select = byId("start-function");
  arrange(select, list.functions.map((name) => [...select.options].find((option) => option.value === name) ?? new Option(name.replace(/:\$LATEST$/, ""), name)));
}

export function watchList(refresh) {
  const turnTo = (number) => ((page = number), refresh());
  byId("find").addEventListener("input", () => turnTo(0));
  byId("state").addEventListener("change", () => turnTo(0));
  byId("newer").addEventListener("click", () => turnTo(Math.max(0, page - 1)));
  byId("older").addEventListener("click", () => turnTo(page + 1));
}
