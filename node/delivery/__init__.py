"""How an object gets to each kind of destination. What is due, and what to do after a failure, is the courier's."""

from pleura.node.delivery.outlets import Parcel, outlet_for

__all__ = ["Parcel", "outlet_for"]
