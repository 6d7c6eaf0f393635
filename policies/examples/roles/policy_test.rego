package roles_test

import data.gatepost

_call(role, annotations) := {"method": "tools/call", "caller": {"roles": [role]}, "tool": {"annotations": annotations}}

test_a_reader_only_reads if {
	gatepost.allow with input as _call("reader", {"readOnlyHint": true})
	not gatepost.allow with input as _call("reader", {"readOnlyHint": false})
}

test_a_writer_changes if gatepost.allow with input as _call("writer", {"readOnlyHint": false})

test_another_role_gets_nothing if not gatepost.allow with input as _call("guest", {"readOnlyHint": true})

test_only_admins_see_what_destroys if {
	count(gatepost.hide) == 1 with input as _call("writer", {"destructiveHint": true})
	count(gatepost.hide) == 0 with input as _call("admin", {"destructiveHint": true})
}
