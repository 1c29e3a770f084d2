"""Charts and a page from the results of simulations. Needs the extra `charts`."""
