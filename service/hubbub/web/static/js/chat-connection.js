// A chat's connection to the service: user actions are sent by POST, and updates arrive as server-sent events.
const RETRY_DELAY_MS = 1000;
const NETWORK_ERROR_MESSAGE = "That did not get through. Check your connection, then try again.";

// crypto.randomUUID is missing from pages that are served over plain HTTP.
export const generateKey = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

export class RequestError extends Error {
  constructor(message, status = 0) {
    super(message[0].toUpperCase() + message.slice(1));
    this.status = status;
  }
}

export class ChatConnection {
  #panel;
  #onUpdate;
  #eventCount;

  constructor(panel, onUpdate) {
    this.#panel = panel;
    this.#onUpdate = onUpdate;
    this.#eventCount = panel.dataset.since ?? 0;
    if (this.url) this.#openStream();
  }

  /** Undefined until the first message. */
  get url() {
    return this.#panel.dataset.url;
  }

  async startChat(firstMessage) {
    const response = await this.#postJson(this.#panel.dataset.start, firstMessage);
    this.#panel.dataset.url = (await response.json()).url;
    this.#openStream();
  }

  sendEntry(entry) {
    return this.#postJson(this.url, { key: generateKey(), ...entry });
  }

  async #postJson(url, body) {
    const headers = { "content-type": "application/json", "x-csrf-token": this.#panel.dataset.csrf };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => null);
    if (response?.ok) return response;
    // A proxy's error page is not JSON.
    const failure = await response?.json().catch(() => null);
    throw new RequestError(failure?.error?.message ?? NETWORK_ERROR_MESSAGE, response?.status);
  }

  #openStream() {
    const source = new EventSource(`${this.url}?since=${this.#eventCount}`);
    source.onopen = () => (document.querySelector(".offline").hidden = true);
    source.addEventListener("gone", () => location.reload());
    source.onmessage = ({ data }) => {
      const update = JSON.parse(data);
      this.#eventCount = update.events;
      if (update.ended) source.close();
      this.#onUpdate(update);
    };
    source.onerror = () => {
      source.close();
      this.#reconnectStream();
    };
  }

  /** EventSource does not expose the HTTP status, so a fetch distinguishes revoked access from a dropped stream. */
  async #reconnectStream() {
    const response = await fetch(`${this.url}?since=${this.#eventCount}`).catch(() => null);
    response?.body.cancel();
    if ([401, 403, 404, 410].includes(response?.status)) return location.reload();
    document.querySelector(".offline").hidden = Boolean(response?.ok);
    setTimeout(() => this.#openStream(), response?.ok ? RETRY_DELAY_MS / 10 : RETRY_DELAY_MS);
  }
}
