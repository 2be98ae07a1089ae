"""Priors learned from past experiments, and the posteriors that they give."""
