"""Routes for notification channels, subscriptions and deliveries. The notifier reads them from PostgreSQL."""
