# The protocol with no quirks. Other profiles inherit these values where their client's behaviour is unknown.
# Where the protocol leaves a choice to the client, such as the size of a frame, the choice is Hubbub's.
title: The protocol, with no quirks
source: https://modelcontextprotocol.io/specification/2026-07-28
date: "2026-07-28"

values:
  client_info: {name: hubbub}
  protocol: "2026-07-28"
  initialize_protocol: null
  capabilities: {roots: {listChanged: true}, sampling: {}, elicitation: {form: {}, url: {}}}
  transports: [stdio, http, sse]
  oauth: true
  oauth_registration: [metadata-document, dynamic]
  timeout: null
  startup_wait: null
  stdout_noise: unspecified

  pages: all
  list_changes: true
  naming: {template: "{tool}"}
  name_check: null
  schema_checks: []
  schema_rewrites: []
  added_argument: null
  description_limit: null
  instructions: true
  instructions_limit: null
  app_only_tools: hidden
  tool_cap: null
  deferral: null
  resource_tools: null
  rivals: {}

  argument_check: none
  stringifies_objects: false
  approval: unless-read-only
  editable_approval: false
  call_display: {running: "Running {title}", done: "Ran {title}"}

  result_half: both
  images: true
  resource_links: true
  honours_audience: false
  raw_errors: false
  strips_controls: false
  result_template: "{text}"
  output_check: null
  refused_output_drafts: []
  result_limit: null

  apps: true
  app_host: {name: Hubbub}
  app_platform: web
  app_frame: {width: 768, max_height: 600}
  app_display_modes: [inline, fullscreen, pip]
  app_backgrounds: {light: "#ffffff", dark: "#1e1e1e"}
  app_style_variables: true
  app_openai: false
  app_features: [open-links, server-tools, server-resources, logging, update-model-context, download-file]
  app_notices: [partial-input, tool-cancelled, context-changes, teardown, tool-info]
  app_message: send
  app_csp: {honours: [connectDomains, resourceDomains, frameDomains, baseUriDomains]}
  app_domain_suffix: null
  app_permissions: [camera, microphone, geolocation, clipboardWrite]
  app_sandbox: [forms]
