"""Options, bridge.toml, and the discovery of tables."""
