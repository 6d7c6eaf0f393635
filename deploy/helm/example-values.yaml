image:
  repository: registry.example.com/gatepost
replicas: 2
envSecret: gatepost # with the keys STORE_URL and ADMIN_TOKEN

config:
  store: {env: STORE_URL}
  admin: {token: {env: ADMIN_TOKEN}}
  allowed_hosts: [mcp.example.com]
  auth:
    oidc: {issuer: "https://id.example.com", audience: "https://mcp.example.com/mcp", roles_claim: groups}
  upstreams:
    notes: {url: "https://notes.example.com/mcp"}
  limits:
    - {rate: 600/minute}

policies:
  team.rego: |
    package gatepost

    allow if "admin" in input.caller.roles

    allow if input.tool.annotations.readOnlyHint
