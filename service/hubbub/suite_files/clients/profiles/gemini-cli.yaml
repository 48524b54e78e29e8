title: Gemini CLI

sources:
  run: {url: https://github.com/google-gemini/gemini-cli, version: 0.72.0, date: 2027-01-07}
  client: {url: https://github.com/google-gemini/gemini-cli/blob/5411f11/packages/core/src/tools/mcp-client.ts, date: 2026-08-21}
  tool: {url: https://github.com/google-gemini/gemini-cli/blob/5411f11/packages/core/src/tools/mcp-tool.ts, date: 2026-08-21}
  manager: {url: https://github.com/google-gemini/gemini-cli/blob/5411f11/packages/core/src/tools/mcp-client-manager.ts, date: 2026-08-21}
  built-in: {url: https://github.com/google-gemini/gemini-cli/blob/5411f11/packages/core/src/tools/definitions/base-declarations.ts, date: 2026-08-21}
  transport: {url: https://github.com/google-gemini/gemini-cli/blob/5411f11/packages/core/src/tools/mcp-compliance-transport.ts, date: 2026-08-21}

facts:
  client_info: {value: {name: gemini-cli-mcp-client, version: 0.72.0}, grade: measured, source: run}
  protocol: {value: "2025-11-25", grade: measured, source: run}
  stdout_noise:
    value: loses-server
    grade: measured
    source: run
    note: A banner before the handshake is harmless.
  capabilities: {value: {roots: {listChanged: true}}, grade: source, source: client}
  transports: {value: [stdio, http, sse], grade: source, source: client}
  oauth: {value: true, grade: source, source: client}
  timeout: {value: 600, grade: source, source: client}

  pages: {value: first, grade: measured, source: run}
  list_changes: {value: true, grade: measured, source: run}
  naming:
    value: {template: "mcp_{server}_{tool}", punctuation: "_-.:", limit: 63, overflow: ellipsis, clash: keep-last}
    grade: source
    source: tool
  name_check: {value: null, grade: source, source: tool}
  schema_checks: {value: [{check: object-root, loses: server}], grade: measured, source: run}
  schema_rewrites: {value: [{rewrite: nullable}], grade: measured, source: run}
  added_argument: {value: wait_for_previous, grade: measured, source: run}
  description_limit: {value: null, grade: source, source: client}
  instructions: {value: true, grade: source, source: manager, note: Only in a trusted folder.}
  instructions_limit: {value: null, grade: source, source: manager}
  app_only_tools: {value: shown, grade: measured, source: run}
  tool_cap: {value: null, grade: source, source: client}
  deferral: {value: null, grade: source, source: client}
  resource_tools: {value: {list: list_mcp_resources, read: read_mcp_resource}, grade: source, source: built-in}
  rivals:
    value:
      write_todos: {about: Write the todo list that tracks open tasks., takes: [todos]}
      read_file: {about: Read a file., takes: [path]}
      grep_search: {about: Search files for text., takes: [pattern]}
      run_shell_command: {about: Run a shell command., takes: [command]}
      google_web_search: {about: Search the web., takes: [query]}
    grade: source
    source: built-in

  argument_check: {value: validate, grade: measured, source: run}
  approval: {value: always, grade: measured, source: run}
  call_display:
    value: {running: "{tool} ({server} MCP Server)", done: "{tool} ({server} MCP Server)", expanded: true}
    grade: source
    source: tool

  result_half: {value: text, grade: measured, source: run}
  images: {value: true, grade: measured, source: run}
  honours_audience: {value: false, grade: source, source: tool}
  raw_errors: {value: true, grade: source, source: tool}
  result_template: {value: "<untrusted_context>\n{text}\n</untrusted_context>", grade: source, source: tool}
  output_check: {value: {accepts_json_text: true}, grade: source, source: transport}
  result_limit:
    value: {size: 40000, head: 0.2, reader: read_file, single_text_only: true}
    grade: measured
    source: run
    note: That only a single text block is limited is from its source code.

  apps: {value: false, grade: source, source: client}
