"""Finding and masking secrets in any JSON value."""
