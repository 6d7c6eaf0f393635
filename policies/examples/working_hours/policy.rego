# Tools that change things run only on weekdays, from 9:00 to 18:00 in Berlin.
# This only narrows: use it beside `allow` rules, or with `policy.default: allow`.
package gatepost

deny contains "changes wait for working hours: weekdays, 9:00 to 18:00 in Berlin" if {
	input.tool.annotations.readOnlyHint == false
	not _working_hours
}

_working_hours if {
	# `input.time`, unlike time.now_ns(), lets `policy replay` judge a call at its own time.
	now := [time.parse_rfc3339_ns(input.time), "Europe/Berlin"]
	time.weekday(now) in {"Monday", "Tuesday", "Wednesday", "Thursday", "Friday"}
	[hour, _, _] := time.clock(now)
	hour >= 9
	hour < 18
}
