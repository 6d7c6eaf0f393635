"""The config file's model, secret references and profiles."""
