# Text from outside can carry orders. Once a caller has read some, sending needs a person's consent,
# and is closed if the caller has also read private data.
# This only narrows: use it beside `allow` rules, or with `policy.default: allow`.
package gatepost

label contains "untrusted" if input.upstream == "web"

label contains "private" if input.upstream in {"files", "database"}

ask contains "this sends data out, after untrusted content was read" if {
	_sends
	"untrusted" in input.labels
}

deny contains "nothing is sent after reading both untrusted content and private data" if {
	_sends
	"untrusted" in input.labels
	"private" in input.labels
}

# Fetching sends too: a URL can carry data.
_sends if input.upstream in {"mail", "web"}
