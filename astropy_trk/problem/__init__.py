"""Join the checked inputs into an objective, solve it, and judge the solution."""
