"""The types that everything else shares. No torch."""
