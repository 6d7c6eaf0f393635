# A person agrees to each call that may destroy. A tool with no annotations counts as one.
# This only narrows: use it beside `allow` rules, or with `policy.default: allow`.
package gatepost

ask contains sprintf("%s may delete or overwrite data", [input.name]) if input.tool.annotations.destructiveHint
