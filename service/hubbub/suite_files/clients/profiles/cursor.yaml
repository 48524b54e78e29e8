title: Cursor

sources:
  docs:
    url: https://github.com/mehmetbaykar/cursor-docs-skill/blob/1ba5a0d/skills/cursor-docs/references/mcp.md
    date: read 2027-01
  discovery: {url: https://cursor.com/blog/dynamic-context-discovery, date: 2026-01}
  probe:
    url: https://github.com/MCPJam/inspector/blob/6d550c02/sdk/src/host-compat/catalog.generated.ts
    date: 2026-08-14
  handshakes:
    url: https://github.com/apify/mcp-client-capabilities/blob/9476cfb/src/mcp_client_capabilities/mcp-clients.json
    date: 2026-02-02
  names: {url: https://github.com/ComposioHQ/composio/issues/2788, date: 2026-02}
  cap: {url: https://github.com/Snowflake-Labs/mcp/issues/77, date: 2025-09}
  paging: {url: https://github.com/ChesterRa/cccc/issues/50, date: read 2027-01}
  output: {url: https://github.com/ScriptedAlchemy/agent-bundle/issues/580, date: read 2027-01}
  registration: {url: https://forum.cursor.com/t/mcp-oauth-cimd-support-plans-and-timelines/148096, date: 2026-08-28}

facts:
  client_info: {value: {name: cursor-vscode, version: 1.0.0}, grade: probe, source: probe}
  protocol: {value: "2025-11-25", grade: probe, source: probe}
  capabilities: {value: {roots: {listChanged: false}, elicitation: {form: {}}}, grade: probe, source: probe}
  transports: {value: [stdio, http, sse], grade: docs-copy, source: docs}

  pages: {value: all, grade: report, source: paging}
  oauth_registration: {value: [dynamic], grade: probe, source: registration, note: From a third party's summary of the thread.}
  list_changes: {value: true, grade: probe, source: handshakes}
  name_check: {value: {limit: 59, counts_server: true, loses: tool}, grade: reports, source: names}
  app_only_tools: {value: shown, grade: probe, source: probe}
  tool_cap: {value: {limit: 80}, grade: unverified, source: cap, note: Its documentation now states no cap.}
  deferral:
    value: {announces: tools}
    grade: docs
    source: discovery
    note: The model receives names, and reads definitions from files. Hubbub emulates that with a search tool.
  rivals:
    value:
      search_code: {about: Search the codebase., takes: [query]}
      edit_file: {about: Edit a file., takes: [path, edit]}
      run_terminal: {about: Run a shell command., takes: [command]}
    grade: docs
    source: discovery
    note: The tool names are chosen by Hubbub.

  approval: {value: always, grade: docs-copy, source: docs}

  images: {value: true, grade: docs-copy, source: docs}
  output_check: {value: {draft: draft-07}, grade: report, source: output}

  apps: {value: true, grade: docs-copy, source: docs}
  app_host: {value: {name: Cursor, version: 3.14.27}, grade: probe, source: probe}
  app_platform: {value: desktop, grade: probe, source: probe}
  app_frame: {value: {width: 649, max_height: 800}, grade: probe, source: probe, note: The size in one window.}
  app_display_modes: {value: [inline], grade: probe, source: probe}
  app_style_variables: {value: false, grade: probe, source: probe}
  app_openai: {value: false, grade: probe, source: probe}
  app_features: {value: [open-links, server-tools, server-resources, logging], grade: probe, source: probe}
  app_message: {value: refuse, grade: probe, source: probe}
  app_permissions: {value: [clipboardWrite], grade: probe, source: probe}
