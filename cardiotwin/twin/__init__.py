"""The twin that every method returns, and its forecasts."""
