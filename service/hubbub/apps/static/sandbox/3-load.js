// Waits for the app's HTML, and replaces this document with it. This page's Content Security Policy still applies.
const host = parent;
const postToHost = (message) => host.postMessage({ jsonrpc: "2.0", ...message }, "*");

function reportViolations() {
  const seen = new Set();
  addEventListener("securitypolicyviolation", ({ effectiveDirective: directive, blockedURI: uri, originalPolicy }) => {
    // A policy that the app sets for itself, in a <meta>, cannot have this directive.
    if (!originalPolicy.includes("frame-ancestors")) return;
    if (seen.has(directive + uri) || seen.size >= 20) return;
    seen.add(directive + uri);
    postToHost({ method: "ui/notifications/sandbox-blocked", params: { directive, uri } });
  });
}

addEventListener("message", ({ source, data }) => {
  if (source !== host || host === window || data?.method !== "ui/notifications/sandbox-resource-ready") return;
  // This drops every listener, so the others are added after it.
  document.open();
  reportViolations();
  installStorage(data.params.storage);
  if (data.params.openai) installOpenAiApi(data.params.openai);
  document.write(data.params.html);
  document.close();
});
postToHost({ method: "ui/notifications/sandbox-proxy-ready", params: {} });
