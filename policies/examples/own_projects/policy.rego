# A caller reaches only the projects of the team in their token. The table is in the config:
# `policy: {data: {projects: {payments: [billing, ledger]}}}`.
package gatepost

# Written as an allow, so that a missing claim or argument refuses the call.
allow if {
	input.method == "tools/call"
	input.arguments.project in data.projects[input.caller.claims.team]
}
