# METADATA
# description: The `path` rule. Each folder of `rule.inside` is resolved as paths are, and ends in a slash.
package gatepost_lib.path

problems(rule, fact) := {sprintf("must be a path inside %s", [concat(" or ", rule.inside)]) |
	rule.inside != []
	some reading in fact.readings
	not _inside(rule, reading)
}

_inside(rule, reading) if {
	some folder in rule.inside
	startswith(concat("", [reading, "/"]), folder)
}
