"""Running engines, to put queries to. A new one subclasses `QueryClient`, and is listed in `registry.py`."""
