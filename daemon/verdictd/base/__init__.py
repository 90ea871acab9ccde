"""Every other part uses these: errors, shared words and limits, text, files, settings and background jobs."""
