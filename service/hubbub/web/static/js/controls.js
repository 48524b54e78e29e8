import { delegateEvent } from "./events.js";

delegateEvent("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
delegateEvent("click", "[data-close]", (button) => button.closest("dialog").close());

delegateEvent("click", "[data-copy]", async (button) => {
  const source = document.getElementById(button.dataset.copy);
  const label = button.querySelector("span");
  button.dataset.label ??= label.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    label.textContent = "Copied";
  } catch {
    // The clipboard API is unavailable on pages that are served over plain HTTP.
    source.closest("details")?.setAttribute("open", "");
    source.scrollIntoView({ block: "center" });
    getSelection().selectAllChildren(source);
    label.textContent = "Selected: copy it now";
  }
  setTimeout(() => (label.textContent = button.dataset.label), 2500);
});

const getOpenMenus = () => document.querySelectorAll(".menu[open]");

document.addEventListener("click", (event) => {
  for (const menu of getOpenMenus()) menu.open = menu.contains(event.target);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) {
    for (const menu of getOpenMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  }
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// scrollIntoView would also move the point that Tab starts from, past the link that skips to the content.
for (const current of document.querySelectorAll(":is(.nav, .tabs) [aria-current]")) {
  current.parentElement.scrollLeft = current.offsetLeft - (innerWidth - current.offsetWidth) / 2;
}
document.querySelector(".event.chosen")?.scrollIntoView({ block: "center" });
