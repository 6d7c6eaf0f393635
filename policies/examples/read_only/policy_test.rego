package read_only_test

import data.gatepost

test_a_reading_tool_is_shown_and_allowed if {
	call := {"method": "tools/call", "tool": {"annotations": {"readOnlyHint": true}}}
	gatepost.allow with input as call
	gatepost.hide == set() with input as call
}

test_any_other_tool_is_hidden if {
	count(gatepost.hide) == 1 with input as {"method": "tools/call", "tool": {"annotations": {"readOnlyHint": false}}}
}

test_an_unknown_method_is_not_allowed if not gatepost.allow with input as {"method": "vendor/reset"}
