"""The HTTP client, with the one policy for TLS, proxies, retries and redirects.

`client` sends one request, `retry` and `redirect` are layers over it, `transport` and `proxy` configure connections
(also for the Kubernetes client), and `download` fetches files.
"""
