"""From statements to fused contractions."""
