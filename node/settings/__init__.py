"""What an administrator can set, and how it is read."""

from pleura.node.settings.base import SettingsError
from pleura.node.settings.loading import load_settings
from pleura.node.settings.schema import Settings

__all__ = ["Settings", "SettingsError", "load_settings"]
