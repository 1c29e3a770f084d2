"""Makes blocking calls to a host, and hears its events. It uses none of the driver's other packages."""
