title: Claude Code

sources:
  run: {url: https://github.com/anthropics/claude-code, version: 2.1.361, date: 2027-01-07}
  docs: {url: https://github.com/ericbuess/claude-code-docs/blob/ec68a5b/docs/mcp.md, date: 2026-08-22}
  tools: {url: https://github.com/ericbuess/claude-code-docs/blob/ec68a5b/docs/tools-reference.md, date: 2026-08-22}
  probe:
    url: https://github.com/MCPJam/inspector/blob/6d550c02/sdk/src/host-compat/catalog.generated.ts
    date: 2026-08-19

facts:
  client_info: {value: {name: claude-code, version: 2.1.361}, grade: measured, source: run}
  protocol: {value: "2026-07-28", grade: measured, source: run}
  capabilities: {value: {roots: {listChanged: true}, elicitation: {form: {}, url: {}}}, grade: measured, source: run}
  stdout_noise: {value: ignored, grade: measured, source: run}
  transports: {value: [stdio, http, sse], grade: docs-copy, source: docs}
  oauth: {value: true, grade: docs-copy, source: docs}
  timeout:
    value: 100000
    grade: docs-copy
    source: docs
    note: Over HTTP the first byte must come within 60 seconds, which Hubbub does not enforce.

  pages: {value: all, grade: measured, source: run}
  list_changes: {value: true, grade: measured, source: run}
  naming: {value: {template: "mcp__{server}__{tool}", punctuation: _-}, grade: measured, source: run}
  name_check:
    value: {limit: 121, counts_server: true}
    grade: measured
    source: run
    note: The full name, with `mcp__` and `__`, may have 128 characters.
  schema_checks:
    value: [{check: declared-draft}, {check: object-root}, {check: property-names}]
    grade: measured
    source: run
    note: It forwards a draft-07 tuple. Whether Anthropic's API accepts that is unknown.
  schema_rewrites: {value: [{rewrite: flatten-root-combinators}], grade: measured, source: run}
  description_limit:
    value: 16384
    grade: measured
    source: run
    note: With tool search turned off, the limit is 4,096.
  instructions: {value: true, grade: measured, source: run}
  instructions_limit: {value: 4096, grade: measured, source: run}
  app_only_tools: {value: hidden, grade: measured, source: run}
  tool_cap: {value: null, grade: docs-copy, source: docs}
  deferral: {value: {search_tool: ToolSearch, opt_out: anthropic/alwaysLoad}, grade: docs-copy, source: docs}
  resource_tools: {value: {list: ListMcpResourcesTool, read: ReadMcpResourceTool}, grade: docs-copy, source: tools}
  rivals:
    value:
      TaskList: {about: List the tasks and their status.}
      TaskCreate: {about: Add a task to the task list., takes: [subject]}
      Read: {about: Read a file., takes: [path]}
      Grep: {about: Search files for text., takes: [pattern]}
      Bash: {about: Run a shell command., takes: [command]}
      WebSearch: {about: Search the web., takes: [query]}
    grade: docs-copy
    source: tools
    note: With its newest models the task tools are off by default.

  argument_check:
    value: coerce-only
    grade: measured
    source: run
    note: Only the coercion of a string to an integer was measured.
  approval: {value: always, grade: measured, source: run}

  result_half: {value: structured, grade: measured, source: run}
  images: {value: true, grade: measured, source: run}
  output_check: {value: null, grade: measured, source: run}
  result_limit:
    value: {size: 50000, keeps: 2000, reader: Read, raised_by: anthropic/maxResultSizeChars, raised_to: 500000}
    grade: measured
    source: run
    note: The `_meta` key and its maximum are from its documentation.

  apps: {value: false, grade: probe, source: probe}
