"""Turns events into deliveries in PostgreSQL, and deliveries into Slack messages, webhooks and e-mail."""
