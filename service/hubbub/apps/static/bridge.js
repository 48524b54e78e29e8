// The host's side of MCP Apps (specification 2026-01-26), in users' browsers and in the workers' headless browser.
import { AppFrame } from "./frame.js";
import { openLink, saveFiles } from "./host-actions.js";

const FORWARDED_METHODS = new Set([
  "tools/call",
  "resources/read",
  "resources/list",
  "resources/templates/list",
  "ui/message",
  "ui/update-model-context",
]);
const MAX_MESSAGES = 2000;
const MAX_RECORDED_CHARS = 50_000;
const MAX_STATE_CHARS = 100_000;
const TEARDOWN_TIMEOUT_MS = 1000;
const METHOD_NOT_FOUND = { error: { code: -32601, message: "This host does not support the method" } };

/**
 * Shows the app of `launch` (see launch_config.py) in `element`.
 *
 * relay({direction, message, isRequest}) gets every message, in order. With `isRequest`, it returns a promise of the response.
 * fillInput(text) puts an app's message in the chat's input, in the clients that do not send it.
 * saveState(state) gets the app's storage and widget state when they change, and savedState restores them.
 * headless is the sandbox's own origin in a worker's browser, where nobody is there to follow a link.
 */
export function embedApp(element, launch, options) {
  return new Bridge(element, launch, options);
}

class Bridge {
  #launch;
  #options;
  #frame;
  #sentContext;
  #listenerController = new AbortController();
  #messageCount = 0;
  #state;
  #isLoaded = false;
  #isInitialized = false;
  #resolveTeardown = () => {};

