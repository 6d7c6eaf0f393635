package gatepost_lib.sql_test

import data.gatepost_lib.sql

_problems(rule, fact) := sql.problems(
	object.union({"read_only": false, "functions": []}, rule),
	object.union({"statements": ["select"], "writes": [], "tables": ["jobs"], "unknown_functions": []}, fact),
)

test_a_read_passes if _problems({"read_only": true, "tables": ["jobs"]}, {}) == set()

test_read_only_takes_one_statement if {
	_problems({"read_only": true}, {"statements": ["select", "select"]}) == {"must be one statement"}
}

test_read_only_names_the_write if {
	_problems({"read_only": true}, {"writes": ["delete"]}) == {"must only read, but has DELETE"}
}

test_tables_alone_lets_rows_change_but_not_the_schema if {
	_problems({"tables": ["jobs"]}, {"statements": ["update"], "writes": ["update"]}) == set()
	count(_problems({"tables": ["jobs"]}, {"statements": ["drop"], "writes": ["drop"]})) == 1
	count(_problems({"tables": ["lab.*"]}, {"tables": ["lab.new"], "writes": ["select into"]})) == 1
}

test_every_table_must_be_listed if {
	_problems({"tables": ["jobs"]}, {"tables": ["jobs", "users"]}) == {"may use only the tables jobs"}
}

test_a_star_covers_one_schema if {
	_problems({"tables": ["lab.*"]}, {"tables": ["lab.runs"]}) == set()
	count(_problems({"tables": ["lab.*"]}, {"tables": ["lab2.runs"]})) == 1
}

test_an_unknown_function_needs_listing if {
	count(_problems({"tables": ["jobs"]}, {"unknown_functions": ["f"]})) == 1
	_problems({"read_only": true, "functions": ["f"]}, {"unknown_functions": ["f"]}) == set()
}
