# No server may use the client's model, and only the named ones may question its user.
# This only narrows: use it beside `allow` rules, or with `policy.default: allow`.
package gatepost

deny contains "servers may not use the client's model" if input.method == "sampling/createMessage"

deny contains "this server may not question the user" if {
	input.method == "elicitation/create"
	not _may_question
}

_may_question if input.upstream in {"calendar", "tickets"}
