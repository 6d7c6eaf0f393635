# Readers read, writers also change, and only admins see the tools that destroy.
package gatepost

allow if _is_admin

allow if "writer" in input.caller.roles

allow if {
	"reader" in input.caller.roles
	_reads
}

hide contains "only admins may destroy" if {
	input.tool.annotations.destructiveHint
	not _is_admin
}

_is_admin if "admin" in input.caller.roles

_reads if input.tool.annotations.readOnlyHint

_reads if input.method in {"resources/read", "prompts/get"}
