// Shows the list or one execution, as the address says, and keeps it up to date.
import { get } from "./calls.js";
import { aimFormsAt, showCallbacks, watchForms } from "./forms.js";
import { fetchList, linkOf, showList, watchList } from "./list.js";

const POLL_MILLISECONDS = 1000;
// A long history is asked for less often, so that drawing it takes at most a fifth of the server's time.
const REST_FACTOR = 4;

let arn = null;
let version = "";
let turn = 0;
let timer;

function showExecution(execution) {
  if (!execution) return;
  version = execution.version;
  document.title = execution.name;
  for (const key of ["name", "arn", "notice"]) write(byId(key), execution[key]);
  write(byId("function"), `/ ${execution.function}`);
  byId("drawn").hidden = false;
  showCallbacks(execution.callbacks);
  showDrawing(execution.drawing);
}

async function refresh() {
  clearTimeout(timer);
  const [own, began] = [++turn, performance.now()];
  try {
    const reply = await (arn ? get("execution", { arn, version }) : fetchList());
    if (own !== turn) return;
    (arn ? showExecution : showList)(reply);
    write(byId("trouble"), "");
  } catch (error) {
    if (own !== turn) return;
    write(byId("trouble"), error.message);
  }
  if (!document.hidden) timer = setTimeout(refresh, Math.max(POLL_MILLISECONDS, REST_FACTOR * (performance.now() - began)));
}

function arnInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

async function navigate(event) {
  const before = arn;
  [arn, version] = [arnInAddress(), ""];
  forgetDrawing();
  aimFormsAt(arn);
  if (event) [byId("filter").value, byId("problems").checked] = ["", false];
  for (const id of ["outcome", "arn", "function"]) write(byId(id), "");
  byId("outcome").className = "";
  write(byId("name"), arn.split("/").at(-2) ?? "Unknown execution");
  [byId("home").hidden, byId("one").hidden, byId("drawn").hidden] = [Boolean(arn), !arn, true];
  if (!arn) document.title = "Executions";
  if (event) (arn ? byId("name") : (linkOf(before) ?? byId("home-title"))).focus();
  await refresh();
}

watchList(refresh);
watchForms(refresh);
window.addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
