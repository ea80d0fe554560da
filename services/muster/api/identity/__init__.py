"""Authentication, and routes for users, applications, tokens, roles, access rules and the audit log."""
