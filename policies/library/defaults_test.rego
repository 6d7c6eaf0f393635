package gatepost_lib.defaults_test

import data.gatepost_lib.defaults

_found(carries, disable) := findings if {
	findings := defaults.findings with input as {"derived": {"carries": carries}}
		with data.gatepost_config as {"disable": disable}
}

test_each_has_its_own_reason if count(_found(["secrets", "marks", "self"], [])) == 3

test_disabling_one_leaves_the_others if _found(["secrets", "marks"], ["marks"]) == _found(["secrets"], [])

test_a_disabled_one_is_silent if _found(["self"], ["self"]) == set()
