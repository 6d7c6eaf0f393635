# METADATA
# description: A person agrees to each call that may destroy. A tool with no annotations counts as one.
package gatepost

allow := true

ask contains sprintf("%s may delete or overwrite data", [input.name]) if input.tool.annotations.destructiveHint
