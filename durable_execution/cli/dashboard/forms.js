// The forms. Nothing that was typed is cleared unless the server has taken it.
import { linkTo, post } from "./calls.js";

const FORMS = ["answer", "reject", "send", "cancel"];
const drafts = new Map();
let arn = null;
// By form: its latest submission. An outcome is told only while its submission is the latest.
let latest = {};

function say(name, { said, message, field, reply }) {
  const [form, box] = [byId(name), byId(`${name}-said`)];
  box.classList.toggle("bad", Boolean(message));
  box.replaceChildren(...[message ?? said, reply && code(indented(reply))].filter(Boolean));
  for (const control of document.querySelectorAll(`[aria-describedby="${box.id}"]`)) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
  const faulty = field === "callback" ? byId("callback") : field && form.elements[field];
  if (!faulty) return;
  faulty.setAttribute("aria-invalid", true);
  faulty.setAttribute("aria-describedby", box.id);
  if (form.contains(document.activeElement)) faulty.focus();
}

function onSubmit(name, refresh, then) {
  const form = byId(name);
  const button = form.querySelector("button");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled === "true") return;
    const submission = (latest[name] = {});
    const isLatest = () => latest[name] === submission;
    button.ariaDisabled = true;
    say(name, { said: "Sending…" });
    try {
      const fields = { arn: arn ?? "", callback: byId("callback").value, ...Object.fromEntries(new FormData(form)) };
      const outcome = await post(name, fields).finally(() => (button.ariaDisabled = false));
      if (!isLatest()) return;
      say(name, outcome);
      const rest = then?.(outcome, isLatest);
      refresh();
      await rest;
    } catch (error) {
      if (isLatest()) say(name, error);
    }
  });
  form.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && (event.preventDefault(), form.requestSubmit()));
}

async function awaitReply(sent, isLatest) {
  let outcome = {};
  while (isLatest() && !outcome.said) outcome = await post("reply", sent);
  if (isLatest()) say("send", outcome);
}

function moveOn(field) {
  byId(field).value = "";
  byId("callback").selectedOptions[0]?.remove();
}

export function watchForms(refresh) {
  onSubmit("start", refresh, (started) => {
    byId("start-name").value = "";
    location.hash = linkTo(started.arn);
  });
  onSubmit("answer", refresh, () => moveOn("answer-text"));
  onSubmit("reject", refresh, () => moveOn("reject-reason"));
  onSubmit("send", refresh, awaitReply);
  onSubmit("cancel", refresh);
}

// Each execution has drafts of its own, so that what was typed for one is neither lost nor sent to another.
export function aimFormsAt(next) {
  const fields = FORMS.flatMap((name) => [...byId(name).querySelectorAll("textarea, input:not([type=checkbox])")]);
  drafts.set(arn, fields.map((field) => field.value));
  fields.forEach((field, index) => (field.value = drafts.get(next)?.[index] ?? ""));
  [arn, latest] = [next, {}];
  for (const name of ["start", ...FORMS]) say(name, {});
  byId("callback").replaceChildren();
}

export function showCallbacks(callbacks) {
  const select = byId("callback");
  const [chosen] = select.selectedOptions;
  const known = new Map([...select.options].map((option) => [option.value, option]));
  const counts = new Map();
  const options = callbacks.map(({ id, name }) => {
    counts.set(name, (counts.get(name) ?? 0) + 1);
    const option = known.get(id) ?? new Option("", id);
    option.dataset.name = name;
    return option;
  });
  for (const option of options) write(option, counts.get(option.dataset.name) > 1 ? `${option.dataset.name} (…${option.value.slice(-12)})` : option.dataset.name);
  // One that closes under the reader stays chosen, or the answer would go to another.
  const isInUse = select.closest("details").open || byId("answer-text").value || byId("reject-reason").value;
  if (chosen?.value && !options.includes(chosen) && isInUse) {
    write(chosen, `${chosen.dataset.name} (closed)`);
    options.unshift(chosen);
  }
  arrange(select, options.length ? options : [new Option("None is open", "")]);
  if (options.includes(chosen)) chosen.selected = true;
  byId("waiting").hidden = !callbacks.length;
  write(byId("waiting"), `${number(callbacks.length)} open`);
}
