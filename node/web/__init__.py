"""The node's HTTP side: its health, and STOW-RS."""
