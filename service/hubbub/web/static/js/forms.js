import { delegateEvent } from "./events.js";

delegateEvent("submit", "form[method=get]", (form, event) => {
  event.preventDefault();
  const filledEntries = [...new FormData(form)].filter(([, value]) => value);
  location.assign(form.getAttribute("action") + (filledEntries.length ? `?${new URLSearchParams(filledEntries)}` : ""));
});

// On a closed select, each arrow key or letter is a change. Those changes apply on Enter or blur.
const FILTER_SELECTOR = "form[method=get] select";
let isKeyboardChange = false;
delegateEvent("keydown", FILTER_SELECTOR, (select, event) => {
  isKeyboardChange = !["Enter", "Tab", " "].includes(event.key) && !event.altKey;
  if (event.key === "Enter") applyFilter(select);
});
delegateEvent("keyup", FILTER_SELECTOR, () => (isKeyboardChange = false));
delegateEvent("pointerdown", FILTER_SELECTOR, () => (isKeyboardChange = false));
delegateEvent("change", FILTER_SELECTOR, (select) => {
  select.dataset.changed = "yes";
  if (!isKeyboardChange) applyFilter(select);
});
delegateEvent("focusout", FILTER_SELECTOR, applyFilter);

function applyFilter(select) {
  if (!select.dataset.changed) return;
  delete select.dataset.changed;
  select.form.requestSubmit();
}

delegateEvent("click", "[data-add]", (button) => {
  const template = document.getElementById(button.dataset.add);
  template.before(template.content.cloneNode(true));
  template.previousElementSibling.querySelector("input:not([type=hidden]), textarea").focus();
});

delegateEvent("click", "[data-remove]", (button) => {
  button.form.querySelector("[data-add]").focus();
  button.closest("fieldset").remove();
});

// Renders the service's preview of the current values in the form's <output>.
let previewController;
delegateEvent("change", "form[data-preview]", async (form) => {
  previewController?.abort();
  previewController = new AbortController();
  const body = new URLSearchParams(new FormData(form));
  try {
    const response = await fetch(form.dataset.preview, { method: "POST", body, signal: previewController.signal });
    if (response.ok && !response.redirected) form.querySelector("output").innerHTML = await response.text();
  } catch (error) {
    if (error.name !== "AbortError") form.querySelector("output").textContent = "Hubbub cannot be reached.";
  }
});

// `autocomplete="off"` keeps a field out of the session history, but the back/forward cache keeps the whole page.
addEventListener("pagehide", () => {
  for (const field of document.querySelectorAll("[data-secret], [type=password]")) field.value = field.defaultValue;
  document.getElementById("secret")?.replaceChildren();
});
