package working_hours_test

import data.gatepost

_call(at, reads) := {"time": at, "tool": {"annotations": {"readOnlyHint": reads}}}

test_the_hours_are_local if {
	count(gatepost.deny) == 0 with input as _call("2026-07-01T07:00:00Z", false)
	count(gatepost.deny) == 1 with input as _call("2026-07-01T16:00:00Z", false)
	count(gatepost.deny) == 1 with input as _call("2026-01-07T07:00:00Z", false)
}

test_the_weekend_is_closed if count(gatepost.deny) == 1 with input as _call("2026-07-04T10:00:00Z", false)

test_reading_is_always_open if count(gatepost.deny) == 0 with input as _call("2026-07-04T02:00:00Z", true)
