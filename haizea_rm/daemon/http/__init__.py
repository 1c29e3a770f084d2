"""Translates between HTTP and the operations. It may use `operations` and all below it.

`server` reads a request, `routes` finds its handler, and the handler returns a Twisted resource that answers:
a `Reply`, a `Stream`, or a library's own, such as Autobahn's `WebSocketResource`.
"""
