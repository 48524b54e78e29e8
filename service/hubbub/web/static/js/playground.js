// Refreshes the trace beside the playground's chat after each chat update.
import { chatPanel } from "./chat.js";
import { morphNode } from "./morph.js";
import { sleep } from "./timers.js";

const REFRESH_INTERVAL_MS = 400;
let isStale = false;
let isFetching = false;

chatPanel.addEventListener("update", async () => {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    isStale = false;
    const response = await fetch(`${chatPanel.dataset.url}/trace`).catch(() => null);
    if (response?.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      morphNode(document.getElementById("chat-trace"), page.getElementById("chat-trace"));
    }
    await sleep(REFRESH_INTERVAL_MS);
  }
  isFetching = false;
});
