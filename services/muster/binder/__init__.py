"""The only service that binds or evicts. It checks each of the scheduler's plans against books of its own first."""
