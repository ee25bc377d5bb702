"""RFC 3161 time stamps. Only `tokens` needs the `stamp` extra, and it is imported when a stamp is made or read."""
