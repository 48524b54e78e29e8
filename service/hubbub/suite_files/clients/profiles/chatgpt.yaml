title: ChatGPT

sources:
  developer-mode: {url: https://developers.openai.com/api/docs/guides/developer-mode, date: read 2027-01}
  auth: {url: https://developers.openai.com/plugins/build/auth, date: 2026-09}
  apps: {url: https://developers.openai.com/apps-sdk/reference, date: read 2027-01}
  probe:
    url: https://github.com/MCPJam/inspector/blob/6d550c02/sdk/src/host-compat/catalog.generated.ts
    date: 2026-08-19
  instructions: {url: https://pdpp.dev/planning/changes/reduce-mcp-tool-surface-footprint/design, date: read 2027-01}
  refresh:
    url: https://community.openai.com/t/feature-request-public-api-for-refreshing-a-developer-mcp-apps-actions-in-chatgpt/1395374
    date: read 2027-01

facts:
  client_info: {value: {name: openai-mcp, version: 1.0.0}, grade: probe, source: probe}
  protocol: {value: "2026-07-28", grade: unverified, source: probe}
  capabilities: {value: {}, grade: probe, source: probe}
  transports: {value: [http, sse], grade: docs, source: developer-mode}
  oauth: {value: true, grade: docs, source: developer-mode}
  oauth_registration: {value: [metadata-document, dynamic], grade: docs-copy, source: auth}

  list_changes: {value: false, grade: report, source: refresh, note: It caches the tool list until a manual refresh.}
  instructions: {value: true, grade: probe, source: instructions}

  approval: {value: unless-read-only, grade: docs-copy, source: developer-mode}

  result_half: {value: both, grade: docs-copy, source: apps}
  images: {value: true, grade: unverified, source: probe}

  apps: {value: true, grade: docs-copy, source: apps}
  app_host: {value: {name: chatgpt}, grade: probe, source: probe}
  app_platform: {value: desktop, grade: probe, source: probe}
  app_frame: {value: {width: 768, max_height: 400}, grade: probe, source: probe}
  app_display_modes: {value: [inline, fullscreen, pip], grade: probe, source: probe}
  app_backgrounds: {value: {light: "#ffffff", dark: "#212121"}, grade: probe, source: probe}
  app_style_variables: {value: true, grade: probe, source: probe}
  app_openai: {value: true, grade: docs-copy, source: apps}
  app_features:
    value: [open-links, server-tools, server-resources, logging, update-model-context]
    grade: probe
    source: probe
  app_message: {value: send, grade: probe, source: probe}
  app_csp:
    value:
      honours: [connectDomains, resourceDomains, frameDomains, baseUriDomains]
      resource_hosts: [cdn.jsdelivr.net, unpkg.com]
    grade: probe
    source: probe
    note: Of the four lists the probe confirmed only connectDomains.
  app_permissions: {value: [microphone, clipboardWrite], grade: probe, source: probe}
  app_sandbox: {value: [forms, popups, popups-to-escape-sandbox], grade: probe, source: probe}
