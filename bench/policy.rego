# A dozen rules. Two read the arguments, which differ from call to call, and so run on every call.
package gatepost

allow if {
	"reader" in input.caller.roles
	input.tool.annotations.readOnlyHint
}

allow if "admin" in input.caller.roles

deny contains "no private keys" if regex.match(`(?i)\.(pem|key)\b`, input.arguments.text)

deny contains "too much at once" if input.arguments.size > 50000000

deny contains "no secrets in arguments" if count(input.secrets) > 0

deny contains "no sampling" if input.method == "sampling/createMessage"

deny contains "no mail after the web" if {
	input.name == "send_mail"
	"untrusted" in input.labels
}

deny contains "no deploys on Friday" if {
	input.name == "deploy"
	time.weekday(time.parse_rfc3339_ns(input.time)) == "Friday"
}

ask contains "this deletes data" if input.tool.annotations.destructiveHint

hide contains "admins only" if {
	endswith(input.name, "_7")
	not "admin" in input.caller.roles
}

label contains "untrusted" if input.upstream == "web"

label contains "private" if input.name in {"read_mail", "read_calendar"}
