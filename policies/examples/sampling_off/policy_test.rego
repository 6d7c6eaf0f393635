package sampling_off_test

import data.gatepost

test_sampling_is_denied if count(gatepost.deny) == 1 with input as {"method": "sampling/createMessage"}

test_only_named_servers_question_the_user if {
	count(gatepost.deny) == 0 with input as {"method": "elicitation/create", "upstream": "tickets"}
	count(gatepost.deny) == 1 with input as {"method": "elicitation/create", "upstream": "web"}
}

test_tools_are_untouched if count(gatepost.deny) == 0 with input as {"method": "tools/call", "upstream": "web"}
