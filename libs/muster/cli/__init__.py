"""The `muster` command. Each command imports what it needs when it runs, so that starting up stays quick."""
