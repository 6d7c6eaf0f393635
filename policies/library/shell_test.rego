package gatepost_lib.shell_test

import data.gatepost_lib.shell

_rule := {"allow": [["python", "train.py"]]}

test_further_words_pass if {
	shell.problems(_rule, {"commands": [["python", "train.py", "--fast"]], "features": []}) == set()
}

test_words_match_whole if {
	every commands in [[["python", "train.py2"]], [["python"]], []] {
		shell.problems(_rule, {"commands": commands, "features": []}) == {"must start with `python train.py`"}
	}
}

test_the_command_must_be_simple if {
	problems := shell.problems(_rule, {"commands": [["python", "train.py"]], "features": ["redirection"]})
	problems == {"must be one simple command, with no redirection"}
}

test_no_list_only_asks_for_facts if shell.problems({}, {"commands": [], "features": ["operator"]}) == set()
