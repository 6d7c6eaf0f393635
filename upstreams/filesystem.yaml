version: 1
description: The reference filesystem server, kept to the folders that you name.
matches: [server-filesystem]
needs:
  folders: {type: paths, ask: the folders that the agent may use}

# A client's roots would replace the server's own list of folders.
roots: none
tools:
  "*":
    arguments:
      path: {path: {inside: $folders}}
  read_multiple_files:
    arguments:
      paths: {path: {inside: $folders}}
  move_file:
    arguments:
      source: {path: {inside: $folders}}
      destination: {path: {inside: $folders}}
