"""The template functions. `dialects` says which version has which."""
