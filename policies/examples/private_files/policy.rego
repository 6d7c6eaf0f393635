# Keys and `.env` files stay closed, even through a symlink. It covers every argument that has
# a `path` rule, as the filesystem profile gives them.
# This only narrows: use it beside `allow` rules, or with `policy.default: allow`.
package gatepost

deny contains "this file may hold credentials" if {
	some path in _paths
	regex.match(`(?i)/(\.env(\.[^/]*)?|\.ssh|\.aws|[^/]*\.(pem|key))(/|$)`, path)
}

_paths contains path if {
	some fact in input.facts
	some path in fact.readings
}

# An argument that is a list has a list of facts.
_paths contains path if {
	some facts in input.facts
	is_array(facts)
	some fact in facts
	some path in fact.readings
}
