"""The `muster` command. A command's module is imported only when it runs, so that starting up stays quick."""
