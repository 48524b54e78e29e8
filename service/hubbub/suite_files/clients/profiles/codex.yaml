# Read in the copy of openai/codex that just-every/code keeps under codex-rs/.
# The default models use code mode, and gpt-5.5 does not. Where the two differ, the values are those of code mode.
title: Codex CLI

sources:
  run: {url: https://github.com/openai/codex, version: 0.182.0, date: 2027-01-07}
  config: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/config/src/mcp_types.rs, date: 2026-08-12}
  features: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/features/src/lib.rs, date: 2026-08-12}
  paging: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/codex-mcp/src/pagination.rs, date: 2026-08-12}
  names: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/codex-mcp/src/tools.rs, date: 2026-08-12}
  schemas: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/tools/src/json_schema.rs, date: 2026-08-12}
  search: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/core/src/tools/handlers/tool_search_spec.rs, date: 2026-08-12}
  resources: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/core/src/tools/handlers/mcp_resource_spec.rs, date: 2026-08-12}
  handlers: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/core/src/tools/handlers, date: 2026-08-12}
  display: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/tui/src/history_cell/mcp.rs, date: 2026-08-12}
  results: {url: https://github.com/just-every/code/blob/6ad6d5c/codex-rs/core/src/tools/context.rs, date: 2026-08-12}

facts:
  client_info: {value: {name: codex-mcp-client, title: Codex, version: 0.182.0}, grade: measured, source: run}
  protocol: {value: "2026-07-28", grade: measured, source: run}
  initialize_protocol: {value: "2025-06-18", grade: measured, source: run}
  capabilities: {value: {elicitation: {form: {}, url: {}}}, grade: measured, source: run}
  transports: {value: [stdio, http], grade: source, source: config}
  timeout: {value: 300, grade: measured, source: run}
  startup_wait:
    value: 2
    grade: measured
    source: run
    note: Unless the server's config has `required = true`.
  stdout_noise: {value: ignored, grade: measured, source: run}

  pages: {value: all, grade: measured, source: run}
  list_changes: {value: false, grade: measured, source: run}
  naming:
    value: {template: "mcp__{server}__{tool}", punctuation: _, limit: 128, overflow: hash, clash: hash}
    grade: measured
    source: run
  name_check: {value: null, grade: source, source: names}
  schema_checks: {value: [{check: plain-shapes, loses: tool}], grade: source, source: schemas}
  schema_rewrites:
    value:
      - {rewrite: infer-types}
      - rewrite: keep-keywords
        keywords: [$defs, $ref, additionalProperties, allOf, anyOf, definitions, description, enum, items, maximum,
          minimum, oneOf, properties, required, type]
      - {rewrite: drop-unused-definitions}
      - {rewrite: compact, limit: 5000}
      - {rewrite: inline-references}
    grade: measured
    source: run
    note: Code mode shows the result as TypeScript, which Hubbub does not. With gpt-5.5, `$ref` is kept and bounds are not.
  instructions: {value: true, grade: measured, source: run}
  instructions_limit: {value: 524288, grade: source, source: search}
  app_only_tools: {value: hidden, grade: measured, source: run}
  tool_cap: {value: {limit: 2048, loses: server}, grade: source, source: paging}
  deferral:
    value: {search_tool: tool_search, results: 8, announces: server, instructions_preview: 240}
    grade: measured
    source: run
    note: >-
      In code mode the model finds and calls tools from JavaScript. Hubbub offers the search tool of gpt-5.5.
      The real preview also ends at the first line break.
  resource_tools:
    value: {list: list_mcp_resources, read: read_mcp_resource, templates: list_mcp_resource_templates}
    grade: source
    source: resources
  rivals:
    value:
      update_plan: {about: Update the plan's steps and their status., takes: [plan]}
      exec_command: {about: Run a shell command., takes: [cmd]}
      apply_patch: {about: Edit files with a patch., takes: [input]}
    grade: source
    source: handlers

  approval: {value: unless-harmless, grade: measured, source: run}
  call_display:
    value: {running: "Calling {server}.{tool}", done: "Called {server}.{tool}", expanded: true}
    grade: source
    source: display

  result_half:
    value: both
    grade: measured
    source: run
    note: The model's script gets the whole result, and Hubbub assumes that it prints it. With gpt-5.5, `structured-alone`.
  images: {value: true, grade: measured, source: run}
  output_check: {value: null, grade: measured, source: run}
  result_template: {value: "Wall time: {seconds} seconds\nOutput:\n{text}", grade: source, source: results}
  result_limit:
    value: {size: 10000, unit: tokens, head: 0.5}
    grade: measured
    source: run
    note: A script can request more. With gpt-5.5 the limit is 12,000 tokens.

  apps: {value: false, grade: source, source: features, note: The flag is off by default. One probe found it enabled.}
