"""The books: what is where, kept up to date by changes. Nothing here decides anything."""
