# METADATA
# description: The `url` rule. Each of `rule.hosts` has a `host`, and perhaps a `port`.
package gatepost_lib.url

problems(rule, fact) := {sprintf("must be a URL of the scheme %s", [concat(" or ", rule.schemes)])} if {
	not fact.scheme in rule.schemes
} else := set() if {
	_host_allowed(rule, fact)
} else := {sprintf("must be a URL on %s", [concat(" or ", [_shown(allowed) | some allowed in rule.hosts])])}

# Such as about:blank, where the rule lists that scheme.
_host_allowed(_, fact) if fact.class == "none"

_host_allowed(rule, fact) if {
	some allowed in rule.hosts
	object.get(allowed, "port", fact.port) == fact.port
	_covers(allowed.host, fact)
}

_covers(host, fact) if host == fact.host

_covers("*", fact) if fact.class == "public"

_covers(host, fact) if {
	startswith(host, "*.")
	endswith(fact.host, trim_prefix(host, "*"))
}

_shown(allowed) := "a public host" if {
	allowed == {"host": "*"}
} else := sprintf("%s:%d", [allowed.host, allowed.port]) if {
	allowed.port
} else := allowed.host
