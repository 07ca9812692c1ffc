"""Thin scikit-learn classes: they check input, call a solver and keep the result."""
