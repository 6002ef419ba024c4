"""Making labelled audio. No torch."""
