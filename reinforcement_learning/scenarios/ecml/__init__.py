"""Imitations of the ECML 2026 competition's hidden scenarios, built on its public map."""
