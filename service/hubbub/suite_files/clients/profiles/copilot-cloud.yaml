title: GitHub Copilot cloud agent

sources:
  configuring:
    url: https://github.com/github/docs/blob/1ff8128/content/copilot/how-tos/copilot-on-github/customize-copilot/configure-mcp-servers.md
    date: read 2027-01
  extending:
    url: https://docs.github.com/en/copilot/how-tos/use-copilot-agents/cloud-agent/extend-cloud-agent-with-mcp
    date: read 2027-01

facts:
  transports: {value: [stdio, http, sse], grade: docs, source: configuring}
  oauth: {value: false, grade: docs, source: extending}

  resource_tools: {value: null, grade: docs, source: extending}
  rivals:
    value:
      list_issues: {about: List the repository's issues., takes: [state]}
      search_code: {about: Search code on GitHub., takes: [query]}
      browser_navigate: {about: Open a web page in a browser., takes: [url]}
    grade: docs
    source: configuring
    note: Tools of the GitHub and Playwright servers, which are on by default.

  approval: {value: never, grade: docs, source: configuring}

  apps: {value: false, grade: docs, source: extending, note: "It does not read resources, which apps require."}
