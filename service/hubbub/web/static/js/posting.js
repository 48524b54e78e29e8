// Forms are posted in the background, so that an error appears beside the fields and no input is lost.
import { delegateEvent } from "./events.js";

const NETWORK_ERROR = { message: "Hubbub cannot be reached. Check that it is running, then try again.", fields: [] };

delegateEvent("submit", "form[method=post]", async (form, event) => {
  if (event.defaultPrevented) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const action = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  form.ariaBusy = "true";
  try {
    const response = await fetch(action, { method: "POST", body });
    if (response.redirected) return navigateAfterSubmit(form, response.url);
    if (response.ok) return replacePage(await response.text());
    showFormError(form, (await response.json()).error);
  } catch {
    showFormError(form, NETWORK_ERROR);
  }
  form.ariaBusy = null;
});

function navigateAfterSubmit(form, url) {
  if (form.dataset.done) sessionStorage.setItem("done", form.dataset.done);
  if (url === location.href.split("#")[0]) location.reload();
  else location.assign(url);
}

function replacePage(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  document.querySelector("main").replaceChildren(...page.querySelector("main").childNodes);
  document.querySelector("main [data-copy]")?.focus();
}

function showFormError(form, { message, fields }) {
  for (const invalidField of form.querySelectorAll("[aria-invalid]")) invalidField.ariaInvalid = null;
  const lines = fields.map(({ field, message }) => {
    const { input, label } = findField(form, field);
    if (input) input.ariaInvalid = "true";
    if (!label) return message;
    return /^(is|must|does) /.test(message) ? `“${label}” ${message}` : `${label}: ${message}`;
  });
  const text = [...new Set(lines)].join("\n") || message;
  const errorElement = form.querySelector(".refusal");
  if (!errorElement) return showToast(text.replaceAll("`", ""), "bad");
  const parts = (text[0].toUpperCase() + text.slice(1)).split("`");
  errorElement.replaceChildren(
    ...parts.map((part, index) => (index % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part)),
  );
  errorElement.scrollIntoView({ block: "nearest" });
}

// Maps an error's path, such as `budget.usd` or `goals.1.expect.calls`, to the control that holds the value.
function findField(form, path) {
  const segments = path.split(".");
  for (const [position, name] of segments.entries()) {
    const controls = [...form.elements].filter((control) => control.name === name);
    const index = Number(segments[position - 1]);
    const input = controls[index || 0];
    const label = input?.labels?.[0]?.querySelector(".label")?.firstChild.textContent.trim();
    if (!label) continue;
    const group = controls.length > 1 && index >= 0 ? ` (${index + 1} of ${controls.length})` : "";
    const innerPath = segments.slice(position + 1).join(".");
    return { input, label: label + group + (innerPath && `, \`${innerPath}\``) };
  }
  return { label: path && `\`${path}\`` };
}

function showToast(text, tone) {
  const element = document.querySelector(".toast");
  element.textContent = text[0].toUpperCase() + text.slice(1);
  element.className = `toast ${tone}`;
  setTimeout(() => (element.textContent = ""), tone === "bad" ? 12000 : 4000);
}

addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
  if (sessionStorage.done) showToast(sessionStorage.done, "good");
  sessionStorage.removeItem("done");
});
