"""Plans the transfers of images, and tracks the hosts' caches. It may use only `model`."""
