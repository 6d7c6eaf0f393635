package untrusted_content_test

import data.gatepost

test_reading_gives_labels if {
	gatepost.label == {"untrusted"} with input as {"upstream": "web"}
	gatepost.label == {"private"} with input as {"upstream": "files"}
}

test_private_data_alone_may_be_sent if {
	call := {"upstream": "mail", "labels": ["private"]}
	count(gatepost.ask) == 0 with input as call
	count(gatepost.deny) == 0 with input as call
}

test_untrusted_content_asks if count(gatepost.ask) == 1 with input as {"upstream": "mail", "labels": ["untrusted"]}

test_both_close_the_web_too if {
	count(gatepost.deny) == 1 with input as {"upstream": "web", "labels": ["private", "untrusted"]}
}
