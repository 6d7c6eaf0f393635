"""Reading Rego, and making regorus mean what OPA means. The worker imports this, so it stays light."""
