# The editor's own MCP client. For its Copilot CLI harness, see copilot-cli.
title: GitHub Copilot in VS Code

sources:
  server:
    url: https://github.com/microsoft/vscode/blob/0052d68/src/vs/workbench/contrib/mcp/common/mcpServer.ts
    date: read 2027-01
  requests:
    url: https://github.com/microsoft/vscode/blob/0f02991/src/vs/workbench/contrib/mcp/common/mcpServerRequestHandler.ts
    date: read 2027-01
  tools:
    url: https://github.com/microsoft/vscode/blob/027907c/src/vs/workbench/contrib/mcp/common/mcpLanguageModelToolContribution.ts
    date: read 2027-01
  app-model:
    url: https://github.com/microsoft/vscode/blob/047238f/src/vs/workbench/contrib/chat/browser/widget/chatContentParts/toolInvocationParts/chatMcpAppModel.ts
    date: read 2027-01
  docs:
    url: https://github.com/microsoft/vscode-docs/blob/00878d3/docs/agents/reference/mcp-configuration.md
    date: 2026-11-04
  schemas:
    url: https://github.com/microsoft/vscode-copilot-chat/blob/31acd00/src/extension/tools/common/toolSchemaNormalizer.ts
    date: 2026-03-28
  arguments:
    url: https://github.com/microsoft/vscode-copilot-chat/blob/31acd00/src/extension/tools/common/toolsService.ts
    date: 2026-03-28
  fetcher:
    url: https://github.com/microsoft/vscode-copilot-chat/blob/31acd00/src/extension/prompt/node/chatMLFetcher.ts
    date: 2026-03-28
  groups:
    url: https://github.com/microsoft/vscode-copilot-chat/tree/31acd00/src/extension/tools/common/virtualTools
    date: 2026-03-28
  prompt:
    url: https://github.com/microsoft/vscode-copilot-chat/blob/31acd00/src/extension/prompts/node/agent/defaultAgentInstructions.tsx
    date: 2026-03-28
  results:
    url: https://github.com/microsoft/vscode-copilot-chat/blob/31acd00/src/extension/prompts/node/panel/toolCalling.tsx
    date: 2026-03-28
  tool-names:
    url: https://github.com/microsoft/vscode-copilot-chat/blob/31acd00/src/extension/tools/common/toolNames.ts
    date: 2026-03-28
  probe:
    url: https://github.com/MCPJam/inspector/blob/6d550c02/sdk/src/host-compat/catalog.generated.ts
    date: 2026-07-23

facts:
  client_info: {value: {name: Visual Studio Code, version: 1.130.0}, grade: probe, source: probe}
  protocol: {value: "2025-11-25", grade: probe, source: probe}
  capabilities:
    value: {roots: {listChanged: true}, sampling: {}, elicitation: {form: {}, url: {}}}
    grade: source
    source: requests
    note: It also declares tasks, which Hubbub does not.
  transports: {value: [stdio, http, sse], grade: docs, source: docs}
  timeout: {value: null, grade: source, source: requests, note: It waits until the user cancels.}

  pages: {value: all, grade: source, source: requests}
  list_changes: {value: true, grade: source, source: server}
  naming:
    value: {template: "mcp_{server}_{tool}", lowercase_server: true, server_limit: 13, punctuation: _-, limit: 64}
    grade: source
    source: server
    note: Recent versions take the server's name from its handshake. Hubbub takes the suite's.
  name_check: {value: null, grade: source, source: server}
  schema_checks:
    value:
      - {check: draft-07, loses: tool}
      - {check: array-items, loses: chat}
    grade: source
    source: schemas
  schema_rewrites:
    value:
      - {rewrite: object-root}
      - {rewrite: fill-description}
      - {rewrite: cut-descriptions, limit: 1024, models: [gpt-4]}
      - rewrite: drop-keywords
        models: [gpt-4]
        keywords: [contains, default, format, maxContains, maxItems, maxLength, maxProperties, maximum, minContains,
          minItems, minLength, minProperties, minimum, multipleOf, pattern, patternProperties, propertyNames,
          unevaluatedItems, unevaluatedProperties, uniqueItems]
      - {rewrite: drop-root-combinators}
      - {rewrite: drop-unknown-required}
      - {rewrite: tuples-to-any-of, models: [gpt-4, claude, o4]}
      - {rewrite: nullable, models: [gemini]}
      - {rewrite: drop-null, models: [gemini]}
    grade: source
    source: schemas
  instructions: {value: true, grade: source, source: prompt}
  instructions_limit: {value: null, grade: source, source: prompt}
  app_only_tools: {value: hidden, grade: source, source: tools}
  tool_cap: {value: {limit: 128, loses: chat}, grade: source, source: fetcher, note: Deferral avoids this limit.}
  deferral:
    value:
      from_tools: 89
      results: 10
      always_for: [claude-sonnet-4.5, claude-sonnet-4.6, claude-opus-4.5, claude-opus-4.6]
    grade: source
    source: groups
    note: Above 88 tools it replaces groups with activate_ tools. Hubbub emulates those with a search tool.
  rivals:
    value:
      manage_todo_list: {about: Read or update the todo list that tracks open tasks., takes: [todoList]}
      memory: {about: Save or recall notes., takes: [command]}
      read_file: {about: Read a file., takes: [path]}
      semantic_search: {about: Search the workspace., takes: [query]}
      run_in_terminal: {about: Run a shell command., takes: [command]}
      fetch_webpage: {about: Fetch a web page., takes: [url]}
    grade: source
    source: tool-names

  argument_check: {value: coerce, grade: source, source: arguments}
  approval:
    value: unless-read-only
    grade: source
    source: tools
    note: With openWorldHint it also has the user review the result, which Hubbub does not.
  editable_approval: {value: true, grade: source, source: tools}
  call_display:
    value: {running: "Running {title} – {server} (MCP Server)", done: "Ran {title} – {server} (MCP Server)"}
    grade: source
    source: tools

  result_half: {value: structured, grade: source, source: tools}
  images: {value: true, grade: source, source: tools}
  honours_audience: {value: true, grade: source, source: tools}
  output_check: {value: null, grade: source, source: tools}
  result_limit:
    value: {size: 8192, keeps: 0, reader: read_file}
    grade: source
    source: results
    note: On by default, but an experiment controls it. Beside JSON it saves an inferred schema, which Hubbub does not.

  apps: {value: true, grade: source, source: requests}
  app_host: {value: {name: Visual Studio Code, version: 1.130.0}, grade: probe, source: probe}
  app_platform: {value: desktop, grade: probe, source: probe}
  app_frame: {value: {width: 494, max_height: 720}, grade: probe, source: probe, note: The size in one window.}
  app_display_modes: {value: [inline], grade: source, source: app-model}
  app_backgrounds: {value: {light: "#ffffff", dark: "#1e1e1e"}, grade: probe, source: probe}
  app_style_variables: {value: true, grade: probe, source: probe}
  app_openai: {value: false, grade: probe, source: probe}
  app_features:
    value: [open-links, server-tools, server-resources, logging, update-model-context, download-file]
    grade: source
    source: app-model
  app_message: {value: fill-input, grade: source, source: app-model}
  app_csp:
    value: {honours: [connectDomains, resourceDomains, frameDomains, baseUriDomains]}
    grade: source
    source: app-model
  app_permissions: {value: [clipboardWrite], grade: source, source: app-model}
  app_sandbox: {value: [forms, downloads, pointer-lock], grade: probe, source: probe}
