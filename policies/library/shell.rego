# METADATA
# description: The `shell` rule. Each of `rule.allow` is a list of leading words.
package gatepost_lib.shell

problems(rule, fact) := set() if {
	not rule.allow
} else := {sprintf("must be one simple command, with no %s", [concat(" or ", fact.features)])} if {
	fact.features != []
} else := set() if {
	count(fact.commands) == 1
	some words in rule.allow
	array.slice(fact.commands[0], 0, count(words)) == words
} else := {sprintf("must start with `%s`", [concat("` or `", [concat(" ", words) | some words in rule.allow])])}
