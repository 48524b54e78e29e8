// The chat panel, for guests and in the playground.
import { ChatApps } from "./chat-apps.js";
import { ChatConnection, generateKey } from "./chat-connection.js";
import { delegateEvent } from "./events.js";
import { morphNode } from "./morph.js";

const AUTO_SCROLL_MARGIN_PX = 160;
export const chatPanel = document.querySelector(".room");
const log = chatPanel.querySelector(".chat");
const composer = chatPanel.querySelector(".composer");
const input = composer.querySelector("textarea");
const composerError = chatPanel.querySelector(".room-foot .refusal");
const choices = document.getElementById("choices");
const connection = new ChatConnection(chatPanel, applyUpdate);
const apps = new ChatApps(connection, fillInput);
let isAutoScrolling = true;
let draftKey = generateKey();

function parseElement(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html }).content.firstElementChild;
}

function applyUpdate(update) {
  for (const turn of update.turns.map(parseElement)) {
    const existing = document.getElementById(turn.id);
    if (existing) morphNode(existing, turn);
    else log.append(turn);
  }
  morphNode(document.getElementById("chat-status"), parseElement(update.status));
  log.ariaBusy = update.busy;
  composer.hidden = update.ended;
  if (!update.can_start_chat) for (const button of document.querySelectorAll("[data-leave]")) button.remove();
  showDialog(parseElement(update.dialog));
  apps.applyUpdate(update);
  chatPanel.dispatchEvent(new Event("update"));
}

function showDialog(dialog) {
  const existing = chatPanel.querySelector("dialog");
  if (existing?.id === dialog?.id) return;
  existing?.close();
  existing?.remove();
  if (!dialog) return;
  chatPanel.querySelector(".room-dialog").append(dialog);
  dialog.addEventListener("close", () => dialog.isConnected && submitDialog(dialog.querySelector("form"), "cancel"));
  dialog.showModal();
}

/** Resolves to whether `request` succeeded. On failure, shows the message in `errorElement`. */
async function awaitRequest(request, errorElement = composerError) {
  errorElement.textContent = "";
  return request.then(
    () => true,
    (error) => !(errorElement.textContent = error.message),
  );
}

function fillInput(text) {
  input.value = text;
  input.focus();
}

delegateEvent("submit", ".composer", async (form, event) => {
  event.preventDefault();
  const text = input.value;
  if (form.ariaBusy || !text.trim()) return;
  form.ariaBusy = "true";
  isAutoScrolling = true;
  const message = { kind: "say", key: `${draftKey}-${text.length}`, text };
  const chosen = Object.fromEntries([...new FormData(choices)].filter(([, value]) => value));
  if (
    await awaitRequest(connection.url ? connection.sendEntry(message) : connection.startChat({ ...message, ...chosen }))
  ) {
    input.value = input.value.startsWith(text) ? input.value.slice(text.length) : input.value;
    draftKey = generateKey();
    choices.querySelector("fieldset")?.setAttribute("disabled", "");
  }
  form.ariaBusy = null;
});

delegateEvent("keydown", ".composer textarea", (_, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});

// Ratings are sent sequentially, so that the last one wins.
let ratingQueue = Promise.resolve();
const latestRatings = new WeakMap();
function submitRating(form) {
  const status = form.querySelector("[role=status]");
  const { rating: stars, comment } = form.elements;
  const entry = { kind: "rate", turn: Number(form.dataset.turn), rating: Number(stars.value), comment: comment.value };
  status.textContent = "Saving";
  latestRatings.set(form, entry);
  ratingQueue = ratingQueue.then(async () => {
    const saved = await awaitRequest(connection.sendEntry(entry));
    if (latestRatings.get(form) === entry) status.textContent = saved ? "Saved" : "Not saved";
  });
}

delegateEvent("change", ".rate", submitRating);
delegateEvent("submit", ".rate", (form, event) => {
  event.preventDefault();
  if (!["Saving", "Saved"].includes(form.querySelector("[role=status]").textContent)) submitRating(form);
});
delegateEvent("input", ".rate [name=comment]", ({ form }) => (form.querySelector("[role=status]").textContent = ""));

async function submitDialog(form, action) {
  const content = {};
  for (const [name, value] of new FormData(form)) {
    const local = value && form.elements[name].type === "datetime-local";
    (content[name] ??= []).push(local ? new Date(value).toISOString() : value);
  }
  const entry = { kind: "answer", asked: Number(form.dataset.asked), action, content };
  const dialog = form.closest("dialog");
  if (!(await awaitRequest(connection.sendEntry(entry), form.querySelector(".refusal"))) && dialog.isConnected)
    dialog.showModal();
}

delegateEvent("click", "[data-answer]", (button) => submitDialog(button.closest("form"), button.dataset.answer));
delegateEvent("submit", "[data-asked]", (form, event) => {
  event.preventDefault();
  submitDialog(form, "accept");
});

delegateEvent("click", "[data-leave]", async () => {
  if (await awaitRequest(connection.sendEntry({ kind: "leave" }))) location.reload();
});

// The page scrolls with the chat as it grows, unless the user has scrolled up.
const getOverflowPixels = () => chatPanel.getBoundingClientRect().bottom - innerHeight;
let previousScrollY = scrollY;
addEventListener("scroll", () => {
  if (scrollY < previousScrollY || !isAutoScrolling)
    isAutoScrolling = Math.abs(getOverflowPixels()) < AUTO_SCROLL_MARGIN_PX;
  previousScrollY = scrollY;
});
delegateEvent("click", ".step summary", () => (isAutoScrolling = false));
new ResizeObserver(
  () => isAutoScrolling && connection.url && getOverflowPixels() > 0 && scrollBy(0, getOverflowPixels()),
).observe(chatPanel);
