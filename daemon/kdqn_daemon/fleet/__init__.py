"""The one picture of a cloud: hosts, servers, and what fits where."""
