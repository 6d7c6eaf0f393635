package gatepost_lib.url_test

import data.gatepost_lib.url

_passes(allowed, fact) if url.problems(
	{"schemes": ["https"], "hosts": [allowed]},
	object.union({"scheme": "https", "host": "example.com", "port": 443, "class": "public"}, fact),
) == set()

test_a_host_covers_itself_alone if {
	_passes({"host": "example.com"}, {})
	not _passes({"host": "example.com"}, {"host": "a.example.com"})
}

test_a_wildcard_covers_whole_labels_below if {
	_passes({"host": "*.example.com"}, {"host": "a.b.example.com"})
	not _passes({"host": "*.example.com"}, {})
	not _passes({"host": "*.example.com"}, {"host": "notexample.com"})
}

test_a_star_covers_public_hosts_alone if {
	_passes({"host": "*"}, {})
	not _passes({"host": "*"}, {"host": "localhost", "class": "loopback"})
}

test_a_port_must_agree if {
	_passes({"host": "example.com", "port": 443}, {})
	not _passes({"host": "example.com", "port": 8443}, {})
}

test_the_scheme_must_be_listed if not _passes({"host": "example.com"}, {"scheme": "ftp"})
