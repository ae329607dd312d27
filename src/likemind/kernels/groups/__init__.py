"""Clusters, and the soft memberships of the frequentist model."""
