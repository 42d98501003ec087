"""How many members: load, forecasts and planning. No I/O."""
