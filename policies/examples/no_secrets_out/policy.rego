# Nothing that looks like a credential goes to any server but the vault. The default denial covers
# only the credentials that Gatepost itself holds.
# This only narrows: use it beside `allow` rules, or with `policy.default: allow`.
package gatepost

deny contains sprintf("the arguments hold a secret (%s); leave it out", [kind]) if {
	input.upstream != "vault"
	some kind in input.secrets
}
