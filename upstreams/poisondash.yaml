version: 1
description: PoisonDash by role. Anyone reads, `registered` changes, and `admin` alone reviews datasets.
matches: [poisondash]
needs:
  exports: {type: paths, ask: the folders that sanitized datasets may be written to}

redact: {pii: [email]}
tools:
  "create_*": {roles: [registered, admin]}
  "cancel_*": {roles: [registered, admin]}
  update_configuration: {roles: [registered, admin]}
  start_generation: {roles: [registered, admin]}
  run_experiment: {roles: [registered, admin]}
  get_sanitized_dataset:
    roles: [registered, admin]
    arguments:
      output_path: {path: {inside: $exports}}

  # The server leaves these out of its list, but runs them for anyone who names them.
  list_pending_datasets: {roles: [admin]}
  get_system_stats: {roles: [admin]}
  approve_dataset: {roles: [admin], ask: true}
  reject_dataset: {roles: [admin], ask: true}
