"""The `flatland-kit` command, one file for each subcommand."""
