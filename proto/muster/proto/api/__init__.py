"""The bodies of the REST API, with Run:ai's field names. The service, its OpenAPI document and the CLI share them."""
