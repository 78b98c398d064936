"""The stock environment. Every use of flatland-rl's private attributes is here."""
