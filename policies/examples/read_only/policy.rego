# Shows and allows only the tools that their server marks read-only, and resources and prompts.
package gatepost

allow if input.method in {"tools/call", "resources/read", "resources/subscribe", "prompts/get"}

hide contains "this tool can change things" if {
	input.method == "tools/call"
	not input.tool.annotations.readOnlyHint
}
