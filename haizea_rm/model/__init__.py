"""Values that every other layer shares. Times are whole seconds; intervals are half-open."""
