project: remote
server:
  url: https://shop.invalid/mcp
  transport: http
  headers: {X-Tenant: acme}
  oauth: {grant: client_credentials, client_id: hubbub, client_secret: fixture-client-secret, scope: orders, issuer: "https://login.invalid"}
personas:
  - {name: Buyer, about: Terse., headers: {X-Customer: CUS-0}, goals: [{want: List my orders}]}
