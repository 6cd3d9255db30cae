"""These clients query running engines. A new client subclasses `QueryClient`, and is listed in `registry.py`."""
