"""Many simulations at once, each kept in a folder of its own."""
