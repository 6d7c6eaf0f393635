package gatepost_lib.arguments_test

import data.gatepost_lib.arguments

_denials(rule, check) := denials if {
	full := object.union({"entry": "t", "argument": "x", "given": true, "missing": false}, check)
	findings := arguments.findings with input as {"upstream": "u", "derived": {"checks": [full]}}
		with data.gatepost_config as {"tools": {"u": {"t": {"arguments": {"x": rule}}}}}
	denials := {finding.deny | some finding in findings}
}

test_bounds_are_inclusive if _denials({"min": 0, "max": 10}, {"values": [0, 10, 2.5]}) == set()

test_each_element_is_bounded if {
	_denials({"max": 10}, {"values": [1, 11]}) == {"`x` must be a number of at most 10"}
	_denials({"min": 0}, {"values": [1, -1]}) == {"`x` must be a number of at least 0"}
}

test_only_a_number_is_within_bounds if {
	every value in ["5", null, true, false, {}] {
		count(_denials({"min": 0, "max": 10}, {"values": [value]})) == 2
	}
}

test_one_pattern_is_enough if _denials({"match": ["^a$", "^b$"]}, {"values": ["b"]}) == set()

test_only_text_matches if {
	every value in ["c", "b\n", 1, null, false] {
		_denials({"match": ["^b$"]}, {"values": [value]}) == {"`x` must be text that matches ^b$"}
	}
}

test_one_of_minds_the_type if {
	_denials({"one_of": [1, false]}, {"values": [1, false]}) == set()
	_denials({"one_of": [1]}, {"values": ["1", true]}) == {"`x` must be one of [1]"}
}

test_forbid_minds_only_what_was_given if {
	_denials({"forbid": true}, {}) == {"`x` is not allowed; leave it out"}
	_denials({"forbid": true}, {"given": false}) == set()
}

test_absence_passes_unless_required if {
	_denials({"required": false, "max": 1}, {"missing": true}) == set()
	_denials({"required": true}, {"missing": true}) == {"`x` is required"}
}

test_a_fault_denies if _denials({}, {"faults": ["must be text"]}) == {"`x` must be text"}

test_a_rule_that_the_engine_lacks_denies if {
	_denials({}, {"entry": "other"}) == {"`x` has a rule that the engine lacks"}
}
