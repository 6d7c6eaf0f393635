package ask_before_destroying_test

import data.gatepost

test_destroying_asks if {
	call := {"name": "wipe", "tool": {"annotations": {"destructiveHint": true}}}
	gatepost.ask == {"wipe may delete or overwrite data"} with input as call
}

test_adding_does_not if {
	gatepost.ask == set() with input as {"name": "add", "tool": {"annotations": {"destructiveHint": false}}}
}
