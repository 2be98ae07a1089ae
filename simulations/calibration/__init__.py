"""Fitting the shop to a purchase log, and scoring how alike the two are."""
