"""Where answers come from: a model that runs here, a server, or another tool's files."""
