package sql_by_role_test

import data.gatepost

_query(role, table, writes) := {
	"caller": {"roles": [role]},
	"facts": {"sql": {"tables": [table], "writes": writes, "unknown_functions": []}},
}

test_anyone_reads_sales_alone if {
	gatepost.allow with input as _query("guest", "orders", [])
	not gatepost.allow with input as _query("editor", "salaries", [])
}

test_editors_change_rows_with_consent if {
	not gatepost.allow with input as _query("guest", "orders", ["update"])
	gatepost.allow with input as _query("editor", "orders", ["update"])
	gatepost.ask == {"this query has UPDATE"} with input as _query("editor", "orders", ["update"])
}

test_nobody_drops if not gatepost.allow with input as _query("editor", "orders", ["drop"])

test_a_call_without_facts_is_refused if not gatepost.allow with input as {"caller": {"roles": ["editor"]}, "facts": {}}
