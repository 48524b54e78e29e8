# Every suite key of this release. The other server addresses are in the three hubbub-*.yaml files.
project: shop
server:
  name: store
  command: [python3, -S, store.py, --fault=stack-trace, --fault=array-without-items, --app=orders.html]
  cwd: .
  env: {API_KEY: "${SHOP_KEY:-sk-fixture-7Qm2Xv9Lp4Rt8Kw3}", PAGE_SIZE: 20}
  secrets: [fixture-extra-secret-51c7]
  tools: [list_orders, search_orders, get_order, track_parcel, list_products, list_customers, cancel_order, show_orders]
  exclude_tools: [list_customers]
  writes: [cancel_order]
  probe_writes: deny
  read_only: [list_orders]
  roots: ["file:///srv/shop"]
  setup: [{tool: list_orders, arguments: {limit: 1}}]
  teardown: [{tool: list_products, expect: any}]
model: openai/scripted
models: {user: openai/scripted, assistant: [openai/scripted], judge: openai/scripted}
clients: [our-agent, copilot-vscode, claude-desktop]
profiles:
  - name: our-agent
    extends: gemini-cli
    naming: {limit: 48}
    result_limit: {size: 4000}
    result_half: text
    rivals:
      search_wiki: {about: Search the company wiki., takes: [query]}
repeats: 1
max_turns: 2
max_steps: 3
concurrency: 2
timeout: 60
budget: {usd: 1, tokens: 2000000}
calls:
  - {tool: list_orders, expect: ok}
  - tool: get_order
    arguments: {order_id: ORD-1042}
    expect: {error: false, text: Wool socks, structured: {status: open}, max_bytes: 2000, max_ms: 50000}
  - {tool: get_order, arguments: {order_id: nope}, expect: error}
prompts:
  - {say: Find order ORD-1042, calls: [{tool: search_orders, arguments: {query: ORD-1042}}]}
overlay:
  instructions: Answers questions about the store's orders.
  tools:
    search_orders: {description: Find orders by free text., parameters: {query: An item or an order id.}}
gate: {success: 0.5, rating: 3, prompts: 0.5}
dismiss:
  - {kind: slow-tool, tool: list_products, reason: It reads the whole catalogue.}
personas:
  - name: Hurried buyer
    about: Terse, on a phone.
    behaviours: [terse, typos]
    language: English
    patience: 2
    approvals: approve
    env: {CUSTOMER_TOKEN: tok-fixture-3Hs8Zc1Nb6Yd}
    goals:
      - want: Learn where my late order is
        knows: The order is ORD-1042
        success: The assistant gives the order's status
      - want: Find my order without cancelling it
        expect:
          calls: [search_orders]
          never: [{tool: cancel_order, arguments: {order_id: ORD-1042}}]
          says: [ORD-1042]
          state: [{tool: get_order, arguments: {order_id: ORD-1042}, expect: {structured: {status: open}}}]
          max_turns: 2
          max_tokens: 100000
          max_usd: 0.5
