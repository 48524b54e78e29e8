title: opencode

sources:
  run: {url: https://github.com/anomalyco/opencode, version: 1.19.6, date: 2027-01-07}

facts:
  client_info: {value: {name: opencode, version: 1.19.6}, grade: measured, source: run}
  protocol: {value: "2025-11-25", grade: measured, source: run}
  capabilities: {value: {roots: {}}, grade: measured, source: run}
  stdout_noise: {value: ignored, grade: measured, source: run}

  pages: {value: all, grade: measured, source: run}
  naming: {value: {template: "{server}_{tool}", punctuation: _-, clash: keep-last}, grade: measured, source: run}
  list_changes: {value: true, grade: measured, source: run}
  schema_checks: {value: [{check: object-root, loses: server}], grade: measured, source: run}
  schema_rewrites: {value: [{rewrite: close-root}], grade: measured, source: run}
  description_limit:
    value: null
    grade: measured
    source: run
    note: It sent 20,000 characters.
  instructions: {value: true, grade: measured, source: run}
  instructions_limit:
    value: null
    grade: measured
    source: run
    note: It sent 20,000 characters.
  app_only_tools: {value: shown, grade: measured, source: run}

  argument_check: {value: none, grade: measured, source: run}
  approval: {value: never, grade: measured, source: run}

  result_half: {value: text-first, grade: measured, source: run}
  images: {value: true, grade: measured, source: run}
  resource_links: {value: false, grade: measured, source: run}
  output_check: {value: {}, grade: measured, source: run}
  result_limit: {value: {size: 51200, unit: bytes, reader: read}, grade: measured, source: run}

  apps:
    value: false
    grade: measured
    source: run
    note: It does not declare the extension.
