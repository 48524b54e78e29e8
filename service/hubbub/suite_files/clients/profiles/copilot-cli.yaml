title: GitHub Copilot CLI

sources:
  run: {url: https://github.com/github/copilot-cli, version: 1.0.102, date: 2027-01-07}
  reference:
    url: https://github.com/github/docs/blob/02b29a7/content/copilot/reference/copilot-cli-reference/cli-command-reference.md
    date: read 2027-01
  changelog: {url: https://github.com/github/copilot-cli/blob/9532bda/changelog.md, date: 2026-08-03}
  type-lists: {url: https://github.com/github/copilot-cli/issues/4623, date: 2026-09-08}

facts:
  client_info: {value: {name: copilot-cli, version: 1.0.102}, grade: measured, source: run}
  protocol: {value: "2026-07-28", grade: measured, source: run}
  capabilities: {value: {sampling: {}, elicitation: {form: {}, url: {}}}, grade: measured, source: run}
  oauth: {value: true, grade: docs, source: changelog}
  timeout: {value: 180, grade: measured, source: run}
  stdout_noise: {value: ignored, grade: measured, source: run}

  pages: {value: all, grade: measured, source: run}
  list_changes: {value: true, grade: measured, source: run}
  naming:
    value: {template: "{server}-{tool}", punctuation: _-, replacement: "-", punycode: true, limit: 64, clash: number}
    grade: docs
    source: reference
  schema_checks:
    value: [{check: item-type-lists, loses: chat, models: [gemini]}]
    grade: reports
    source: type-lists
  schema_rewrites:
    value:
      - {rewrite: describe-root-combinators}
      - {rewrite: fill-items}
      - {rewrite: describe-keywords, keywords: [format, maximum, minimum, pattern]}
    grade: measured
    source: run
    note: Measured with gpt-5.5. It may rewrite schemas differently for other models.
  instructions:
    value: false
    grade: measured
    source: run
    note: Unless it is started with --allow-all-mcp-server-instructions.
  app_only_tools: {value: shown, grade: measured, source: run}
  deferral:
    value: {from_tools: 20, instructions_preview: 160}
    grade: measured
    source: run
    note: It defers above 30 tools, of which 16 are its own and Hubbub has 5. The search tool is Hubbub's.
  rivals:
    value:
      task: {about: Hand a task to a sub-agent., takes: [prompt]}
      view: {about: Read a file., takes: [path]}
      grep: {about: Search files for text., takes: [pattern]}
      bash: {about: Run a shell command., takes: [command]}
      web_fetch: {about: Fetch a web page., takes: [url]}
    grade: docs
    source: reference

  approval: {value: unless-read-only, grade: measured, source: run}

  result_half: {value: both, grade: measured, source: run}
  images:
    value: false
    grade: measured
    source: run
    note: Measured with the user's own model provider. With GitHub's models it may differ.
  resource_links: {value: false, grade: measured, source: run}
  output_check: {value: null, grade: measured, source: run}
  strips_controls: {value: true, grade: measured, source: run}
  result_limit: {value: {size: 20480, unit: bytes, keeps: 500, reader: view}, grade: measured, source: run}

  apps: {value: false, grade: docs, source: changelog, note: Only hosts built on its SDK can turn them on.}
