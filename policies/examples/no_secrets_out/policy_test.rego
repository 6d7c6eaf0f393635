package no_secrets_out_test

import data.gatepost

test_a_secret_stays_in if count(gatepost.deny) == 1 with input as {"upstream": "chat", "secrets": ["jwt"]}

test_the_vault_takes_secrets if count(gatepost.deny) == 0 with input as {"upstream": "vault", "secrets": ["jwt"]}

test_plain_text_passes if count(gatepost.deny) == 0 with input as {"upstream": "chat", "secrets": []}
