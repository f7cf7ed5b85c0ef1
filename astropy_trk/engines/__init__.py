"""Ways to explore an objective: optimise it, find its scale, sample it, or fill a grid."""
