"""Double machine learning: effects over time, forecasts, and actions that nobody randomised."""
