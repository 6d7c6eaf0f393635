# Anyone reads the sales tables; editors may also change rows, with consent. The config declares
# the argument, so that it has facts: `query: {arguments: {sql: {sql: {dialect: postgres}}}}`.
package gatepost

allow if {
	_within_sales
	input.facts.sql.writes == []
}

allow if {
	_within_sales
	"editor" in input.caller.roles
	every write in input.facts.sql.writes {
		write in {"insert", "update", "delete"}
	}
}

ask contains sprintf("this query has %s", [upper(write)]) if some write in input.facts.sql.writes

_within_sales if {
	input.facts.sql.unknown_functions == []
	every table in input.facts.sql.tables {
		table in {"orders", "products"}
	}
}
