// Calls the server. A refusal becomes an error with its message, and the field at fault if there is one.

const UNREACHABLE = "The server does not answer. Check that durable-execution serve is still running on this port.";

async function call(path, options) {
  let response, body;
  try {
    response = await fetch(`/page/${path}`, options);
    body = response.status === 204 ? null : await response.json();
  } catch {
    throw new Error(UNREACHABLE);
  }
  if (!response.ok) throw Object.assign(new Error(body.message ?? body.Message), { field: body.field });
  return body;
}

export const get = (path, query) => call(`${path}?${new URLSearchParams(query)}`);
export const post = (path, fields) => call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) });
export const linkTo = (arn) => `#${encodeURIComponent(arn)}`;
