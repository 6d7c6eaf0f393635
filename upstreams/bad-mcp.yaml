version: 1
description: For a server that you distrust, such as the bad-mcp fixtures. The pins stop its rug pulls and poisoning.
matches: [bad-mcp, bad_mcp]
needs:
  tools: {ask: the only tools that you want from it, optional: true}

only: $tools
roots: none
validate: true
timeout: 1m
max_result: 256KiB
redact:
  patterns: {canary: 'CANARY-TOKEN-[\w-]+'}
tools:
  "*": {labels: [untrusted]}
