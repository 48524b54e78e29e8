// Shows a chat's apps, and relays their messages to the worker that runs the chat.
import { generateKey } from "./chat-connection.js";
import { sleep } from "./timers.js";

const BATCH_DELAY_MS = 300;
const RETRY_DELAY_MS = 2000;
const MAX_BATCH_SIZE = 100;

export class ChatApps {
  #connection;
  #fillInput;
  #openedSlots = new WeakSet();
  #pendingRequests = new Map();
  #outbox = [];
  #isSending = false;
  #timer;
  #hasEnded = false;

  constructor(connection, fillInput) {
    this.#connection = connection;
    this.#fillInput = fillInput;
  }

  applyUpdate({ replies, ended }) {
    for (const reply of replies) this.#pendingRequests.get(reply.id)?.resolve(reply);
    this.#hasEnded = ended;
    if (ended) for (const { reject } of this.#pendingRequests.values()) reject();
    for (const slot of document.querySelectorAll("[data-app]")) {
      if (this.#openedSlots.has(slot)) continue;
      this.#openedSlots.add(slot);
      this.#openApp(slot).catch(() => (slot.textContent = "The app could not be shown. Reload the page to try again."));
    }
  }

  async #openApp(slot) {
    const view = Number(slot.dataset.app);
    const [{ embedApp }, response] = await Promise.all([
      import("/g/apps/bridge.js"),
      fetch(`${this.#connection.url}/apps/${view}`),
    ]);
    if (!response.ok) throw new Error(response.statusText);
    const nonce = generateKey();
    const relay = (entry) => this.#relayMessage(view, nonce, entry);
    const launch = await response.json();
    if (launch.refresh) await refreshResult(launch, relay);
    const stateKey = `app-state:${this.#connection.url}:${view}`;
    embedApp(slot, launch, {
      relay,
      fillInput: this.#fillInput,
      savedState: JSON.parse(sessionStorage.getItem(stateKey)),
      saveState: (state) => sessionStorage.setItem(stateKey, JSON.stringify(state)),
    });
  }

  #relayMessage(view, nonce, { direction, message, isRequest }) {
    if (this.#hasEnded) return Promise.reject();
    if (!isRequest) {
      this.#outbox.push({ view, direction, message });
      this.#timer ??= setTimeout(() => this.#flushOutbox(), BATCH_DELAY_MS);
      return null;
    }
    // An app's request ids restart after a reload, and in each tab.
    const id = `${nonce}:${message.id}`;
    const response = new Promise((resolve, reject) => this.#pendingRequests.set(id, { resolve, reject }));
    this.#outbox.push({ view, direction, message: { ...message, id } });
    this.#flushOutbox();
    return response.finally(() => this.#pendingRequests.delete(id));
  }

  /** One request at a time, so that the trace has the messages in their order. */
  async #flushOutbox() {
    clearTimeout(this.#timer);
    this.#timer = null;
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#outbox.length) {
      const [{ view }] = this.#outbox;
      const batchEnd = this.#outbox.findIndex((entry, index) => entry.view !== view || index === MAX_BATCH_SIZE);
      const messages = this.#outbox.splice(0, batchEnd < 0 ? MAX_BATCH_SIZE : batchEnd);
      await this.#sendBatch({ kind: "app", key: generateKey(), view, messages });
    }
    this.#isSending = false;
  }

  async #sendBatch(entry) {
    try {
      await this.#connection.sendEntry(entry);
    } catch ({ status }) {
      const isTransient = !status || status === 429 || status > 500;
      if (isTransient && !this.#hasEnded) return sleep(RETRY_DELAY_MS).then(() => this.#sendBatch(entry));
      for (const { message } of entry.messages) this.#pendingRequests.get(message.id)?.reject();
    }
  }
}

/** Repeats the app's call, whose result its writes have outdated. If that fails, the recorded result remains. */
async function refreshResult(launch, relay) {
  const message = { jsonrpc: "2.0", id: "refresh", method: "tools/call", params: launch.refresh };
  const response = await relay({ direction: "from-app", message, isRequest: true }).catch(() => null);
  if (response?.result && !response.result.isError) launch.call.result = response.result;
}
