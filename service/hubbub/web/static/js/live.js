// While <main> has data-live, the page polls that URL and applies the changes.
import { morphNode } from "./morph.js";
import { sleep } from "./timers.js";

const MIN_POLL_INTERVAL_MS = 700;

async function refreshPage(main) {
  const response = await fetch(main.dataset.live);
  if (response.status >= 500) throw new Error(response.statusText);
  if (response.redirected || !response.ok) {
    delete main.dataset.live;
    return location.assign(response.url);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  morphNode(main, page.querySelector("main"));
}

async function pollPage(main, offlineNotice) {
  let intervalMs = MIN_POLL_INTERVAL_MS / 2;
  while (main.dataset.live) {
    await sleep(intervalMs);
    if (document.hidden) continue;
    const startTime = performance.now();
    offlineNotice.hidden = await refreshPage(main).then(
      () => true,
      () => false,
    );
    // A page that is slow to render is polled less often.
    intervalMs = Math.max(MIN_POLL_INTERVAL_MS, 4 * (performance.now() - startTime));
  }
}

pollPage(document.querySelector("main"), document.querySelector(".offline"));
