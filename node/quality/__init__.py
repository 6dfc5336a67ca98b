"""How the networks do at this site: the figures behind the Quality page, its API and its metrics."""
