"""An HTTP server with UDPipe's REST API, a JSON API and a page. Requires the `serve` extra."""
