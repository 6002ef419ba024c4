"""Reading and writing label tables and frame scores. No torch."""
