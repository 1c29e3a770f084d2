"""The XML-RPC client. It never imports Twisted, so that commands start quickly."""
