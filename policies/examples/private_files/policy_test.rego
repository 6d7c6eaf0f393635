package private_files_test

import data.gatepost

test_private_files_are_closed if {
	every path in ["/app/.env", "/app/.env.local", "/home/a/.ssh/config", "/app/TLS.KEY"] {
		count(gatepost.deny) == 1 with input as {"facts": {"path": {"readings": [path]}}}
	}
}

test_each_of_a_list_counts if {
	count(gatepost.deny) == 1 with input as {"facts": {"paths": [{"readings": ["/a"]}, {"readings": ["/.env"]}]}}
}

test_other_files_are_open if {
	count(gatepost.deny) == 0 with input as {"facts": {"path": {"readings": ["/app/keyboard.environment"]}}}
}
