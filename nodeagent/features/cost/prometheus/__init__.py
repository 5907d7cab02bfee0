"""A cost report from the counters that Prometheus has scraped."""
