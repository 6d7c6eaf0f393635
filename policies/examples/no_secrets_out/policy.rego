# METADATA
# description: |
#   Nothing that looks like a credential goes to any server but the vault. The default denial covers
#   only the credentials that Gatepost itself holds.
package gatepost

allow := true

deny contains sprintf("the arguments hold a secret (%s); leave it out", [kind]) if {
	input.upstream != "vault"
	some kind in input.secrets
}
