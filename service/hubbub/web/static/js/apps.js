// <app-stage src> shows a recorded app: as a replay on click, or immediately against the server if `live` is set.
import { sleep } from "./timers.js";

const POLL_INTERVAL_MS = 250;
const MAX_REQUESTS = 50;
const MAX_BUFFERED_ENTRIES = 100;
const buildErrorResponse = (message) => ({ error: { code: -32000, message } });

async function fetchJson(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

class AppStage extends HTMLElement {
  #bridge;
  #bufferedEntries = [];
  #requestCount = 0;
  #previousRequest = Promise.resolve();

  connectedCallback() {
    if (this.hasAttribute("live")) this.#startApp();
    else this.addEventListener("click", ({ target }) => target.closest("[data-replay]") && this.#startApp());
  }

  async #startApp() {
    this.dataset.keep = "";
    try {
      const recorded = await fetchJson(this.getAttribute("src"));
      const slot = this.querySelector(".app-slot");
      if (this.hasAttribute("live")) {
        const { embedApp } = await import("/g/apps/bridge.js");
        embedApp(slot, recorded.launch, { relay: (entry) => this.#relayMessage(entry) });
      } else {
        const { replayApp } = await import("/g/apps/replay.js");
        await this.#bridge?.close();
        this.#bridge = replayApp(slot, recorded, () =>
          this.#showStatus("The app sent a request that is not in the recording."),
        );
        this.#showStatus("This is a replay. Nothing reaches the server.");
      }
    } catch {
      this.#showStatus("The app could not be shown. Reload the page to try again.");
    }
  }

  #relayMessage({ direction, message, isRequest }) {
    this.#bufferedEntries = [...this.#bufferedEntries, { direction, message }].slice(-MAX_BUFFERED_ENTRIES);
    if (!isRequest) return null;
    const entries = this.#bufferedEntries.splice(0);
    if (++this.#requestCount > MAX_REQUESTS) {
      this.#showStatus(`The app reached the limit of ${MAX_REQUESTS} requests. Use the playground's chat for more.`);
      return buildErrorResponse("Too many requests");
    }
    const responsePromise = this.#previousRequest.then(() => this.#sendRequest(entries, false));
    this.#previousRequest = responsePromise.then(
      ({ error }) =>
        this.#showStatus(`The app sent ${describeMessage(message)}${error ? `, which failed: ${error.message}` : "."}`),
      () => this.#showStatus(`The app sent ${describeMessage(message)}, which could not be forwarded.`),
    );
    return responsePromise;
  }

  async #sendRequest(entries, confirmed) {
    const url = this.getAttribute("src");
    const headers = { "content-type": "application/json", "x-csrf-token": this.dataset.csrf };
    const started = await fetchJson(url, { method: "POST", headers, body: JSON.stringify({ entries, confirmed }) });
    if (started.confirm) {
      const isConfirmed = confirm(
        `The app wants to call ${started.confirm}, which may change real data. Call it anyway?`,
      );
      return isConfirmed ? this.#sendRequest(entries, true) : buildErrorResponse("The user declined this call");
    }
    while (true) {
      await sleep(POLL_INTERVAL_MS);
      const { ended, response } = await fetchJson(`${url}/${started.job}`);
      if (ended) return response ?? buildErrorResponse("The server did not answer");
    }
  }

  #showStatus(text) {
    this.querySelector("[role=status]").textContent = text.slice(0, 300);
  }
}

const describeMessage = ({ method, params }) => (method === "tools/call" ? `a call to ${params?.name}` : method);

customElements.define("app-stage", AppStage);
