"""Sends results and notices to their destinations. `senders` has a module for each protocol, and `worker` retries."""
