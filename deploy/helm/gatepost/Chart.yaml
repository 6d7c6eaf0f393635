apiVersion: v2
name: gatepost
description: An MCP gateway with pinned tools, Rego policy, redaction, rate limits and a signed audit log.
type: application
version: 0.1.0
appVersion: "0.1.0"
