"""The one path from a client's request to a server and back."""
