// Sends each form with `data-send` to that REST route, once for each gesture, and shows the outcome.

const UNAUTHORIZED = 401;

function cloneTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** `data-body`, and each field that is filled in. A name that ends in `[]` makes a list. */
function buildBody(form) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const [name, typed] of new FormData(form)) {
    const value = typed.trim();
    if (name.endsWith("[]")) (body[name.slice(0, -2)] ??= []).push(...(value ? [value] : []));
    else if (value) body[name] = value;
  }
  return body;
}

function clearErrors(form) {
  form.querySelector("output").replaceChildren();
  for (const message of form.querySelectorAll("[data-field]")) message.hidden = true;
  for (const input of form.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
}

/** The service reports invalid fields as "name: reason; name: reason". Each shows its own message. */
function showErrors(form, detail) {
  const remaining = [];
  for (const part of detail.split("; ")) {
    const name = part.match(/^(\w+)[.\d]*: /)?.[1];
    const message = name && form.querySelector(`[data-field="${name}"]`);
    if (!message) {
      remaining.push(part);
      continue;
    }
    message.hidden = false;
    form.querySelector(`[name="${name}"], [name="${name}[]"]`)?.setAttribute("aria-invalid", "true");
  }
  form.querySelector("output").textContent = remaining.join("; ");
  form.querySelector("[aria-invalid]")?.focus();
}

function showLoginLink(form) {
  const message = cloneTemplate("session-expired");
  const then = location.pathname + location.search + location.hash;
  message.querySelector("a").search = new URLSearchParams({ then });
  form.querySelector("output").replaceChildren(message);
}

/** In the open panel if there is one, since the page behind a modal dialog is inert. */
function offerUndo({ undo, undoMessage }) {
  const toast = cloneTemplate("undo");
  toast.dataset.send = undo;
  toast.querySelector("span").textContent = undoMessage;
  toast.addEventListener("reset", () => toast.remove());
  (document.querySelector("dialog[open] .toasts") ?? document.getElementById("toasts")).append(toast);
}

/** Resolves to true if the browser is leaving for `data-then`. */
async function send(form, refresh) {
  const [method, url] = form.dataset.send.split(" ");
  const body = method === "POST" ? JSON.stringify(buildBody(form)) : null;
  const response = await fetch(url, { method, body, headers: { "Content-Type": "application/json" } });
  const answer = await response.json().catch(() => ({}));
  if (response.status === UNAUTHORIZED && !form.elements.token) {
    showLoginLink(form);
  } else if (!response.ok) {
    showErrors(form, answer.detail ?? response.statusText);
  } else if (form.dataset.then) {
    location.assign(form.dataset.then.replace("{id}", answer.id));
    return true;
  } else {
    if (form.dataset.undo) offerUndo(form.dataset);
    if (form.matches(".toast")) form.remove();
    await refresh();
  }
  return false;
}

/** `refresh` brings the page up to date after a change. */
export function handleForms(refresh) {
  // After the first click of a double click, another form's button can be under the pointer.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("[data-send] button")) event.preventDefault();
  });
  document.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter" && event.target.closest("[data-send]")) event.preventDefault();
  });
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.send) return;
    event.preventDefault();
    const button = form.querySelector("button");
    clearErrors(form);
    button.disabled = true;
    button.disabled = await send(form, refresh).catch(() => {
      form.querySelector("output").textContent = "The service is not answering.";
      return false;
    });
  });
  addEventListener("pageshow", () => {
    for (const button of document.querySelectorAll("[data-send] button")) button.disabled = false;
  });
}
