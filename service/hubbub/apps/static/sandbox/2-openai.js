// window.openai, as ChatGPT has it, on top of the standard messages.
function installOpenAiApi({ call, context, only, widgetState = null }) {
  const pendingRequests = new Map();
  let requestCount = 0;
  let usesStandardProtocol = false;
  let isActivated = false;

  const sendRequest = (method, params) =>
    new Promise((resolve, reject) => {
      const id = `openai-${++requestCount}`;
      pendingRequests.set(id, ({ result, error }) => (error ? reject(new Error(error.message)) : resolve(result)));
      postToHost({ id, method, params });
    });
  const reportHeight = (height) => postToHost({ method: "ui/notifications/size-changed", params: { height } });

  const openai = {
    ...buildGlobals(context),
    toolInput: call?.arguments ?? {},
    toolOutput: call?.result?.structuredContent ?? null,
    toolResponseMetadata: call?.result?._meta ?? null,
    widgetState,
    callTool: (name, input = {}) => sendRequest("tools/call", { name, arguments: input }),
    sendFollowUpMessage: ({ prompt }) =>
      sendRequest("ui/message", { role: "user", content: [{ type: "text", text: prompt }] }),
    requestDisplayMode: ({ mode }) => sendRequest("ui/request-display-mode", { mode }),
    openExternal: ({ href }) => sendRequest("ui/open-link", { url: href }),
    requestClose: () => postToHost({ method: "ui/notifications/request-teardown", params: {} }),
    notifyIntrinsicHeight: reportHeight,
    setOpenInAppUrl() {},
    setWidgetState(widgetState) {
      setGlobals({ widgetState });
      postToHost({ method: "ui/notifications/sandbox-state", params: { widgetState } });
      const forModel = widgetState?.modelContent ?? { ...widgetState, privateContent: undefined };
      return sendRequest("ui/update-model-context", { structuredContent: { widgetState: forModel } });
    },
  };

  function setGlobals(globals) {
    Object.assign(openai, globals);
    dispatchEvent(new CustomEvent("openai:set_globals", { detail: { globals } }));
  }

  // Such an app has no handshake and leaves its height to the host.
  function activateApi() {
    if (isActivated) return openai;
    isActivated = true;
    postToHost({ method: "ui/notifications/sandbox-openai-used" });
    runAfterLoad(() => {
      setGlobals(Object.fromEntries(Object.entries(openai).filter(([, value]) => typeof value !== "function")));
      const root = document.documentElement;
      new ResizeObserver(() => usesStandardProtocol || reportHeight(measureHeight(root))).observe(root);
    });
    return openai;
  }

  addEventListener("message", (event) => {
    const { data, source } = event;
    if (source !== host) return;
    usesStandardProtocol ||= Boolean(data.result?.hostInfo);
    if (data.method === "ui/notifications/sandbox-context") setGlobals(buildGlobals(data.params));
    else if (pendingRequests.has(data.id)) pendingRequests.get(data.id)(data);
    else return;
    event.stopImmediatePropagation();
  });
  Object.defineProperty(window, "openai", { get: activateApi, set: (other) => Object.assign(openai, other) });
  if (only) activateApi();
}

function buildGlobals({ theme, locale, displayMode, containerDimensions, safeAreaInsets, deviceCapabilities }) {
  return {
    theme,
    locale,
    displayMode,
    maxHeight: containerDimensions.maxHeight ?? containerDimensions.height,
    safeArea: { insets: safeAreaInsets },
    userAgent: { device: { type: "desktop" }, capabilities: deviceCapabilities },
  };
}

/** A page whose parts are all positioned has no height of its own, so it keeps the frame's. */
function measureHeight(root) {
  return root.offsetHeight > 16 ? root.offsetHeight : Math.max(root.scrollHeight, innerHeight);
}

function runAfterLoad(callback) {
  if (document.readyState === "complete") setTimeout(callback);
  else addEventListener("load", callback);
}