  constructor(element, launch, options) {
    this.#launch = launch;
    this.#options = options;
    this.#state = options.savedState ?? {};
    addEventListener("message", (event) => this.#handleMessage(event), { signal: this.#listenerController.signal });
    this.#frame = new AppFrame(element, launch, options.headless, () => this.#sendContextChanges());
  }

  async close() {
    if (this.#isInitialized && this.#supportsNotification("teardown")) {
      await new Promise((resolve) => {
        this.#resolveTeardown = resolve;
        setTimeout(resolve, TEARDOWN_TIMEOUT_MS);
        this.#sendMessage({ id: "teardown", method: "ui/resource-teardown", params: {} });
      });
    }
    this.#listenerController.abort();
    this.#frame.remove();
  }

  #handleMessage({ source, data }) {
    if (source !== this.#frame.window || data?.jsonrpc !== "2.0") return;
    if (data.method === "ui/notifications/sandbox-state") return this.#saveState(cloneAsJson(data.params));
    if (++this.#messageCount > MAX_MESSAGES) {
      this.#listenerController.abort();
      return this.#frame.remove("The app was stopped, because it sent too many messages.");
    }
    if (data.method === "ui/notifications/sandbox-proxy-ready") return this.#loadApp();
    const message = cloneAsJson(data);
    if (!message) return;
    if ("id" in message && FORWARDED_METHODS.has(message.method)) return this.#forwardRequest(message);
    this.#recordMessage("from-app", message);
    const params = message.params ?? {};
    if (!("method" in message)) this.#resolveTeardown();
    else if ("id" in message) this.#sendMessage({ id: message.id, ...this.#handleRequest(message.method, params) });
    else this.#handleNotification(message.method, params);
  }

  /** Runs once: an app that navigated its frame to another sandbox page could choose its own policy there. */
  #loadApp() {
    if (this.#isLoaded) return;
    this.#isLoaded = true;
    const { html, openai, openaiOnly, call } = this.#launch;
    this.#sentContext = this.#frame.context;
    const { storage, widgetState } = this.#state;
    const params = { html, storage, openai: openai && { call, context: this.#context, only: openaiOnly, widgetState } };
    this.#frame.postMessage({ jsonrpc: "2.0", method: "ui/notifications/sandbox-resource-ready", params });
  }

  #saveState(update) {
    const state = { storage: this.#state.storage, widgetState: this.#state.widgetState, ...update };
    if (JSON.stringify(state).length > MAX_STATE_CHARS) return;
    this.#state = state;
    this.#options.saveState?.(state);
  }

  async #forwardRequest(message) {
    let response;
    try {
      response = await this.#options.relay({ direction: "from-app", message, isRequest: true });
    } catch {
      response = { error: { code: -32603, message: "The host could not pass the request on" } };
    }
    this.#frame.postMessage({ ...response, jsonrpc: "2.0", id: message.id });
    if (message.method === "ui/message" && response.result && this.#launch.fillsInput) {
      const texts = [message.params.content].flat().map((block) => block?.text);
      this.#options.fillInput?.(texts.filter((text) => typeof text === "string").join("\n"));
    }
  }

  #handleRequest(method, params) {
    const { host } = this.#launch;
    const runHostAction = (capability, action) => {
      if (!host.hostCapabilities[capability]) return METHOD_NOT_FOUND;
      return { result: this.#options.headless || action() ? {} : { isError: true } };
    };
    switch (method) {
      case "ping":
        return { result: {} };
      case "ui/initialize":
        this.#sentContext = this.#frame.context;
        return { result: { ...host, hostContext: this.#context } };
      case "ui/request-display-mode":
        if (host.hostContext.availableDisplayModes.includes(params.mode)) this.#frame.setDisplayMode(params.mode);
        return { result: { mode: this.#frame.context.displayMode } };
      case "ui/open-link":
        return runHostAction("openLinks", () => openLink(params.url));
      case "ui/download-file":
        return runHostAction("downloadFile", () => saveFiles(params.contents));
      default:
        return METHOD_NOT_FOUND;
    }
  }

  #handleNotification(method, params) {
    if (method === "ui/notifications/size-changed" && Number.isFinite(params.height))
      this.#frame.setHeight(params.height);
    if (method === "ui/notifications/initialized") {
      this.#isInitialized = true;
      if (this.#launch.call) this.#sendToolCall(this.#launch.call);
      this.#sendContextChanges();
    }
  }

  #sendToolCall({ arguments: input, result, cancelled }) {
    if (this.#supportsNotification("partial-input")) {
      for (const partialInput of buildPartialInputs(input)) {
        this.#sendMessage({ method: "ui/notifications/tool-input-partial", params: { arguments: partialInput } });
      }
    }
    this.#sendMessage({ method: "ui/notifications/tool-input", params: { arguments: input } });
    if (result) {
      this.#sendMessage({ method: "ui/notifications/tool-result", params: result });
    } else if (this.#supportsNotification("tool-cancelled")) {
      this.#sendMessage({ method: "ui/notifications/tool-cancelled", params: { reason: cancelled } });
    }
  }

  #sendContextChanges() {
    if (!this.#isLoaded || !this.#supportsNotification("context-changes")) return;
    const context = this.#frame.context;
    if (this.#launch.openai) {
      this.#frame.postMessage({ jsonrpc: "2.0", method: "ui/notifications/sandbox-context", params: context });
    }
    const hasChanged = ([key, value]) => JSON.stringify(value) !== JSON.stringify(this.#sentContext[key]);
    const changed = Object.entries(context).filter(hasChanged);
    if (!this.#isInitialized || !changed.length) return;
    this.#sentContext = context;
    this.#sendMessage({ method: "ui/notifications/host-context-changed", params: Object.fromEntries(changed) });
  }

  get #context() {
    return { ...this.#launch.host.hostContext, ...this.#frame.context };
  }

  #supportsNotification(name) {
    return this.#launch.notices.includes(name);
  }

  #sendMessage(fields) {
    const message = { jsonrpc: "2.0", ...fields };
    this.#recordMessage("to-app", message);
    this.#frame.postMessage(message);
  }

  #recordMessage(direction, message) {
    const { length } = JSON.stringify(message);
    if (length > MAX_RECORDED_CHARS) {
      message = { jsonrpc: "2.0", id: message.id, method: message.method, omitted: `${length} characters` };
    }
    Promise.resolve(this.#options.relay({ direction, message, isRequest: false })).catch(() => {});
  }
}

/** The arguments as a client repairs them while the model streams: up to the first one, then up to the last one. */
function buildPartialInputs(input) {
  const entries = Object.entries(input ?? {});
  const counts = entries.length ? new Set([1, entries.length]) : [];
  return [...counts].map((count) => {
    const [name, value] = entries[count - 1];
    return Object.fromEntries([...entries.slice(0, count - 1), [name, truncateValue(value)]]);
  });
}

/** The first half of a string or an array. Other values are complete. */
function truncateValue(value) {
  if (typeof value === "string") return truncateValue([...value]).join("");
  return Array.isArray(value) ? value.slice(0, Math.ceil(value.length / 2)) : value;
}

/** postMessage also carries cycles and big integers, which are not valid JSON-RPC. */
function cloneAsJson(data) {
  try {
    return JSON.parse(JSON.stringify(data));
  } catch {
    return null;
  }
}
