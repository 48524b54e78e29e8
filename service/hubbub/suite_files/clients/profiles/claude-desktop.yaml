# The chat of Claude Desktop and claude.ai. Cowork and the Code tab behave differently.
title: Claude Desktop and claude.ai

sources:
  connectors: {url: https://claude.com/docs/connectors/building, date: read 2027-01}
  directory:
    url: https://github.com/MCPJam/inspector/blob/6d550c02/sdk/src/claude-readiness/profile.ts
    date: 2026-08-19
  probe:
    url: https://github.com/MCPJam/inspector/blob/6d550c02/sdk/src/host-compat/catalog.generated.ts
    date: 2026-08-19
  names: {url: https://github.com/evoila/meho/issues/2745, date: read 2027-01}
  instructions: {url: https://github.com/anthropics/claude-ai-mcp/issues/93, date: 2026-03}
  paging: {url: https://github.com/anthropics/claude-ai-mcp/issues/87, date: 2026-03}
  results: {url: https://github.com/blockscout/mcp-server/issues/324, date: 2026-02}
  output-drafts: {url: https://github.com/shashankswe2020-ux/whoop-mcp/issues/251, date: 2026-09-21}
  objects: {url: https://github.com/anthropics/claude-ai-mcp/issues/548, date: 2026-07-05}
  domain: {url: https://github.com/laravel/mcp/issues/218, date: 2026-05-18}

facts:
  client_info: {value: {name: claude-ai, version: 0.1.0}, grade: probe, source: probe}
  protocol: {value: "2026-07-28", grade: unverified, source: probe}
  capabilities: {value: {}, grade: probe, source: probe}
  timeout: {value: 300, grade: docs-copy, source: connectors, note: Users report 240 and 60 seconds.}

  pages: {value: first, grade: report, source: paging}
  name_check: {value: {limit: 64, punctuation: _-, loses: server}, grade: reports, source: names}
  instructions: {value: false, grade: report, source: instructions}

  stringifies_objects: {value: true, grade: reports, source: objects}
  approval: {value: unless-read-only, grade: docs-copy, source: directory, note: Users can set it for each tool.}

  result_half: {value: text, grade: report, source: results}
  images: {value: true, grade: unverified, source: probe}
  refused_output_drafts: {value: [draft-07], grade: reports, source: output-drafts}
  result_limit:
    value: {size: 150000}
    grade: docs-copy
    source: connectors
    note: Its truncation method is unknown. Hubbub keeps the start.

  apps: {value: true, grade: probe, source: probe}
  app_host: {value: {name: Claude}, grade: probe, source: probe}
  app_platform: {value: web, grade: probe, source: probe}
  app_frame: {value: {width: 720, max_height: 5000}, grade: probe, source: probe}
  app_display_modes: {value: [inline, fullscreen], grade: probe, source: probe}
  app_backgrounds: {value: {light: "#ffffff", dark: "#30302e"}, grade: probe, source: probe}
  app_style_variables: {value: true, grade: probe, source: probe}
  app_openai: {value: false, grade: probe, source: probe}
  app_features:
    value: [open-links, server-tools, server-resources, logging, update-model-context, download-file]
    grade: probe
    source: probe
  app_message: {value: send, grade: probe, source: probe}
  app_csp:
    value:
      honours: [connectDomains, resourceDomains]
      resource_hosts: [esm.sh, assets.claude.ai]
      connect_hosts: [esm.sh]
      allows_eval: true
    grade: probe
    source: probe
  app_domain_suffix: {value: .claudemcpcontent.com, grade: reports, source: domain}
  app_permissions: {value: [clipboardWrite], grade: probe, source: probe}
  app_sandbox: {value: [forms], grade: probe, source: probe}
