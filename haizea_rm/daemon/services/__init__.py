"""What works beside the engine, such as health checks. It may use `accounting` and all below it."""
