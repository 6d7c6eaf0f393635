# METADATA
# description: The `sql` rule.
package gatepost_lib.sql

problems(rule, fact) := union({_writing(rule, fact), _reach(rule, fact), _calls(rule, fact)})

_writing(rule, fact) := union({
	{"must be one statement" | count(fact.statements) > 1},
	{sprintf("must only read, but has %s", [upper(write)]) | some write in fact.writes},
}) if {
	rule.read_only
} else := set()

_reach(rule, fact) := union({
	{sprintf("may use only the tables %s", [concat(", ", rule.tables)]) |
		some table in fact.tables
		not _listed(rule, table)
	},
	{sprintf("may only read and change rows, but has %s", [upper(statement)]) |
		some statement in fact.statements
		not statement in {"select", "insert", "update", "delete", "merge", "describe"}
	},
	{"may only read and change rows, but has SELECT INTO" | not rule.read_only; "select into" in fact.writes},
}) if {
	rule.tables
} else := set()

# A function can write, or read a table that the query does not name.
_calls(rule, fact) := {sprintf("calls %s, which is not known to be harmless; do without it", [name]) |
	some name in fact.unknown_functions
	_restricts(rule)
	not name in rule.functions
}

_restricts(rule) if rule.read_only

_restricts(rule) if rule.tables

_listed(rule, table) if table in rule.tables

_listed(rule, table) if {
	some pattern in rule.tables
	endswith(pattern, ".*")
	startswith(table, trim_suffix(pattern, "*"))
}
