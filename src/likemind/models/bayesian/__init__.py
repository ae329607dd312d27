"""The parts of the `bayesian-fm` model."""
