"""The operator console: server-rendered pages under /console/, behind a sign-in with a token."""
