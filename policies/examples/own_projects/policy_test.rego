package own_projects_test

import data.gatepost

_projects := {"payments": ["billing"], "search": ["index"]}

_call(claims, arguments) := {"method": "tools/call", "caller": {"claims": claims}, "arguments": arguments}

test_a_team_reaches_its_project if {
	gatepost.allow with input as _call({"team": "payments"}, {"project": "billing"}) with data.projects as _projects
}

test_not_that_of_another if {
	not gatepost.allow with input as _call({"team": "search"}, {"project": "billing"}) with data.projects as _projects
}

test_what_is_missing_refuses if {
	not gatepost.allow with input as _call({}, {"project": "billing"}) with data.projects as _projects
	not gatepost.allow with input as _call({"team": "payments"}, {}) with data.projects as _projects
}
